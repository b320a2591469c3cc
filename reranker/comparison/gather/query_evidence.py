"""One query under every column: each one's true top k, and how every document in them scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.comparison.evidence import ENGINE, Document, Place, QueryEvidence
from reranker.comparison.gather.breakdown import Breakdown
from reranker.comparison.gather.columns import Columns
from reranker.comparison.gather.excerpts import shown, text_paths
from reranker.comparison.gather.marks import with_marks
from reranker.errors import BudgetError
from reranker.limits import MAX_RANK
from reranker.query.body import Search
from reranker.query.tree import to_dsl
from reranker.scoring.policy_stats import MeanIdf
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.documents import TITLES, SharedExplanations, by_key, fetched
from reranker.stats.index_cache import FieldStats
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.topk import ranks, rescore
from reranker.topk.candidate import Candidate
from reranker.topk.ranked import Asking, Prepared, Ranked, prepare, ranked, window_body
from reranker.topk.ranks import Standing
from reranker.topk.scoring_query import user_tree

DEEP_RANKS_UP_TO_SIZE = 20
_DEEPEST_TIE = 200  # past this rank, a list is not read on just to see where a tie ends


@dataclass
class Statistics:
    """What the queries have shown of each field."""

    totals: dict[str, FieldStats] = field(default_factory=dict)
    means: dict[str, MeanIdf] = field(default_factory=dict)


@dataclass
class QueryGatherer:
    columns: Columns
    named: Sequence[Key]
    deep: bool  # also find the exact ranks of the documents that left a top
    statistics: Statistics
    snapshot: Snapshot
    request: Search
    also: Sequence[Key] = ()  # documents to score like those of another column's top
    marks: bool = True  # also find the matched words in the text that a page shows

    def run(self, id_: str, text: str) -> Plan[QueryEvidence]:
        snapshot, request, layout = self.snapshot, self.request, self.snapshot.layout
        # One more than k shows whether a tie goes on, but past a rescore's window it may overtake.
        widest = max((stage.window for stage in request.rescorers), default=MAX_RANK)
        size = request.size + (widest > request.size)
        prepared = yield from prepare(snapshot, request.resized(size), [*self.columns.values()])
        original, paths = prepared.query.original, text_paths(prepared.query.source, layout)
        wide = SharedExplanations(snapshot, original, True, [*TITLES, *paths])
        native = SharedExplanations(snapshot, original, False, False) if layout.shards > 1 else wide
        sides = {column: native if column.name == ENGINE else wide for column in self.columns}
        found = yield from together(
            [
                ranked(snapshot, prepared, policy, Asking(shared=sides[column]))
                for column, policy in self.columns.items()
            ]
        )
        columns = dict(zip(self.columns, found, strict=True))
        tops = {
            c: [key_of(best.hit) for best in r.page[: request.size]] for c, r in columns.items()
        }
        keys = list(
            dict.fromkeys([*(k for top in tops.values() for k in top), *self.named, *self.also])
        )
        explaining = [wide, native] if any(side is not wide for side in sides.values()) else [wide]
        hits, *on_shards = yield from together([self._hits(prepared, keys, s) for s in explaining])
        breakdown = Breakdown(snapshot, hits, on_shards[0] if on_shards else None, prepared.query)
        for column, scorer in ((column, top.scorer) for column, top in columns.items()):
            yield from breakdown.add(column.name, scorer)
            if scorer.policy.counts != "live" or not self.statistics.means:
                self.statistics.means |= scorer.query.stats.means
        places = yield from together(
            [
                self._places(prepared, r, keys, breakdown.candidates[c.name])
                for c, r in columns.items()
            ]
        )
        self.statistics.totals |= snapshot.totals
        documents = []
        for key in keys:
            matches = breakdown.matches(key)
            marked = sorted((breakdown.terms[match.term] for match in matches), key=lambda t: t.n)
            title, excerpt = shown(hits[key].get("_source"), paths, [term.text for term in marked])
            by_column = {c.name: at[key] for c, at in zip(columns, places, strict=True)}
            factor, named = breakdown.factor(key), key in self.named
            documents.append(Document(*key, title, excerpt, matches, by_column, factor, named))
        if self.marks:
            texts = (layout.fields[name] for name in layout.text_fields())
            sources = {one.name: one.path for one in texts if not one.nested}
            documents = yield from with_marks(documents, breakdown.terms, sources, snapshot.routing)
        position = {key: at for at, key in enumerate(keys)}
        top = {column.name: [position[key] for key in top] for column, top in tops.items()}
        query = to_dsl(user_tree(request, layout))
        provable = prepared.provable or request.window is not None
        return QueryEvidence(
            id_, text, query, breakdown.terms, documents, top, request.window, provable=provable
        )

    def _hits(
        self, prepared: Prepared, keys: list[Key], side: SharedExplanations
    ) -> Plan[dict[Key, Json]]:
        """The documents, each explained if the query matches it."""
        snapshot, request, source = self.snapshot, self.request, {"_source": side.source}
        hits: dict[Key, Json] = {}
        if request.window is not None and not self._is_plain:
            body = window_body(snapshot, prepared) | source
            hits = by_key((yield from snapshot.hits(body, index_wide=side.index_wide)))
        elif request.rescorers:  # as if all were in its window, so that its terms show
            body = rescore.weighted_body(request, [part.original for part in prepared.rescorers])
            stages = [stage | {"window_size": len(keys)} for stage in body["rescore"]]
            options = source | {"explain": True, "rescore": stages}
            hits = yield from fetched(
                snapshot, keys, side.query, options, index_wide=side.index_wide
            )
        hits |= yield from side.of([key for key in keys if key not in hits])
        hits |= yield from fetched(snapshot, [key for key in keys if key not in hits], None, source)
        if not all(key in hits for key in keys):
            raise IndexChanged
        return {key: hits[key] for key in keys}

    @property
    def _is_plain(self) -> bool:
        """Whether a rank is just the number of documents with a higher score."""
        return not (self.request.is_finished_by_engine or self.request.has_choosers)

    def _places(
        self, prepared: Prepared, column: Ranked, keys: list[Key], candidates: dict[Key, Candidate]
    ) -> Plan[dict[Key, Place]]:
        scorer, request, page = column.scorer, self.request, column.page
        exact, offset = request.window is None, scorer.query.offset
        if scorer.policy.unmatched:
            others = [key for key in keys if key not in candidates]
            hits = yield from fetched(self.snapshot, others, scorer.query.unmatched, {})
            candidates |= {key: Candidate.unmatched(hit) for key, hit in hits.items()}
        if exact and not self._is_plain:
            page = yield from self._down_to_the_named(prepared, column, candidates)
        elif exact and (scorer.query.finished_by_engine or scorer.policy.stop):
            # Without the stop words, the engine's score that settles ties is another one.
            candidates |= yield from scorer.matching(
                [k for k in candidates if candidates[k].matched]
            )
        standings: dict[Key, Standing] = {}
        for _, group in groupby(enumerate(page, 1), key=lambda pair: _tie_key(pair[1])):
            tie = list(group)
            first, last = tie[0][0], tie[-1][0]
            if first > request.size and self._is_plain:
                break
            if request.size < last and exact and self._is_plain:
                last = max(last, (yield from _end_of_tie(column, tie[0][1].score)))
            for rank, candidate in tie:
                standings[key_of(candidate.hit)] = Standing(rank, first, last)
                candidates[key_of(candidate.hit)] = candidate
        if exact and request.min_score is not None and not request.rescorers:
            candidates = {
                k: c for k, c in candidates.items() if c.score + offset >= request.min_score
            }
        deep = self.deep and scorer.query.bound.tight and request.size <= DEEP_RANKS_UP_TO_SIZE
        wanted = (key for key in keys if exact and self._is_plain and (deep or key in self.named))
        lost = [key for key in wanted if key in candidates and key not in standings]
        found = yield from together([self._standing(column, candidates[key]) for key in lost])
        standings |= {key: at for key, at in zip(lost, found, strict=True) if at}
        return {key: _place(candidates.get(key), standings.get(key), offset) for key in keys}

    def _down_to_the_named(
        self, prepared: Prepared, column: Ranked, candidates: dict[Key, Candidate]
    ) -> Plan[list[Candidate]]:
        """No count gives a rank in a sorted, collapsed or rescored list, so the list is read."""
        scorer, page, size = column.scorer, column.page, prepared.request.size
        most = min(scorer.budget, MAX_RANK, self.snapshot.layout.most_hits)
        named = {key for key in self.named if key in candidates}
        while len(page) == size:
            ties = [_tie_key(c) for c in page if key_of(c.hit) in named]
            if len(ties) < len(named):
                if size >= most:
                    raise scorer.over_budget(2 * size)
            elif _tie_key(page[-1]) not in ties or size >= min(most, _DEEPEST_TIE):
                break
            size = min(10 * size, most)
            deeper = replace(prepared, request=prepared.request.resized(size))
            page = (
                yield from ranked(
                    self.snapshot, deeper, scorer.policy, Asking(shared=scorer.shared)
                )
            ).page
        # The top stays as it is at the size that was asked for.
        top = {key_of(c.hit): c for c in column.page[: self.request.size]}
        return [*top.values(), *(c for c in page if key_of(c.hit) not in top)]

    def _standing(self, column: Ranked, candidate: Candidate) -> Plan[Standing | None]:
        try:
            return (yield from ranks.standing(column.scorer, candidate))
        except BudgetError:
            if key_of(candidate.hit) in self.named:
                raise
            return None


def _tie_key(candidate: Candidate) -> object:
    """Under a sort, hits tie only if their other sort values do too."""
    values = candidate.hit.get("sort")
    return candidate.score if values is None else values


def _end_of_tie(column: Ranked, score: float) -> Plan[int]:
    try:
        return (yield from ranks.reaching(column.scorer, column.top, score))
    except BudgetError:
        return 0  # the tie then shows as far as it is known


def _place(candidate: Candidate | None, at: Standing | None, offset: float) -> Place:
    score = candidate.score + offset if candidate else None
    if candidate is None or at is None:
        return Place(score)
    return Place(score, at.rank, (at.first, at.last) if at.last > at.first else None)

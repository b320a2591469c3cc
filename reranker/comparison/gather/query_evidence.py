"""One query under every column: each one's true top k, and how every document in them scores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.comparison.evidence import ENGINE, Column, Document, Place, QueryEvidence
from reranker.comparison.gather.breakdown import Breakdown
from reranker.comparison.gather.columns import Columns
from reranker.errors import BudgetError
from reranker.query import dsl
from reranker.query.body import Search
from reranker.scoring.policy_stats import MeanIdf
from reranker.scoring.rescoring import Key, key_of
from reranker.stats.documents import SharedExplanations, by_key, fetched
from reranker.stats.scan import TITLES, title_of, values_at
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.topk import search as results
from reranker.topk.fetcher import Candidate, Fetcher
from reranker.topk.ranks import Standing, end_of_tie, standing

DEEP_RANKS_UP_TO_SIZE = 20
_EXCERPT = 280  # characters


@dataclass
class Statistics:
    """What the queries have shown of each field."""

    totals: dict[str, tuple[int, float]] = field(default_factory=dict)
    means: dict[str, MeanIdf] = field(default_factory=dict)


class _Ranked(NamedTuple):
    fetcher: Fetcher
    best: list[Candidate]  # one more than k, to see whether a tie goes on


@dataclass
class QueryGatherer:
    columns: Columns
    named: Sequence[Key]
    deep: bool
    statistics: Statistics
    snapshot: Snapshot
    request: Search

    def __post_init__(self) -> None:
        query = self.request.scoring_query(self.snapshot)
        self.paths = _text_paths(self.snapshot, str(query))
        self.wide = SharedExplanations(self.snapshot, query, True, [*TITLES, *self.paths])
        several = self.snapshot.layout.shards > 1
        self.native = SharedExplanations(self.snapshot, query, False, False) if several else None

    def run(self, id_: str, text: str) -> Plan[QueryEvidence]:
        snapshot, request = self.snapshot, self.request
        found = yield from together([self._ranked(column) for column in self.columns])
        ranked = dict(zip(self.columns, found, strict=True))
        tops = {c: [key_of(best.hit) for best in r.best[: request.size]] for c, r in ranked.items()}
        keys = list(dict.fromkeys([*(key for top in tops.values() for key in top), *self.named]))
        sides = [side for side in (self.wide, self.native) if side]
        wide, *native = yield from together([self._hits(keys, side) for side in sides])
        known = {label: n for r in found for label, n in r.fetcher.bounding_query.terms.items()}
        breakdown = Breakdown(snapshot, wide, native[0] if native else None, known)
        for column, (fetcher, _) in ranked.items():
            yield from breakdown.add(column.name, fetcher.policy, fetcher.bounding_query)
            if fetcher.policy.counts != "live" or not self.statistics.means:
                self.statistics.means |= fetcher.bounding_query.policy_stats.means
        places = yield from together(
            [
                self._places(r, keys, breakdown.candidates[column.name])
                for column, r in ranked.items()
            ]
        )
        self.statistics.totals |= snapshot.totals
        documents = []
        for key in keys:
            matches = breakdown.matches(key)
            marked = sorted((breakdown.terms[match.term] for match in matches), key=lambda t: t.n)
            title, excerpt = _shown(
                wide[key].get("_source"), self.paths, [term.text for term in marked]
            )
            by_column = {
                column.name: found[key] for column, found in zip(ranked, places, strict=True)
            }
            documents.append(
                Document(
                    *key,
                    title,
                    excerpt,
                    matches,
                    by_column,
                    breakdown.factor(key),
                    key in self.named,
                )
            )
        position = {key: at for at, key in enumerate(keys)}
        top = {column.name: [position[key] for key in top] for column, top in tops.items()}
        return QueryEvidence(
            id_, text, request.clause(snapshot), breakdown.terms, documents, top, request.window
        )

    def _ranked(self, column: Column) -> Plan[_Ranked]:
        request = self.request.resized(self.request.size + 1)
        side = self.native if self.native and column.name == ENGINE else self.wide
        found = yield from results.candidates(
            self.snapshot, request, self.columns[column], {}, side
        )
        return _Ranked(*found)

    def _hits(self, keys: list[Key], side: SharedExplanations) -> Plan[dict[Key, Json]]:
        """The documents, each explained if the query matches it."""
        snapshot, source = self.snapshot, {"_source": side.source}
        hits: dict[Key, Json] = {}
        if self.request.has_choosers:  # a rescore scores only what it is handed
            body = self.request.windowed(snapshot) | source | {"explain": True}
            hits = by_key(
                (yield from snapshot.search(body, index_wide=side.index_wide))["hits"]["hits"]
            )
        hits |= yield from side.of([key for key in keys if key not in hits])
        hits |= yield from fetched(snapshot, [key for key in keys if key not in hits], None, source)
        if not all(key in hits for key in keys):
            raise IndexChanged
        return {key: hits[key] for key in keys}

    def _places(
        self, ranked: _Ranked, keys: list[Key], candidates: dict[Key, Candidate]
    ) -> Plan[dict[Key, Place]]:
        fetcher, best = ranked
        size, exact = self.request.size, self.request.window is None
        if fetcher.policy.unmatched:
            candidates |= yield from self._unmatched(
                fetcher, [k for k in keys if k not in candidates]
            )
        standings: dict[Key, Standing] = {}
        for _, group in groupby(enumerate(best, 1), key=lambda pair: pair[1].score):
            tie = list(group)
            first, last = tie[0][0], tie[-1][0]
            if first > size:
                break
            if size < last and exact:
                last = max(last, (yield from _end_of_tie(fetcher, tie[0][1])))
            for rank, candidate in tie:
                standings[key_of(candidate.hit)] = Standing(rank, first, last)
                if fetcher.policy.stop or key_of(candidate.hit) not in candidates:
                    candidates[key_of(candidate.hit)] = candidate
        deep = self.deep and fetcher.bounding_query.tight and size <= DEEP_RANKS_UP_TO_SIZE
        lost = [
            k
            for k in keys
            if k in candidates and k not in standings and exact and (deep or k in self.named)
        ]
        found = yield from together([self._standing(fetcher, candidates[key]) for key in lost])
        standings |= {key: at for key, at in zip(lost, found, strict=True) if at}
        return {key: _place(candidates.get(key), standings.get(key)) for key in keys}

    def _standing(self, fetcher: Fetcher, candidate: Candidate) -> Plan[Standing | None]:
        named = key_of(candidate.hit) in self.named
        try:
            return (yield from standing(fetcher, candidate))
        except BudgetError:
            if named:
                raise
            return None

    def _unmatched(self, fetcher: Fetcher, keys: list[Key]) -> Plan[dict[Key, Candidate]]:
        """Those of the documents that pass the query's filters."""
        hits = yield from fetched(
            self.snapshot, keys, dsl.unmatched_by(fetcher.bounding_query.original), {}
        )
        return {key: Candidate.unmatched(hit) for key, hit in hits.items()}


def _text_paths(snapshot: Snapshot, query: str) -> list[str]:
    """Where documents keep the text that the query searches."""
    texts = snapshot.layout.text_fields()
    names = [name for name in texts if re.search(f"'{re.escape(name)}['^]", query)] or texts[:1]
    return [
        path
        for name in names
        for path in snapshot.layout.fields[name].sources
        if path not in TITLES
    ]


def _shown(source: Json | None, paths: list[str], tokens: list[str]) -> tuple[str, str]:
    """A document's title, and the stretch of its text around the first token that it shows."""
    text = next(filter(None, (" ".join(map(str, values_at(source, path))) for path in paths)), "")
    title = title_of(source, ())
    text = text.removeprefix(title).lstrip()
    lowered = text[:20_000].lower()
    at = next((found for token in tokens if (found := lowered.find(token)) >= 0), 0)
    start = text.find(" ", at - _EXCERPT // 3, at) + 1 if at > _EXCERPT // 2 else 0
    end = start + _EXCERPT
    return title or text[:80], "…" * (start > 0) + text[start:end] + "…" * (len(text) > end)


def _end_of_tie(fetcher: Fetcher, member: Candidate) -> Plan[int]:
    try:
        return (yield from end_of_tie(fetcher, member))
    except BudgetError:
        return 0  # the tie then shows as far as it is known


def _place(candidate: Candidate | None, at: Standing | None) -> Place:
    if candidate is None or at is None:
        return Place(candidate.score if candidate else None)
    return Place(candidate.score, at.rank, (at.first, at.last) if at.last > at.first else None)

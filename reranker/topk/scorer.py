"""Scores chosen documents under a policy, from named scores or from the engine's explanation."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.errors import BudgetError, UnsupportedError
from reranker.query.body import WINDOW_ADVICE
from reranker.query.tree import Cover, Lump
from reranker.scoring import parity
from reranker.scoring.explanation import HiddenInputsError
from reranker.scoring.forest import Terms
from reranker.scoring.idf import Floats
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats
from reranker.scoring.rescoring import Key, Verified, key_of
from reranker.stats import fetch_policy_stats, term_stats
from reranker.stats.documents import SharedExplanations, fetched
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.topk import named_search
from reranker.topk.candidate import Candidate, Pick, matches
from reranker.topk.focus import Focus
from reranker.topk.named_scores import NamedScores, NoFit, can_be_named, without_our_names
from reranker.topk.rider import Rider
from reranker.topk.uncounted import short_counts
from reranker.topk.weighted_query import WeightedQuery

MOST_SCORED_AT_ONCE = 500
MOST_SHARED = 200
COMMON = 1 / 3  # the share of documents past which a term's weight is sensitive to its count


class Scorer(Struct, eq=False, dict=True):
    snapshot: Snapshot
    query: WeightedQuery
    budget: int
    index_wide: bool = True
    details: Json = {}  # such as _source, for the hits that it fetches
    shared: SharedExplanations | None = None
    batched: bool = False  # its searches leave in an _msearch, together with others'
    focus: Focus | None = None
    rider: Rider | None = None
    explains: bool = False  # even where named scores might serve

    @property
    def policy(self) -> Policy:
        return self.query.policy

    @property
    def pools_counts(self) -> bool:
        """Whether the user's query and ours cannot both score in one search.

        Shards pool one n for each term, and a fuzzy or cross_fields term may borrow another's.
        """
        several = self.snapshot.layout.shards > 1
        return several and not self.policy.scores_as_engine and self.query.expansion.blends

    @property
    def by_name(self) -> bool:
        """Whether named scores can take the place of explanations."""
        allowed = self.snapshot.index_cache.names_scores and self.index_wide
        return allowed and not (self.explains or self.shared) and self._can_be_named

    @property
    def apart_by_name(self) -> bool:
        """Whether they can even if each term needs a clause of its own."""
        return self.by_name and len(self.query.expansion.leaves) <= named_search.MOST_LEAVES

    @property
    def names_later(self) -> bool:
        """Whether they take a search of their own. OpenSearch's _msearch gives none."""
        in_msearch = self.batched and self.snapshot.layout.is_opensearch
        return in_msearch or self.pools_counts or bool(self.focus and self.apart_by_name)

    def without_details(self) -> "Scorer":
        return replace(self, details={})

    def hits(self, body: Json) -> Plan[list[Json]]:
        return self.snapshot.hits(body, index_wide=self.index_wide)

    def count(self, query: Json) -> Plan[int]:
        return self.snapshot.count(query, index_wide=self.index_wide)

    def picks(self, query: Json, size: int) -> Plan[list[Pick]]:
        found: list[Pick] = []

        def keep(hits: list[Json]) -> Plan[None]:
            found.extend(Pick(key_of(hit), hit["_score"]) for hit in hits)
            yield from ()

        page = self.snapshot.layout.most_hits
        if size <= page:
            yield from keep((yield from self.hits({"query": query, "size": size})))
        else:
            body = {"query": query, "size": page, "sort": ["_score"]}
            yield from self.snapshot.each_page(body, keep, size, index_wide=self.index_wide)
        return found[:size]

    def scored(self, keys: Sequence[Key]) -> Plan[list[Candidate]]:
        """Documents that are known to match, in the order given."""
        found = yield from self.matching(keys)
        if len(found) < len(keys):
            raise IndexChanged
        return [found[key] for key in keys]

    def matching(self, keys: Sequence[Key]) -> Plan[dict[Key, Candidate]]:
        """Those of the documents that the query matches."""
        step = min(MOST_SCORED_AT_ONCE, self.snapshot.layout.most_hits)
        pages = [keys[start : start + step] for start in range(0, len(keys), step)]
        if pages and self.apart_by_name:
            with suppress(NoFit):
                return (yield from self._matching_by_name(pages))
        found: dict[Key, Candidate] = {}
        for some in pages:
            if self.shared and len(keys) <= MOST_SHARED:
                found |= yield from self._matching_shared(self.shared, some)
                continue
            options = self.details | {"explain": True}
            hits = yield from self._fetched(some, self.query.expansion.original, options)
            found |= zip(hits, (yield from self.rescored(list(hits.values()))), strict=True)
        return found

    def named(self, keys: Sequence[Key], details: Json) -> Plan[dict[Key, Candidate]]:
        """The documents, matched or not, from one search for their named scores."""
        named = NamedScores(self.snapshot, self.query)
        hits = yield from named_search.named_hits(named, keys, details, alone=self.pools_counts)
        return self.from_names(named, (hits[key] for key in keys if key in hits))

    def from_names(self, named: NamedScores, hits: Iterable[Json]) -> dict[Key, Candidate]:
        """Each hit, matched or not. After a `NoFit`, this scorer explains."""
        found = {}
        try:
            for hit in hits:
                scores, bare = named.scores(hit), without_our_names(hit)
                engine_score, (score, *erring) = scores or (0.0, [0.0])
                found[key_of(hit)] = Candidate(score, engine_score, bare, bool(scores), erring)
        except NoFit:
            self.explains = True
            raise
        self.snapshot.shown.update(named.shown())
        return found

    def rescored(self, hits: list[Json]) -> Plan[list[Candidate]]:
        """Hits that the engine has explained under the user's query."""
        verified = self.verified(hits)
        columns = yield from self._columns(verified, self.query.stats.erring)
        rows = zip(hits, verified.engine_scores.tolist(), *columns, strict=True)
        # Not in place: in a batch, equal searches share one reply.
        return [
            Candidate(score, engine_score, hit | {"_explanation": None}, True, erring)
            for hit, engine_score, score, *erring in rows
        ]

    def verified(self, hits: Sequence[Json]) -> Verified:
        opaque = self.query.finished_by_engine or self.policy.scores_as_engine
        try:
            return self.snapshot.verified(hits, index_wide=self.index_wide, opaque=opaque)
        except HiddenInputsError as error:
            advice = "Use a policy that changes only the IDF, and no window."
            covered = any(isinstance(node, Cover | Lump) for node in self.query.inner_nodes)
            if self.policy.only_reweights and (covered or not self.query.all_tight):
                advice = "Its fuzzy or prefix terms have no one weight. Search without them."
            raise UnsupportedError(
                f"Only the engine can finish the score of {error.clause}, and no query weighs "
                f"these terms just as {self.policy} does. {advice}{self._no_scripts}"
            ) from None

    def finished_scores(self, verified: Verified) -> Plan[Floats]:
        """Has the engine run a script or a nested mode over the weighted terms.

        The same terms unweighted must give the engine's own scores, which proves that they are the
        query's.
        """
        bound = self.query.bound
        keys = [key_of(hit) for hit in verified.hits]
        queries = bound.query, self.query.as_engine
        ours, theirs = yield from together([self._fetched(keys, query, {}) for query in queries])
        if not len(keys) == len(ours) == len(theirs):
            raise IndexChanged
        reproduced = np.array([theirs[key]["_score"] for key in keys], dtype=float)
        if parity.differing(reproduced, verified.engine_scores):
            raise IndexChanged
        return np.array([ours[key]["_score"] - bound.shift for key in keys], dtype=float)

    def check_counts(self, terms: Terms) -> None:
        """Holds the counts that scored some hits to those that weighted the query."""
        if self.policy.scores_as_engine or not self.index_wide:
            return
        expected, complete = self._expected_counts
        for (name, text, plain), n in set(zip(terms.labels, terms.n.tolist(), strict=True)):
            key = name, text if plain else ""
            if n in expected.get(key, ()) or n in expected.get((name, ""), ()):
                self.snapshot.shown.add(key)
            elif complete:
                raise IndexChanged

    def confirm(self) -> Plan[None]:
        """Reads a cached count again if no hit has shown it, and it matters.

        It does for a common term, and in a field whose totals no hit has shown.
        """
        snapshot = self.snapshot
        fields = {name for name, _ in snapshot.shown}
        doubted: dict[str, list[str]] = {}
        for name, token in snapshot.guessed - snapshot.shown:
            n = snapshot.doc_freqs[name, token]
            if n and (name not in fields or n > COMMON * snapshot.totals[name].documents):
                doubted.setdefault(name, []).append(token)
        if doubted and not self.policy.scores_as_engine:
            yield from together([term_stats.recount(snapshot, *pair) for pair in doubted.items()])

    def over_budget(self, needed: int) -> BudgetError:
        return BudgetError(
            f"Proving the order under {self.policy} would take about {needed:,} hits, and the "
            f"budget is {self.budget:,}. Raise budget= (--budget). {WINDOW_ADVICE}"
            + self._no_scripts
        )

    def _columns(
        self, verified: Verified, erring: Callable[[], list[PolicyStats]] = list
    ) -> Plan[list[list[float]]]:
        """The hits' scores, and then the same under each error of the means."""
        query = self.query
        self.check_counts(verified.forest.terms)
        if self.index_wide and self.snapshot.layout.shards > 1 and query.has_opaque:
            short = yield from short_counts(self.snapshot, verified.forest.terms)
            query.expansion.short_counts.update(short)
        yield from fetch_policy_stats.for_hits(self.snapshot, self.policy, verified, query.stats)
        if query.finished_by_engine:
            return [(yield from self.finished_scores(verified)).tolist()]
        return [verified.scores(self.policy, stats).tolist() for stats in (query.stats, *erring())]

    def _matching_shared(
        self, shared: SharedExplanations, keys: Sequence[Key]
    ) -> Plan[dict[Key, Candidate]]:
        hits = yield from shared.of(keys)
        try:
            verified = shared.verified()
        except HiddenInputsError:  # whether that matters depends on the policy
            verified = self.verified(list(hits.values()))
        (scores,) = yield from self._columns(verified)
        pairs = zip(scores, verified.engine_scores.tolist(), strict=True)
        known = dict(zip(map(key_of, verified.hits), pairs, strict=True))
        return {key: Candidate(*known[key], hit) for key, hit in hits.items()}

    def _matching_by_name(self, pages: list[Sequence[Key]]) -> Plan[dict[Key, Candidate]]:
        found: dict[Key, Candidate] = {}
        for keys in pages:
            named = yield from self.named(keys, self.details)
            found |= matches(named)
        return found

    @cached_property
    def _can_be_named(self) -> bool:
        return can_be_named(self.query)

    @property
    def _no_scripts(self) -> str:
        missing = not self.query.rewriter.scripts
        return " The engine runs no scripts, which this needs." * missing

    def _fetched(self, keys: Sequence[Key], query: Json, options: Json) -> Plan[dict[Key, Json]]:
        return fetched(self.snapshot, keys, query, options, index_wide=self.index_wide)

    @cached_property
    def _expected_counts(self) -> tuple[dict[tuple[str, str], set[int]], bool]:
        """Each term's possible n, with a field's groups under "", and whether that is all."""
        expected: dict[tuple[str, str], set[int]] = {}
        for leaf, stats in self.query.expansion.leaves.items():
            counts = {n for counts in stats.counts for n in counts.scored}
            key = leaf.field, leaf.tokens[0] if len(leaf.tokens) == 1 else ""
            expected.setdefault(key, set()).update(counts)
        return expected, not self.query.has_opaque

"""A set of documents' scores, term by term, under each column."""

from reranker.cluster.plan import Json, Plan
from reranker.comparison.evidence import ENGINE, Match, Term
from reranker.scoring.forest import Terms
from reranker.scoring.labels import Label
from reranker.scoring.rescoring import Key, Verified, idfs_of, key_of
from reranker.stats import fetch_policy_stats
from reranker.stats.snapshot import Snapshot
from reranker.topk.candidate import Candidate
from reranker.topk.expansion import Expansion
from reranker.topk.scorer import Scorer


class Breakdown:
    def __init__(
        self,
        snapshot: Snapshot,
        hits: dict[Key, Json],
        native: dict[Key, Json] | None,
        expansion: Expansion,
    ) -> None:
        """`native` are the same documents on their shards' own statistics, where those differ."""
        self.snapshot = snapshot
        self.wide = snapshot.verified(_explained(hits), opaque=True)
        self.native = (
            snapshot.verified(_explained(native), index_wide=False, opaque=True)
            if native
            else self.wide
        )
        self.candidates: dict[str, dict[Key, Candidate]] = {}  # the matches, by column
        self._contributions: dict[str, dict[tuple[Key, Label], float]] = {}
        self._exact_lengths: dict[int, int] = {}
        self._places = _places(self.wide)
        self._rows: dict[Key, dict[Label, int]] = {}
        for row, (key, label) in enumerate(self._places):
            self._rows.setdefault(key, {}).setdefault(label, row)
        terms, shard = self.wide.forest.terms, self.native.forest.terms
        self._counts = dict(
            zip(terms.labels, zip(terms.n.tolist(), terms.N.tolist(), strict=True), strict=True)
        )
        for leaf, stats in expansion.leaves.items():  # some may be in none of the documents
            if stats.counts and len(leaf.tokens) == 1:
                known = stats.counts[0].scored[0], snapshot.totals[leaf.field].documents
                self._counts.setdefault(Label(leaf.field, leaf.tokens[0]), known)
        counts = zip(shard.n.astype(int).tolist(), shard.N.astype(int).tolist(), strict=True)
        self._shard_counts = dict(zip(_places(self.native), counts, strict=True)) if native else {}
        self._freq, self._length = terms.freq.tolist(), terms.length.tolist()
        self._factors = self.wide.forest.influence(terms.engine_scores().astype(float))[1].tolist()
        self._numbers = {label: number for number, label in enumerate(self._counts)}
        self.terms = [
            Term(label.field, label.text, int(n), int(N), {})
            for label, (n, N) in self._counts.items()
        ]
        self._distinct = Terms.of(
            list(self._counts), n=[t.n for t in self.terms], N=[t.N for t in self.terms]
        )

    def add(self, column: str, scorer: Scorer) -> Plan[None]:
        policy, policy_stats = scorer.policy, scorer.query.stats
        verified = self.native if column == ENGINE else self.wide
        yield from fetch_policy_stats.for_terms(self.snapshot, policy, self._distinct, policy_stats)
        yield from fetch_policy_stats.for_hits(self.snapshot, policy, verified, policy_stats)
        for term, idf in zip(
            self.terms, idfs_of(self._distinct, policy, policy_stats).tolist(), strict=True
        ):
            term.idf[column] = idf
        if policy.lengths == "exact":
            self._exact_lengths = dict(
                enumerate(verified.lengths(policy, policy_stats).astype(int).tolist())
            )
        term_scores = verified.term_scores(policy, policy_stats)
        parts = term_scores * verified.forest.influence(term_scores)[0]
        places = self._places if verified is self.wide else _places(verified)
        contributions = dict.fromkeys(places, 0.0)
        for place, part in zip(places, parts.tolist(), strict=True):
            contributions[place] += part
        scores = verified.scores(policy, policy_stats, term_scores).tolist()
        candidates = map(Candidate, scores, verified.engine_scores.tolist(), verified.hits)
        by_key = {key_of(candidate.hit): candidate for candidate in candidates}
        for key, rows in self._rows.items() if policy.stop else ():
            if all(label.text in policy_stats.stop_tokens.get(label.field, ()) for label in rows):
                del by_key[key]
        self.candidates[column], self._contributions[column] = by_key, contributions

    def matches(self, key: Key) -> list[Match]:
        return [
            Match(
                self._numbers[label],
                self._freq[row],
                self._length[row],
                {name: of.get((key, label), 0.0) for name, of in self._contributions.items()},
                self._exact_lengths.get(row),
                self._shard_counts.get((key, label)),
            )
            for label, row in self._rows.get(key, {}).items()
        ]

    def factor(self, key: Key) -> float:
        factors = [self._factors[row] for row in self._rows.get(key, {}).values()]
        return max(factors, key=lambda factor: abs(factor - 1), default=1.0)


def _explained(hits: dict[Key, Json]) -> list[Json]:
    return [hit for hit in hits.values() if "_explanation" in hit]


def _places(verified: Verified) -> list[tuple[Key, Label]]:
    """The document and label of each term."""
    keys = [key_of(hit) for hit in verified.hits]
    owners, labels = verified.forest.owners.tolist(), verified.forest.terms.labels
    return [(keys[owner], label) for owner, label in zip(owners, labels, strict=True)]

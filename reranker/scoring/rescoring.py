"""Hits that have passed parity, and their scores under a policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from reranker.cluster.plan import Json
from reranker.errors import InputError
from reranker.scoring import explanation, idf, parity, tf
from reranker.scoring.bm25 import EXACT_BELOW
from reranker.scoring.forest import Forest, Ints, Terms
from reranker.scoring.idf import Floats
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats

Key: TypeAlias = tuple[str, str]  # a document's index and id

Scores = TypeVar("Scores", float, Floats)

ANY_FIELD = "*"
_NOISE_BITS = 12  # dropped from a score, so that the order of additions cannot split a tie
_CANCELLED = 2.0**-46


@dataclass(frozen=True)
class Verified:
    """Hits whose engine scores we have reproduced."""

    hits: Sequence[Json]
    forest: Forest
    engine_scores: Floats

    @staticmethod
    def of(
        hits: Sequence[Json], colon_fields: tuple[str, ...] = (), *, opaque: bool = False
    ) -> "Verified":
        """With `opaque`, scripts over `_score` and several nested children are let through."""
        forest = explanation.read(hits, colon_fields, opaque=opaque)
        scores = parity.reported_scores(hits)
        parity.check(forest, hits, scores)
        return Verified(hits, forest, scores)

    def scores(self, policy: Policy, stats: PolicyStats, known: Floats | None = None) -> Floats:
        """`known` is what `term_scores` gave, for a caller that has it already."""
        if policy.scores_as_engine:
            return self.engine_scores
        term_scores = self.term_scores(policy, stats) if known is None else known
        return denoised(self.forest.evaluate(term_scores)[: self.forest.hits], self.engine_scores)

    def term_scores(self, policy: Policy, stats: PolicyStats) -> Floats:
        terms = self.forest.terms
        lengths = self.lengths(policy, stats)
        weights = boosts_of(terms, policy, stats) * idfs_of(terms, policy, stats)
        return weights * tfs_of(terms, lengths, policy, stats)

    def lengths(self, policy: Policy, stats: PolicyStats) -> Floats:
        if policy.lengths != "exact":
            return self.forest.terms.length
        lengths = self.forest.terms.length.copy()
        for row, key in self.rounded_lengths(policy).items():
            lengths[row] = stats.lengths[key]
        return lengths

    def rounded_lengths(self, policy: Policy) -> dict[int, tuple[str, str, str]]:
        """The index, id and field of each term whose stored length may be short of the truth."""
        terms, owners = self.forest.terms, self.forest.owners.tolist()
        rows = np.flatnonzero((terms.length >= EXACT_BELOW) & covered(terms, policy)).tolist()
        return {row: (*key_of(self.hits[owners[row]]), terms.labels[row].field) for row in rows}


def key_of(hit: Json) -> Key:
    return hit["_index"], hit["_id"]


def best_first(scores: Floats, engine_scores: Floats) -> Ints:
    """By policy score, then by the engine's, then as given."""
    return np.lexsort((-engine_scores, -scores))


def denoised(scores: Scores, engine_scores: Scores) -> Scores:
    """Rounds off the last bits, by Veltkamp's split. It leaves no negative zero.

    Where IDFs of opposite sign cancel, only noise is left, which is tiny beside the engine's score.
    """
    spread = scores * (2**_NOISE_BITS + 1)
    cancelled = abs(scores) < engine_scores * _CANCELLED
    rounded: Scores = (spread - (spread - scores)) * (1 - cancelled) + 0.0
    return rounded


def covered(terms: Terms, policy: Policy) -> NDArray[np.bool_] | bool:
    """Which terms the policy rescores. The others keep the engine's score."""
    if not policy.fields:
        return True
    covers = {field: policy.covers(field) for field in {label.field for label in terms.labels}}
    return np.array([covers[label.field] for label in terms.labels], dtype=bool)


def boosts_of(terms: Terms, policy: Policy, stats: PolicyStats) -> Floats:
    if policy.k1_plus_one is None:
        return terms.boost
    factored = [stats.has_k1_plus_one.get(label.field, False) for label in terms.labels]
    boosts: Floats = terms.boost / np.where(factored, terms.k1 + 1, 1)
    if policy.k1_plus_one:
        boosts *= (terms.k1 if policy.k1 is None else policy.k1) + 1
    return np.where(covered(terms, policy), boosts, terms.boost)


def idfs_of(terms: Terms, policy: Policy, stats: PolicyStats) -> Floats:
    n, N = counts_of(terms, policy, stats)
    mean: Floats | float = nan
    if policy.idf.needs_mean:
        mean = _means(terms, needing_mean(terms, policy, stats), stats)
    idfs = policy.idf(n, N, mean)
    if policy.stop:
        dropped = [
            label.text in stats.stop_tokens.get(label.field, policy.stop) for label in terms.labels
        ]
        idfs = np.where(dropped, 0.0, idfs)
    return np.where(covered(terms, policy), idfs, idf.lucene(n, N)) if policy.fields else idfs


def tfs_of(terms: Terms, lengths: Floats, policy: Policy, stats: PolicyStats) -> Floats:
    average = terms.average
    if policy.counts == "live":
        average = average.copy()
        for row, label in enumerate(terms.labels):
            if live := stats.live_counts.get(label.field):
                average[row] = live.average_length
    k1 = terms.k1 if policy.k1 is None else policy.k1
    b = terms.b if policy.b is None else policy.b
    tfs = policy.tf.of(terms.freq, lengths, average, k1, b)
    if not policy.fields:
        return tfs
    engines = tf.bm25.of(terms.freq, terms.length, terms.average, terms.k1, terms.b)
    return np.where(covered(terms, policy), tfs, engines)


def counts_of(terms: Terms, policy: Policy, stats: PolicyStats) -> tuple[Floats, Floats]:
    if policy.counts != "live":
        return terms.n, terms.N
    n, N = terms.n.copy(), terms.N.copy()
    for row, label in enumerate(terms.labels):
        if live := stats.live_counts.get(label.field):
            N[row] = live.documents
            if live.doc_freq is not None:
                n[row] = live.doc_freq.get(label.text, 1)  # held by none, it scores nowhere
    return n, N


def needing_mean(terms: Terms, policy: Policy, stats: PolicyStats) -> list[int]:
    """The rows whose raw IDF is negative, so that epsilon puts a share of the mean in its place."""
    n, N = counts_of(terms, policy, stats)
    rows: list[int] = np.flatnonzero((2 * n > N) & covered(terms, policy)).tolist()
    return rows


def _means(terms: Terms, rows: list[int], stats: PolicyStats) -> Floats | float:
    if ANY_FIELD in stats.means:
        return stats.means[ANY_FIELD].value
    found = np.full(len(terms), nan)
    for row in rows:
        field, text, _ = terms.labels[row]
        if field not in stats.means:
            raise InputError(
                f"epsilon needs the mean IDF of the field {field!r}, since {text!r} is in over "
                "half its documents. Pass mean_idf=, or use Reranker.rerank, which fetches it."
            )
        found[row] = stats.means[field].value
    return found

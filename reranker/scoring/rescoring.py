"""Hits that have passed parity, and their scores under a policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import nan
from typing import TypeAlias

import numpy as np

from reranker.cluster.plan import Json
from reranker.errors import InputError
from reranker.scoring import explanation, parity
from reranker.scoring.bm25 import EXACT_BELOW, term_score
from reranker.scoring.forest import Forest, Ints, Terms
from reranker.scoring.idf import Floats
from reranker.scoring.policy import Policy
from reranker.scoring.policy_stats import PolicyStats

Key: TypeAlias = tuple[str, str]  # a document's index and id

ANY_FIELD = "*"
_NOISE_BITS = 12  # dropped from a score, so that the order of additions cannot split a tie


@dataclass(frozen=True)
class Verified:
    """Hits whose engine scores we have reproduced."""

    hits: Sequence[Json]
    forest: Forest
    engine_scores: Floats

    @staticmethod
    def of(hits: Sequence[Json], colon_fields: tuple[str, ...] = ()) -> "Verified":
        forest = explanation.read(hits, colon_fields)
        scores = parity.reported_scores(hits)
        parity.check(forest, hits, scores)
        return Verified(hits, forest, scores)

    def unscaled(self, scales: dict[tuple[str, str], float]) -> "Verified":
        """These hits as the engine would score them had we not scaled each term's boost."""
        terms = self.forest.terms
        boosts = [
            _original_boost(boost, scales.get(label[:2], 1.0))
            for boost, label in zip(terms.boost.tolist(), terms.labels, strict=True)
        ]
        terms = replace(terms, boost=np.array(boosts), known_labels=terms.labels)
        forest = Forest(self.forest.hits, terms, self.forest.nodes)
        scores = forest.evaluate(forest.terms.engine_scores())[: forest.hits]
        return Verified(self.hits, forest, scores.astype(np.float32).astype(float))

    def scores(
        self, policy: Policy, policy_stats: PolicyStats, known: Floats | None = None
    ) -> Floats:
        """`known` is what `term_scores` gave, for a caller that has it already."""
        if policy.scores_as_engine:
            return self.engine_scores
        term_scores = self.term_scores(policy, policy_stats) if known is None else known
        return denoised(self.forest.evaluate(term_scores)[: self.forest.hits])

    def term_scores(self, policy: Policy, policy_stats: PolicyStats) -> Floats:
        terms = self.forest.terms
        lengths = self.lengths(policy_stats) if policy.lengths == "exact" else terms.length
        return scores_of(terms, lengths, policy, policy_stats)

    def lengths(self, policy_stats: PolicyStats) -> Floats:
        lengths = self.forest.terms.length.copy()
        for row, key in self.rounded_lengths().items():
            lengths[row] = policy_stats.lengths[key]
        return lengths

    def rounded_lengths(self) -> dict[int, tuple[str, str, str]]:
        """The index, id and field of each term whose stored length may be short of the truth."""
        terms, owners = self.forest.terms, self.forest.owners.tolist()
        rows = np.flatnonzero(terms.length >= EXACT_BELOW).tolist()
        return {row: (*key_of(self.hits[owners[row]]), terms.labels[row].field) for row in rows}


def key_of(hit: Json) -> Key:
    return hit["_index"], hit["_id"]


def best_first(scores: Floats, engine_scores: Floats) -> Ints:
    """By policy score, then by the engine's, then as given."""
    return np.lexsort((-engine_scores, -scores))


def denoised(scores: Floats) -> Floats:
    bits = scores.view(np.int64) + (1 << _NOISE_BITS - 1)
    return (bits >> _NOISE_BITS << _NOISE_BITS).view(np.float64) + 0.0  # and no negative zero


def scores_of(terms: Terms, lengths: Floats, policy: Policy, policy_stats: PolicyStats) -> Floats:
    weights = boosts_of(terms, policy, policy_stats) * idfs_of(terms, policy, policy_stats)
    if policy.name == "tfidf":
        return weights * terms.freq
    average = terms.average
    if policy.counts == "live":
        average = np.array(
            [policy_stats.live_counts[label.field].average_length for label in terms.labels]
        )
    k1 = terms.k1 if policy.k1 is None else policy.k1
    b = terms.b if policy.b is None else policy.b
    return term_score(weights, terms.freq, lengths, average, k1, b)


def boosts_of(terms: Terms, policy: Policy, policy_stats: PolicyStats) -> Floats:
    if policy.k1_plus_one is None:
        return terms.boost
    factored = [policy_stats.has_k1_plus_one[label.field] for label in terms.labels]
    boosts: Floats = terms.boost / np.where(factored, terms.k1 + 1, 1)
    if policy.k1_plus_one:
        boosts *= (terms.k1 if policy.k1 is None else policy.k1) + 1
    return boosts


def idfs_of(terms: Terms, policy: Policy, policy_stats: PolicyStats) -> Floats:
    n, N = counts_of(terms, policy, policy_stats)
    mean: Floats | float = nan
    if policy.uses_mean:
        mean = _means(terms, 2 * n > N, policy_stats)
    idfs = policy.idf(n, N, mean)
    if policy.stop:
        dropped = [
            label.text in policy_stats.stop_tokens.get(label.field, policy.stop)
            for label in terms.labels
        ]
        idfs = np.where(dropped, 0.0, idfs)
    return idfs


def counts_of(terms: Terms, policy: Policy, policy_stats: PolicyStats) -> tuple[Floats, Floats]:
    if policy.counts != "live":
        return terms.n, terms.N
    n, N = terms.n.copy(), terms.N.copy()
    for row, label in enumerate(terms.labels):
        census = policy_stats.live_counts[label.field]
        N[row] = census.documents
        if census.doc_freq is not None:
            n[row] = census.doc_freq.get(label.text, 1)  # held by none, it scores nowhere
    return n, N


def _means(terms: Terms, needed: np.ndarray, policy_stats: PolicyStats) -> Floats | float:
    means = policy_stats.means
    if ANY_FIELD in means:
        return means[ANY_FIELD].value
    found = np.full(len(terms), nan)
    for row in needed.nonzero()[0].tolist():
        field, text, _ = terms.labels[row]
        if field not in means:
            raise InputError(
                f"epsilon needs the mean IDF of the field {field!r}, since {text!r} is in over "
                "half its documents. Pass mean_idf=, or use Reranker.rerank, which fetches it."
            )
        found[row] = means[field].value
    return found


@lru_cache(maxsize=4096)
def _original_boost(boost: float, scale: float) -> float:
    # Boosts are short decimals. Dividing leaves float32 noise, which would split ties.
    noisy = boost / scale
    short = float(f"{noisy:.5g}")
    return short if abs(short - noisy) <= 3e-7 * noisy else noisy

"""How the engines fuse the hits of several searches, their legs, into one list.

A normalizer turns one leg's hits into values, and a combiner joins each document's values. All of
it is in float32, as in the engines. They never meet a negative score; here one counts as it is,
except in the geometric and harmonic means, which skip whatever is not positive.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K", bound=Hashable)
Values: TypeAlias = NDArray[np.float32]
Normalizer: TypeAlias = Callable[[Values, Values], Values]  # of a leg's scores and ranks
Combiner: TypeAlias = Callable[[Values, Values], Values]  # of a row for each leg, and their weights

_NO_SPREAD = 1e-6  # Elasticsearch takes a smaller range or norm for none
_LEAST = np.float32(0.001)  # OpenSearch's value for a leg's worst hit, to tell it from no hit


class Ranked(NamedTuple, Generic[K]):
    """A hit of one leg."""

    key: K
    score: float
    rank: int  # from 1


@dataclass(frozen=True)
class Fusion:
    normalizers: tuple[Normalizer, ...]  # one for each leg
    weights: tuple[float, ...]
    combiner: Combiner

    def fuse(self, legs: Sequence[Sequence[Ranked[K]]]) -> list[Ranked[K]]:
        """Every hit, best first. Ties keep the first leg's order, then the second's, and so on."""
        columns: dict[K, list[float]] = {}
        for row, (leg, normalize) in enumerate(zip(legs, self.normalizers, strict=True)):
            if leg:
                keys, *numbers = zip(*leg, strict=True)
                values = normalize(*np.array(numbers, np.float32)).tolist()
                for key, value in zip(keys, values, strict=True):
                    columns.setdefault(key, [0.0] * len(legs))[row] = value  # 0 in a leg without it
        if not columns:
            return []
        table = np.array([*columns.values(), self.weights], np.float32).T
        totals = self.combiner(table[:, :-1], table[:, -1:]).tolist()
        fused = sorted(zip(columns, totals, strict=True), key=itemgetter(1), reverse=True)
        return [Ranked(key, total, rank) for rank, (key, total) in enumerate(fused, 1)]


def unchanged(scores: Values, ranks: Values) -> Values:
    return scores


@dataclass(frozen=True)
class ReciprocalRank:
    constant: int = 60
    decimals: int | None = None  # OpenSearch rounds to 10

    def __call__(self, scores: Values, ranks: Values) -> Values:
        exact: NDArray[np.float64] = 1 / (self.constant + ranks.astype(float))
        if self.decimals:
            exact = np.floor(exact * 10**self.decimals + 0.5) / 10**self.decimals
        return exact.astype(np.float32)


def minmax(scores: Values, ranks: Values) -> Values:
    """Elasticsearch's."""
    spread = scores.max() - scores.min()
    return np.ones_like(scores) if spread < _NO_SPREAD else (scores - scores.min()) / spread


def l2_norm(scores: Values, ranks: Values) -> Values:
    """Elasticsearch's."""
    norm = np.sqrt(np.square(scores).sum(dtype=float))
    return scores if norm < _NO_SPREAD else (scores.astype(float) / norm).astype(np.float32)


class Bound(NamedTuple):
    """Takes the place of a leg's lowest or highest score."""

    mode: str  # "apply": for the scores within it; "clip": for all; or "ignore"
    score: float


NO_BOUND = Bound("ignore", 0)


@dataclass(frozen=True)
class MinMax:
    """OpenSearch's `min_max`."""

    lower: Bound = NO_BOUND
    upper: Bound = NO_BOUND

    def __call__(self, scores: Values, ranks: Values) -> Values:
        if scores.min() == scores.max():
            return np.ones_like(scores)
        low = _floor(scores, self.lower)
        high = -_floor(-scores, Bound(self.upper.mode, -self.upper.score))
        scaled = _divided(scores - low, high - low)
        cases = [scores < low, (scores > high) | (high == low), scaled == 0]
        return np.select(cases, [_LEAST, np.float32(1), _LEAST], scaled)


def _floor(scores: Values, bound: Bound) -> Values:
    """The lowest score that each score is measured from."""
    limit = np.float32(bound.score)
    holds = {"apply": scores > limit, "clip": scores.max() >= limit, "ignore": False}[bound.mode]
    return np.where(holds, limit, np.full_like(scores, scores.min()))


def l2(scores: Values, ranks: Values) -> Values:
    """OpenSearch's."""
    return _divided(scores, np.sqrt(np.square(scores).cumsum()[-1:]))


def z_score(scores: Values, ranks: Values) -> Values:
    """OpenSearch's, which gives a score that equals the mean the leg's best raw score."""
    mean = np.float32(scores.mean(dtype=float))
    deviation = np.float32(scores.std(dtype=float, ddof=1) if len(scores) > 1 else 0)
    scaled = _divided(scores - mean, np.full_like(scores, deviation))
    return np.select([scores == mean, scaled <= 0], [scores.max(), _LEAST], scaled)


def weighted_sum(values: Values, weights: Values) -> Values:
    return _total(values * weights)


def arithmetic_mean(values: Values, weights: Values) -> Values:
    return _divided(_total(values * weights), _total(weights))


def geometric_mean(values: Values, weights: Values) -> Values:
    counted = weights * (values > 0)
    logarithms = np.log(np.where(values > 0, values, 1), dtype=float)
    mean = _divided(_total((counted * logarithms).astype(np.float32)), _total(counted))
    return np.where(_total(counted) > 0, np.exp(mean, dtype=float), 0).astype(np.float32)


def harmonic_mean(values: Values, weights: Values) -> Values:
    counted = weights * (values > 0)
    return _divided(_total(counted), _total(_divided(counted, values)))


def _total(rows: Values) -> Values:
    """Added in the legs' order, on which the last digit depends."""
    total: Values = rows.cumsum(axis=0)[-1]
    return total


def _divided(above: Values, below: Values) -> Values:
    """0 where `below` is."""
    quotient: Values = np.divide(above, below, out=np.zeros_like(above), where=below != 0)
    return quotient

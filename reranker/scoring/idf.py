"""The IDF formulas, of n (documents with the term) and N (documents with the field)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from reranker.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
# A formula takes arrays or floats. For a few terms, NumPy would cost far more than the arithmetic.
Counts = TypeVar("Counts", float, Floats)
IdfFunction: TypeAlias = Callable[[int, int], float]


def _log(value: Counts) -> Counts:
    return math.log(value) if isinstance(value, float) else np.log(value)


def _where(condition: Any, chosen: Counts | float, other: Counts) -> Counts:
    if isinstance(other, float):
        return chosen if condition else other
    return np.where(condition, chosen, other)


class Idf(ABC):
    """`mean` is the mean raw IDF of the field's vocabulary, which only epsilon reads."""

    below_lucene: ClassVar[bool] = False  # at every n and N, so the engine's score bounds ours

    @abstractmethod
    def __call__(self, n: Counts, N: Counts, mean: Counts | float = math.nan) -> Counts: ...

    @abstractmethod
    def painless(self, mean: float = math.nan) -> str | None:
        """The formula over the doubles `n` and `N`, or None if the engine cannot run it."""

    def bounds(self, N: int, mean: float = math.nan) -> tuple[float, float]:
        """The least and the most that any term gets. A formula falls on each side of N / 2."""
        n = np.clip([1.0, N // 2, N // 2 + 1, N], 1, N)
        values = self(n, np.full_like(n, N), mean)
        return float(values.min()), float(values.max())

    @property
    def needs_mean(self) -> bool:
        return False


@dataclass(frozen=True)
class Lucene(Idf):
    below_lucene = True

    def __call__(self, n: Counts, N: Counts, mean: Counts | float = math.nan) -> Counts:
        return _log(1 + (N - n + 0.5) / (n + 0.5))

    def painless(self, mean: float = math.nan) -> str:
        return "Math.log(1 + (N - n + 0.5) / (n + 0.5))"


@dataclass(frozen=True)
class Raw(Idf):
    """The textbook's: negative for a term in over half the documents."""

    below_lucene = True

    def __call__(self, n: Counts, N: Counts, mean: Counts | float = math.nan) -> Counts:
        return _log((N - n + 0.5) / (n + 0.5))

    def painless(self, mean: float = math.nan) -> str:
        return "Math.log((N - n + 0.5) / (n + 0.5))"


lucene, raw = Lucene(), Raw()


@dataclass(frozen=True)
class Floor(Idf):
    least: float

    def __call__(self, n: Counts, N: Counts, mean: Counts | float = math.nan) -> Counts:
        return _where((value := raw(n, N)) < self.least, self.least, value)

    def painless(self, mean: float = math.nan) -> str:
        return f"Math.max({raw.painless()}, {self.least!r})"


@dataclass(frozen=True)
class Clipped(Floor):
    below_lucene = True
    least: float = 0.0


@dataclass(frozen=True)
class Epsilon(Idf):
    """rank_bm25's: a share of the vocabulary's mean stands in for a negative IDF."""

    share: float
    pinned_mean: float | None = None

    def __call__(self, n: Counts, N: Counts, mean: Counts | float = math.nan) -> Counts:
        mean = mean if self.pinned_mean is None else self.pinned_mean
        return _where(2 * n > N, self.share * mean, raw(n, N))

    def painless(self, mean: float = math.nan) -> str:
        mean = mean if self.pinned_mean is None else self.pinned_mean
        return f"(2 * n > N ? {self.share * mean!r} : {raw.painless()})"

    @property
    def needs_mean(self) -> bool:
        return self.pinned_mean is None


@dataclass(frozen=True)
class Classic(Idf):
    """Lucene's before BM25."""

    def __call__(self, n: Counts, N: Counts, mean: Counts | float = math.nan) -> Counts:
        return 1 + _log(N / (n + 1))

    def painless(self, mean: float = math.nan) -> str:
        return "(1 + Math.log(N / (n + 1)))"


@dataclass(frozen=True)
class Atire(Idf):
    def __call__(self, n: Counts, N: Counts, mean: Counts | float = math.nan) -> Counts:
        return _log(N / n)

    def painless(self, mean: float = math.nan) -> str:
        return "Math.log(N / n)"


@dataclass(frozen=True)
class LvZhai(Idf):
    """BM25+'s, which stays above zero for a term in every document."""

    def __call__(self, n: Counts, N: Counts, mean: Counts | float = math.nan) -> Counts:
        return _log((N + 1) / n)

    def painless(self, mean: float = math.nan) -> str:
        return "Math.log((N + 1) / n)"


@dataclass(frozen=True)
class Custom(Idf):
    """A user's function, called with plain integers and once for each distinct pair."""

    function: IdfFunction

    def __call__(self, n: Counts, N: Counts, mean: Counts | float = math.nan) -> Counts:
        if isinstance(n, float):
            return self._checked(int(n), int(N))
        pairs = list(zip(n.astype(int).tolist(), N.astype(int).tolist(), strict=True))
        values = {pair: self._checked(*pair) for pair in set(pairs)}
        return np.array([values[pair] for pair in pairs], dtype=float)

    def painless(self, mean: float = math.nan) -> None:
        return None

    def bounds(self, N: int, mean: float = math.nan) -> tuple[float, float]:
        return -math.inf, math.inf

    def _checked(self, n: int, N: int) -> float:
        name = getattr(self.function, "__name__", self.function)
        where = f"The policy {name} at n = {n}, N = {N}"
        try:
            value = float(self.function(n, N))
        except Exception as error:
            raise InputError(f"{where} raised {error!r}.") from error
        if not math.isfinite(value):
            raise InputError(f"{where} gave {value}; an IDF must be finite.")
        return value

"""The term frequency formulas: the share of a term's weight that one document earns.

Each rises with c, the frequency over the length norm `1 - b + b * length / average`. None has the
`k1 + 1` factor, which belongs to the weight.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from reranker.scoring.idf import Floats


class Tf(ABC):
    normalizes_length: ClassVar[bool] = True  # if not, c is the plain frequency

    @abstractmethod
    def __call__(self, c: Floats, k1: Floats | float) -> Floats: ...

    @abstractmethod
    def painless(self) -> str:
        """The formula over the doubles `c` and `k1`."""

    @abstractmethod
    def bounds(self, k1: float) -> tuple[float, float]:
        """Its limits as c goes to zero and to infinity."""

    def paid_to_all(self, k1: float) -> float:
        """The share that every document gets on top, whether or not it holds the term."""
        return 0.0

    def of(
        self,
        freq: Floats,
        length: Floats,
        average: Floats | float,
        k1: Floats | float,
        b: Floats | float,
    ) -> Floats:
        return self(freq / (1 - b + b * length / average) if self.normalizes_length else freq, k1)


@dataclass(frozen=True)
class Bm25(Tf):
    def __call__(self, c: Floats, k1: Floats | float) -> Floats:
        return c / (c + k1)

    def painless(self) -> str:
        return "c / (c + k1)"

    def bounds(self, k1: float) -> tuple[float, float]:
        return 0.0, 1.0


@dataclass(frozen=True)
class Bm25L(Tf):
    """Lv and Zhai shift c, so that a very long document still earns something."""

    delta: float

    def __call__(self, c: Floats, k1: Floats | float) -> Floats:
        return (c + self.delta) / (c + self.delta + k1)

    def painless(self) -> str:
        return f"(c + {self.delta!r}) / (c + {self.delta!r} + k1)"

    def bounds(self, k1: float) -> tuple[float, float]:
        return self.delta / (self.delta + k1) if self.delta else 0.0, 1.0


@dataclass(frozen=True)
class Bm25Plus(Tf):
    """Lv and Zhai add delta for holding the term at all. It is on the scale of `k1 + 1`."""

    delta: float

    def __call__(self, c: Floats, k1: Floats | float) -> Floats:
        return c / (c + k1) + self.delta / (k1 + 1)

    def painless(self) -> str:
        return f"(c / (c + k1) + {self.delta!r} / (k1 + 1))"

    def bounds(self, k1: float) -> tuple[float, float]:
        return self.delta / (k1 + 1), 1 + self.delta / (k1 + 1)


@dataclass(frozen=True)
class Linear(Tf):
    """TF-IDF's: every repeat counts in full."""

    normalizes_length = False

    def __call__(self, c: Floats, k1: Floats | float) -> Floats:
        return c

    def painless(self) -> str:
        return "c"

    def bounds(self, k1: float) -> tuple[float, float]:
        return 0.0, math.inf


@dataclass(frozen=True)
class PayingAbsentTerms(Tf):
    """As bm25s does: a term that a document lacks scores as if at a frequency of zero."""

    inner: Tf

    def __call__(self, c: Floats, k1: Floats | float) -> Floats:
        return self.inner(c, k1) - self.inner(c * 0 + _NEAR_ZERO, k1)

    def painless(self) -> str:
        at_zero = self.inner.painless().replace("c ", f"{_NEAR_ZERO} ")
        return f"({self.inner.painless()} - {at_zero})"

    def bounds(self, k1: float) -> tuple[float, float]:
        least, most = self.inner.bounds(k1)
        return 0.0, most - least

    def paid_to_all(self, k1: float) -> float:
        return self.inner.bounds(k1)[0] if k1 else self.inner.bounds(k1)[1]


_NEAR_ZERO = 1e-300  # zero itself would make 0 / 0 where k1 is 0

bm25 = Bm25()

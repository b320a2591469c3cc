"""What a policy may need to know beyond a reply."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from operator import attrgetter

_MOST_DOUBTFUL_MEANS = 3


@dataclass(frozen=True)
class MeanIdf:
    """The mean raw IDF of a field's whole vocabulary."""

    value: float
    exact: bool  # False: from a seeded sample, or from a scan that writes outran
    error: float = 0.0  # the most that the true mean is taken to differ by


@dataclass(frozen=True)
class LiveCounts:
    """A field's counts as a library would take them: empty documents in, deleted ones out."""

    documents: int
    average_length: float
    doc_freq: Mapping[str, int] | None  # n by term; None where the engine's n is right


@dataclass
class PolicyStats:
    """Each entry is by field, and is added when a term first needs it."""

    means: dict[str, MeanIdf] = field(default_factory=dict)
    live_counts: dict[str, LiveCounts] = field(default_factory=dict)
    has_k1_plus_one: dict[str, bool] = field(default_factory=dict)
    stop_tokens: dict[str, set[str]] = field(default_factory=dict)
    lengths: dict[tuple[str, str, str], int] = field(default_factory=dict)  # by index, id, field
    _erring: tuple[Mapping[str, MeanIdf], list["PolicyStats"]] = field(
        default_factory=lambda: ({}, []), init=False, compare=False
    )

    @property
    def has_estimates(self) -> bool:
        return not all(map(attrgetter("exact"), self.means.values()))

    def erring(self) -> list["PolicyStats"]:
        """Copies with each estimated mean at either end of its error, in every combination."""
        if self.means != self._erring[0]:
            self._erring = dict(self.means), [replace(self, means=means) for means in self._ends()]
        return self._erring[1]

    def _ends(self) -> list[dict[str, MeanIdf]]:
        doubtful = [(name, mean) for name, mean in self.means.items() if not mean.exact]
        if not 0 < len(doubtful) <= _MOST_DOUBTFUL_MEANS:
            return []
        ends = [
            [(name, MeanIdf(mean.value + side * mean.error, exact=True)) for side in (-1, 1)]
            for name, mean in doubtful
        ]
        return [self.means | dict(some) for some in product(*ends)]

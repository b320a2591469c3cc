"""What a policy may need to know beyond a reply."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

_MOST_DOUBTFUL_MEANS = 3


@dataclass(frozen=True)
class MeanIdf:
    """The mean raw IDF of a field's whole vocabulary."""

    value: float
    exact: bool  # False: from a seeded sample, or from a scan that writes outran
    error: float = 0.0  # the most that the true mean is taken to differ by

    @cached_property
    def ends(self) -> list["MeanIdf"]:
        return [MeanIdf(self.value + side * self.error, exact=True) for side in (-1, 1)]


@dataclass(frozen=True)
class LiveCounts:
    """A field's counts as a library would take them: empty documents in, deleted ones out."""

    documents: int
    average_length: float
    doc_freq: Mapping[str, int] | None  # n by term; None where the engine's n is right


class PolicyStats(Struct):
    """Each entry is by field, and is added when a term first needs it."""

    means: dict[str, MeanIdf] = {}
    live_counts: dict[str, LiveCounts] = {}
    has_k1_plus_one: dict[str, bool] = {}
    stop_tokens: dict[str, set[str]] = {}
    lengths: dict[tuple[str, str, str], int] = {}  # by index, id, field

    @property
    def has_estimates(self) -> bool:
        return not all(map(attrgetter("exact"), self.means.values()))

    def erring(self) -> list["PolicyStats"]:
        """Copies with each estimated mean at either end of its error, in every combination."""
        if not self.has_estimates:
            return []
        ends = [
            [(name, end) for end in mean.ends]
            for name, mean in self.means.items()
            if not mean.exact
        ]
        if len(ends) > _MOST_DOUBTFUL_MEANS:
            return []
        return [replace(self, means=self.means | dict(some)) for some in product(*ends)]

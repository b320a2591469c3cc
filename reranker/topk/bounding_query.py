"""A query that has the engine choose candidates under a policy, and what its scores prove."""

import math
from typing import NamedTuple

from msgspec import Struct

from reranker.cluster.plan import Json

MARGIN = 1e-5  # relative, for the engine's float32 arithmetic
_LEAST_POSITIVE = 1e-45  # float32


class Unbounded(Exception):
    """No query bounds this policy's score."""


class Written(NamedTuple):
    """A clause that scores at least as the policy does, plus a shift."""

    query: Json
    shift: float = 0.0  # the engine refuses a negative score
    tight: bool = True  # not at least, but just so


class BoundingQuery(Struct, frozen=True):
    """It matches what the user's query does. No policy score is above its score less the shift."""

    query: Json
    shift: float = 0.0
    tight: bool = True  # every policy score is just that
    bounded: bool = True  # if not, its scores prove nothing, and every match must be read

    def ceiling(self, score: float) -> float:
        """The most that the policy can give a document that this query scores so."""
        return score * (1 + MARGIN) - self.shift * (1 - MARGIN) if self.bounded else math.inf

    def least_for(self, policy_score: float) -> float:
        """No document with that policy score or more scores less under this query."""
        return policy_score + self.shift - self._doubt(policy_score) if self.bounded else -math.inf

    def most_for(self, policy_score: float) -> float:
        """Where it is tight, a document that scores this or more has a higher policy score."""
        return policy_score + self.shift + max(self._doubt(policy_score), _LEAST_POSITIVE)

    def _doubt(self, policy_score: float) -> float:
        return MARGIN * (abs(policy_score + self.shift) + self.shift)

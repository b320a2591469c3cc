"""Scores only those hits of a long top that will be shown, as of a hybrid search's leg.

The weighted query's own score is the policy's but for rounding, so it is enough to rank the others.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise

from reranker.cluster.plan import Json
from reranker.scoring.rescoring import Key, key_of
from reranker.topk.bounding_query import MARGIN
from reranker.topk.candidate import Candidate, Pick
from reranker.topk.weighted_query import ZERO


class Focus:
    """`shown` tells from the top which documents will be shown, whether they are in it or not."""

    def __init__(self, shown: Callable[[list[Pick]], Iterable[Key]], details: Json) -> None:
        self._shown, self.details = shown, details
        self.found: dict[Key, Candidate] = {}  # what came of `keys`, with these details

    def keys(self, hits: list[Json], wanted: int, shift: float) -> set[Key]:
        """Those, both ends of the top, and the hits whose order rounding could change."""
        picks = [Pick(key_of(hit), hit["_score"] - shift) for hit in hits]
        top = picks[:wanted]
        keys = {*self._shown(top), *(pick.key for pick in top[:1] + top[-1:])}
        for higher, lower in pairwise(picks):
            if higher.score - lower.score <= 2 * (MARGIN * (higher.score + 2 * shift) + ZERO):
                keys |= {higher.key, lower.key}
        return keys

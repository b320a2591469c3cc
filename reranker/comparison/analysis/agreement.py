"""Overlap, rank-biased overlap and Kendall's tau between two orders with ties.

Each order's ties are settled by the other order first. So a tie costs nothing, and a measure is
below 1 only where one document is strictly above another in one order and strictly below it in
the other.
"""

import math
from bisect import bisect, insort
from collections.abc import Sequence
from itertools import pairwise

from reranker.comparison.analysis.orders import Order
from reranker.comparison.findings import Agreement

PERSISTENCE = 0.9
METHOD = (
    f"RBO is extrapolated rank-biased overlap at p = {PERSISTENCE}. Tau is Kendall's, over the "
    "documents in either top k. A tie counts as agreement in every measure."
)


class Alignment:
    """Two orders of the documents in either top k, with ties settled in favour of agreement."""

    def __init__(self, before: Order, after: Order, rounding: float = 0.0) -> None:
        """Scores of `before` that differ by no more than `rounding`, as a share, tie too."""
        documents = list(dict.fromkeys([*before.top, *after.top]))
        old, new = list(before.keys), after.keys
        for higher, lower in pairwise(sorted(documents, key=lambda d: -old[d])) if rounding else ():
            if math.isclose(old[higher], old[lower], rel_tol=rounding):
                old[lower] = old[higher]
        self.before = sorted(documents, key=lambda d: (-old[d], -new[d]))
        self.after = sorted(documents, key=lambda d: (-new[d], -old[d]))
        self.top_before = self.before[: len(before.top)]
        self.top_after = self.after[: len(after.top)]

    def agreement(self) -> Agreement:
        first, second = self.top_before, self.top_after
        if first == second:
            return Agreement(changed=False, overlap=1.0, rbo=1.0, tau=1.0)
        return Agreement(
            changed=True,
            overlap=len({*first} & {*second}) / max(len(first), len(second)),
            rbo=rank_biased_overlap(first, second),
            tau=kendall_tau(self.before, self.after),
        )


def rank_biased_overlap(first: Sequence[int], second: Sequence[int]) -> float:
    """RBO_ext for lists of any two lengths (Webber, Moffat and Zobel 2010, equation 32)."""
    short, long = sorted((first, second), key=len)
    if not short:
        return float(not long)
    seen: set[int] = set()
    total = agreement = short_agreement = 0.0
    for depth, document in enumerate(long, 1):
        seen.add(document)
        seen.update(short[depth - 1 : depth])
        known = min(depth, len(short))
        shared = depth + known - len(seen)
        if depth == len(short):
            short_agreement = shared / depth
        # Past its end, the short list is taken to go on agreeing as it did.
        agreement = (shared + (depth - known) * short_agreement) / depth
        total += (1 - PERSISTENCE) * PERSISTENCE ** (depth - 1) * agreement
    return min(total + PERSISTENCE ** len(long) * agreement, 1.0)


def kendall_tau(first: Sequence[int], second: Sequence[int]) -> float:
    """Tau for two orders of the same documents."""
    pairs = len(first) * (len(first) - 1) // 2
    position = {document: rank for rank, document in enumerate(second)}
    seen: list[int] = []
    discordant = 0
    for document in first:
        discordant += len(seen) - bisect(seen, position[document])
        insort(seen, position[document])
    return 1 - 2 * discordant / pairs if pairs else 1.0

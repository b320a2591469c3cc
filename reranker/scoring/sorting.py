"""Reorders the hits of a sorted search: its fields keep their say before and after the score."""

from collections.abc import Sequence
from functools import cmp_to_key
from itertools import pairwise
from typing import Any

from reranker.cluster.plan import Json


def score_position(hits: Sequence[Json]) -> int | None:
    """Which of the hits' `sort` values is the score. A reply does not name its sort keys."""
    return next(
        (
            position
            for position in range(len(hits[0]["sort"]))
            if all(_is_score(hit["sort"][position], hit["_score"]) for hit in hits)
        ),
        None,
    )


def sorted_again(
    hits: Sequence[Json], scores: Sequence[float], position: int, descending: Sequence[bool] = ()
) -> list[int]:
    """The hits' order once `scores` stand at that position of their `sort` values.

    `descending` has each key's direction. Without it, the hits' own order shows the directions; a
    tie-breaker that decided nothing there leaves its ties in the engine's order.
    """
    rows = [hit["sort"] for hit in hits]
    directions = dict(enumerate(descending)) or {position: True} | _directions(rows)
    groups = [0]  # hits that agree on the keys before the score
    for above, below in pairwise(rows):
        groups.append(groups[-1] + (above[:position] != below[:position]))

    def compare(first: int, second: int) -> int:
        if groups[first] != groups[second]:
            return groups[first] - groups[second]
        for key in range(position, len(rows[0])):
            a, b = (scores[i] if key == position else rows[i][key] for i in (first, second))
            if a != b and key not in directions:
                break
            if a != b:
                return -1 if _precedes(a, b, descending=directions[key]) else 1
        return 0

    return sorted(range(len(hits)), key=cmp_to_key(compare))


def _directions(rows: list[list[Any]]) -> dict[int, bool]:
    found = {}
    for above, below in pairwise(rows):
        key = next((key for key, value in enumerate(above) if value != below[key]), None)
        if key is not None and None not in (above[key], below[key]):
            found[key] = _precedes(above[key], below[key], descending=True)
    return found


def _precedes(a: Any, b: Any, *, descending: bool) -> bool:
    if a is None or b is None:
        return b is None  # missing values come last
    if isinstance(a, str) != isinstance(b, str):
        a, b = float(a), float(b)  # a missing number is the text "Infinity"
    return bool(a > b) == descending


def _is_score(value: Any, score: float | None) -> bool:
    return isinstance(value, float) and value == score

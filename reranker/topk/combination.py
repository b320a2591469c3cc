"""How the scores of a query's parts make up a hit's score."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import add, mul

from reranker.query.parser import boost_mode
from reranker.query.tree import Bool, DisMax, Node, Wrapper, children

_ROOT, _NOWHERE = 0, -1
BOOST_MODES: dict[str, Callable[[float, float], float]] = {
    "multiply": mul,
    "sum": add,
    "avg": lambda score, function: (score + function) / 2,
    "max": max,
    "min": min,
}


class Combination:
    """`parts` numbers the leaves, and the inner nodes that have a value of their own.

    A bool's only says that it matches, and a wrapper's is its function.
    """

    def __init__(self, tree: Node, parts: Mapping[Node, int]) -> None:
        self._parts = parts
        self._group_of = [_NOWHERE] * len(parts)
        # Each has its number, its parent's, its own part and its node. Children come first.
        self._groups: list[tuple[int, int, int | None, Node]] = []
        self._add(tree, _ROOT, summed=True)
        self._groups.reverse()

    def total(self, values: dict[int, float], weights: Sequence[float]) -> float:
        """From the value of each part that the hit matches, and each part's weight."""
        if not self._groups:
            total = 0.0
            for part, value in values.items():
                total += weights[part] * value
            return total
        below: defaultdict[int, list[float]] = defaultdict(list)
        for part, value in values.items():
            below[self._group_of[part]].append(weights[part] * value)
        for group, parent, own, node in self._groups:
            if (group in below) if own is None else (own in values):
                score = sum(scores := below[group])
                if isinstance(node, DisMax):
                    best = max(scores)
                    score = best + node.tie_breaker * (score - best)
                elif isinstance(node, Wrapper) and own is not None:
                    mode = boost_mode(node.options) if node.kind == "function_score" else "multiply"
                    score = BOOST_MODES[mode](score, values[own])
                below[parent].append(score)
        return sum(below[_ROOT])

    def _add(self, node: Node, group: int, *, summed: bool) -> None:
        part, below = self._parts.get(node), children(node)
        if not below:
            if part is not None:
                self._group_of[part] = group
            return
        if not (summed and isinstance(node, Bool) and part is None):  # a sum of sums is one sum
            self._groups.append((len(self._groups) + 1, group, part, node))
            group = len(self._groups)
        summed = not isinstance(node, DisMax)
        for child in below:
            self._add(child, group, summed=summed)

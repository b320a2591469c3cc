"""The settings that a sweep tries: policies, k1, b and the numbers in a template."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

from reranker.errors import InputError, LimitError
from reranker.inputs.template import Template
from reranker.query.body import Query
from reranker.scoring.policy import Policy

MOST_SETTINGS = 10_000
# The keys whose value only scales a score, and the most that the engine takes for each.
_FACTORS = {"boost": math.inf, "^": math.inf, "negative_boost": math.inf, "tie_breaker": 1.0}

Params = dict[str, float]


@dataclass(frozen=True)
class Grid:
    policies: Sequence[Policy]
    k1s: Sequence[float]
    bs: Sequence[float]
    template: Template | None
    params: Mapping[str, Sequence[float]]

    def __post_init__(self) -> None:
        lists = self.policies, self.k1s, self.bs, *self.params.values()
        if not 0 < math.prod(map(len, lists)) <= MOST_SETTINGS:
            raise LimitError(f"A sweep takes from 1 to {MOST_SETTINGS:,} settings.")
        if None in (*self.k1s, *self.bs):
            raise InputError("k1 and b take numbers, not None.")
        if self.params and not self.template:
            raise InputError("--param fills the slots of a template. Pass --template FILE.")
        for combination in self.combinations:
            self.query("", combination)
        for slot, key in self._uses:
            if key in _FACTORS and not all(
                0 <= value <= _FACTORS[key] for value in self.params[slot]
            ):
                limit = "from 0 to 1" if key == "tie_breaker" else "0 or more"
                raise InputError(f"The values of {slot!r} must be {limit}.")
        _ = self.settings

    @cached_property
    def settings(self) -> dict[Policy, list[Policy]]:
        """Each policy under each k1 and b."""
        pairs = [{"k1": k1, "b": b} for k1, b in product(self.k1s, self.bs)]
        return {
            policy: [*dict.fromkeys(replace(policy, **pair) for pair in pairs)]  # type: ignore[arg-type]
            if policy.tf.normalizes_length
            else [policy]
            for policy in self.policies
        }

    @cached_property
    def distinct_settings(self) -> list[Policy]:
        return list(dict.fromkeys(each for some in self.settings.values() for each in some))

    @cached_property
    def combinations(self) -> list[Params]:
        """The first has each slot's first value."""
        values = product(*(dict.fromkeys(each) for each in self.params.values()))
        return [dict(zip(self.params, some, strict=True)) for some in values]

    @cached_property
    def factors(self) -> list[str]:
        """The slots that vary, and that are boosts or tie breakers wherever they stand."""
        shaping = {slot for slot, key in self._uses if key not in _FACTORS}
        return [slot for slot, values in self.params.items() if slot not in shaping and values[1:]]

    @cached_property
    def alike(self) -> list[list[int]]:
        """The places of the combinations, grouped where they differ only in `factors`."""
        groups: dict[tuple[float, ...], list[int]] = {}
        for at, params in enumerate(self.combinations):
            shape = tuple(value for slot, value in params.items() if slot not in self.factors)
            groups.setdefault(shape, []).append(at)
        return list(groups.values())

    def query(self, query: Query, params: Params) -> Query:
        """Text goes into the template, and DSL stays as it is."""
        if not (self.template and isinstance(query, str)):
            return query
        key = tuple(params.items())
        if key not in self._bound:
            self._bound[key] = self.template.bind(params)
        return self._bound[key].fill(query)

    @cached_property
    def _bound(self) -> dict[object, Template]:
        return {}

    @cached_property
    def _uses(self) -> list[tuple[str, str]]:
        return list(_uses(self.template.clause, "")) if self.template else []


def _uses(node: Any, key: str) -> Iterator[tuple[str, str]]:
    """Each numeric slot with the key that it is the value of, or `^` if it is a boost in text."""
    if isinstance(node, dict | list):
        for name, value in node.items() if isinstance(node, dict) else product([key], node):
            yield from _uses(value, name)
    elif isinstance(node, str):
        for slot in re.finditer(r"(\^?)\{\{\s*(\w+)\s*\}\}(?=([\d.{]?))", node):
            if slot[2] != "query":
                yield slot[2], key if slot[0] == node else "^" if slot[1] and not slot[3] else ""

"""Conditions that fail a comparison, such as `overlap<0.8` or `raw:ndcg-drop>0.01`."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from reranker.comparison.analysis.evaluation import MEASURES
from reranker.comparison.findings import Comparison
from reranker.comparison.wording import significant
from reranker.errors import InputError
from reranker.scoring.policy import Policy

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DROP = "-drop"
_RANGES = {
    "changed": (0, float("inf")),
    "overlap": (0, 1),
    "rbo": (0, 1),
    "tau": (-1, 1),
    **dict.fromkeys(MEASURES, (0, 1)),
    **{name + _DROP: (-1, 1) for name in MEASURES},
}
_SYNTAX = re.compile(
    r"(?:(?P<policy>.+):)?\s*(?P<measure>[A-Za-z-]+)\s*(?P<operator>[<>]=?)\s*"
    r"(?P<number>-?(?:\d+(?:\.\d*)?|\.\d+))(?P<percent>%?)"
)


@dataclass(frozen=True, slots=True)
class Threshold:
    """A condition on one policy's summary, or on each policy's."""

    measure: str
    operator: str
    limit: float
    relative: bool = False  # `limit` is a percentage: of the queries, or of the engine's value
    policy: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `[POLICY:]MEASURE OPERATOR NUMBER[%]`."""
        parts = _SYNTAX.fullmatch(text.strip())
        if parts is None:
            raise InputError(
                f"Cannot read the threshold {text!r}. Write it as in 'overlap<0.8', 'changed>10%' "
                "or 'raw:ndcg-drop>0.01', in quotes for the shell."
            )
        measure, limit = parts["measure"].lower(), float(parts["number"])
        if measure not in _RANGES:
            raise InputError(f"No measure is called {measure!r}. Use one of {', '.join(_RANGES)}.")
        low, high = _RANGES[measure]
        if parts["percent"]:
            low, high = 100 * low, 100
        if not low <= limit <= high:
            raise InputError(
                f"The threshold {text!r} is out of range: use a number from {low:g} to {high:g}."
            )
        policy = parts["policy"] and _column_name(parts["policy"].strip())
        return cls(measure, parts["operator"], limit, bool(parts["percent"]), policy)

    def __str__(self) -> str:
        prefix = f"{self.policy}:" if self.policy else ""
        number = f"{self.limit:.12f}".rstrip("0").rstrip(".")
        return f"{prefix}{self.measure}{self.operator}{number}{'%' if self.relative else ''}"

    def check(self, policies: Sequence[str], *, judged: bool) -> None:
        """Refuse a threshold that a comparison of these policies could not evaluate."""
        if not policies or (self.policy is not None and self.policy not in policies):
            raise InputError(
                f"The threshold '{self}' needs a policy that is not compared. "
                f"The policies are: {', '.join(policies) or 'none'}."
            )
        if self.measure.removesuffix(_DROP) in MEASURES and not judged:
            raise InputError(
                f"The threshold '{self}' needs judgements that match the queries and documents."
            )

    def breaches(self, comparison: Comparison) -> list[str]:
        """A line for each policy that meets the condition. Empty means a pass."""
        self.check(comparison.policies, judged=comparison.evaluation is not None)
        if not any(query.documents for query in comparison.evidence.queries):
            raise InputError(f"The threshold '{self}' cannot be evaluated: no query has a hit.")
        lines = []
        for policy in [self.policy] if self.policy else comparison.policies:
            # Rounded, so that a mean of 0.8s is not below 0.8.
            value = round(self._value(comparison, policy), 12)
            if _OPERATORS[self.operator](value, self.limit):
                shown = f"{value:,.0f}" if value.is_integer() else significant(value)
                unit = "%" if self.relative else ""
                lines.append(f"{policy}: {self.measure} is {shown}{unit}, which meets '{self}'")
        return lines

    def _value(self, comparison: Comparison, policy: str) -> float:
        summary, whole = comparison.summaries[policy], 1.0
        metric = self.measure.removesuffix(_DROP)
        if comparison.evaluation and metric in MEASURES:
            result = comparison.evaluation.columns[policy]
            value = result.means[metric]
            if metric != self.measure:
                value = -result.differences[metric].mean
                whole = result.means[metric] + value
        else:
            value = float(getattr(summary, self.measure))
            whole = summary.queries if self.measure == "changed" else 1
        if not self.relative:
            return value
        if whole < 1e-12:
            raise InputError(f"The threshold '{self}' cannot be evaluated: the engine scores 0.")
        return 100 * value / whole


def _column_name(policy: str) -> str:
    """The policy as a report writes it. A user's function has a name that does not parse."""
    try:
        return str(Policy.parse(policy))
    except InputError:
        return policy

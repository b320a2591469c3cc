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
    """A condition on one column's figures against its baseline, or on each column's."""

    measure: str
    operator: str
    limit: float
    relative: bool = False  # `limit` is a percentage: of the queries, or of the baseline's value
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
        if not self._columns(policies):
            raise InputError(
                f"The threshold '{self}' needs a column that is not compared. "
                f"The columns are: {', '.join(policies) or 'none'}."
            )
        if self._metric and not judged:
            raise InputError(
                f"The threshold '{self}' needs judgements that match the queries and documents."
            )

    def breaches(self, comparison: Comparison) -> list[str]:
        """A line for each column that meets the condition. Empty means a pass."""
        self.check(comparison.policies, judged=comparison.evaluation is not None)
        if not any(query.documents for query in comparison.evidence.queries):
            raise InputError(f"The threshold '{self}' cannot be evaluated: no query has a hit.")
        self._check_judgements(comparison)
        lines = []
        for policy in self._columns(comparison.policies):
            # Rounded, so that a mean of 0.8s is not below 0.8.
            value = round(self._value(comparison, policy), 12)
            if _OPERATORS[self.operator](value, self.limit):
                shown = f"{value:,.0f}" if value.is_integer() else significant(value)
                unit = "%" if self.relative else ""
                saved = self._metric and _is_saved(comparison, policy)
                who = f"{comparison.evidence.index}, against {policy}" if saved else policy
                lines.append(f"{who}: {self.measure} is {shown}{unit}, which meets '{self}'")
        return lines

    @property
    def _metric(self) -> str | None:
        """The measure of relevance that it is about, if any."""
        name = self.measure.removesuffix(_DROP)
        return name if name in MEASURES else None

    def _columns(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if self.policy in (None, name, _column_name(name))]

    def _check_judgements(self, comparison: Comparison) -> None:
        """Leftovers on one side are a chosen subset. On both, ids have failed to match."""
        notes = {note.code: note.text for note in comparison.notes}
        if self._metric and notes.keys() >= {"unknown-queries", "unjudged-queries"}:
            raise InputError(
                f"The threshold '{self}' cannot be trusted, since query ids seem not to match. "
                f"{notes['unknown-queries']} {notes['unjudged-queries']} Correct the ids, or "
                "remove the queries that have no judgements."
            )

    def _value(self, comparison: Comparison, policy: str) -> float:
        summary, whole = comparison.summaries[policy], 1.0
        if comparison.evaluation and (metric := self._metric):
            results = comparison.evaluation.columns
            old, value = (results[name].means[metric] for name in (summary.against, policy))
            if _is_saved(comparison, policy):  # it is the past, and the index is what is tested
                old, value = value, old
            if metric != self.measure:
                value, whole = old - value, old
        else:
            value = float(getattr(summary, self.measure))
            whole = summary.queries if self.measure == "changed" else 1
        if not self.relative:
            return value
        if whole < 1e-12:
            raise InputError(f"The threshold '{self}' cannot be evaluated: the baseline scores 0.")
        return 100 * value / whole


def _is_saved(comparison: Comparison, name: str) -> bool:
    return any(c.name == name and c.kind == "saved" for c in comparison.evidence.columns)


def _column_name(policy: str) -> str:
    """The policy as a report writes it. A user's function has a name that does not parse."""
    try:
        return str(Policy.parse(policy))
    except InputError:
        return policy

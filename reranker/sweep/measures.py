"""trec_eval's measures for many rankings at once. ir_measures would take longer than the sweep."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reranker.comparison.analysis.evaluation import MEASURES
from reranker.errors import InputError, suggestion
from reranker.scoring.idf import Floats


@dataclass(frozen=True)
class Judge:
    grades: dict[str, dict[str, int]]  # by query and document
    measure: str
    size: int

    def __post_init__(self) -> None:
        if not isinstance(self.measure, str) or self.measure not in MEASURES:
            advice = suggestion(str(self.measure), MEASURES)
            raise InputError(f"There is no measure {self.measure!r}.{advice}")

        if self.size < 1:
            raise InputError("A sweep measures the top ranks, so size must be 1 or more.")

    def __str__(self) -> str:
        return f"{MEASURES[self.measure]}@{self.size}"

    @cached_property
    def documents(self) -> set[str]:
        return {id_ for grades in self.grades.values() for id_ in grades}

    def of_ids(self, query: str, ids: Iterable[str]) -> float:
        ranked = [self.grades[query].get(id_, 0) for id_ in dict.fromkeys(ids)]
        return float(self.measured(query, np.array(ranked, dtype=float)))

    def measured(self, query: str, ranked: Floats) -> Floats:
        """`ranked` has the grades of each ranking's top along its last axis."""
        best = sorted((grade for grade in self.grades[query].values() if grade > 0), reverse=True)
        ranks, relevant = np.arange(1, ranked.shape[-1] + 1), ranked > 0
        values: Floats
        if not (best and len(ranks)):
            values = np.zeros(ranked.shape[:-1])
        elif self.measure == "ndcg":
            ideal = best[: self.size]
            values = (np.maximum(ranked, 0) / np.log2(ranks + 1)).sum(axis=-1)
            values /= (ideal / np.log2(np.arange(len(ideal)) + 2)).sum()
        elif self.measure == "mrr":
            values = (relevant / ranks).max(axis=-1)
        elif self.measure == "map":
            values = (relevant * relevant.cumsum(axis=-1) / ranks).sum(axis=-1) / len(best)
        else:
            values = relevant.sum(axis=-1) / len(best)
        return values

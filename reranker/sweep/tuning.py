"""Tries a grid of policies, k1 and b against judgements, and tests the winner on other queries."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean

import numpy as np
from msgspec import Struct

from reranker.cluster.plan import Plan
from reranker.comparison.analysis.evaluation import MEASURES, Judgements, checked_grades
from reranker.comparison.analysis.significance import paired_difference
from reranker.comparison.findings import Difference
from reranker.comparison.wording import count
from reranker.errors import InputError, LimitError, suggestion
from reranker.scoring.idf import Floats
from reranker.scoring.policy import LUCENE, Policy
from reranker.stats.snapshot import Snapshot
from reranker.sweep.postings import Postings
from reranker.sweep.runner import Runner, Tops

MOST_SETTINGS = 10_000


class Cell(Struct, frozen=True):
    """One setting's mean over the tuning queries, and over the held-out ones."""

    policy: str
    k1: float | None
    b: float | None
    setting: str  # the text of the whole policy
    tuning: float
    held_out: float


class Sweep(Struct, frozen=True):
    index: str
    measure: str
    tuning_queries: list[str]
    held_out_queries: list[str]
    engine: Cell
    cells: list[Cell]
    winner: Cell  # the best on the tuning queries
    difference: Difference  # of the winner from the engine, on the held-out queries
    window: int | None
    notes: list[str]


@dataclass(frozen=True)
class Grid:
    policies: Sequence[Policy]
    k1s: Sequence[float]
    bs: Sequence[float]
    measure: str
    size: int
    holdout: float
    window: int | None

    def __post_init__(self) -> None:
        if self.measure not in MEASURES:
            raise InputError(
                f"There is no measure {self.measure!r}.{suggestion(self.measure, MEASURES)}"
            )
        if not 0 < self.holdout < 1:
            raise InputError(f"holdout is a share between 0 and 1, not {self.holdout}.")
        if not 0 < len(self.policies) * len(self.k1s) * len(self.bs) <= MOST_SETTINGS:
            raise LimitError(f"A sweep takes from 1 to {MOST_SETTINGS:,} settings.")
        self.settings(LUCENE)

    def settings(self, policy: Policy) -> list[Policy]:
        if policy.name == "tfidf":
            return [policy]
        return list(
            dict.fromkeys(replace(policy, k1=k1, b=b) for k1, b in product(self.k1s, self.bs))
        )


def sweep(
    snapshot: Snapshot,
    field: str | None,
    queries: Mapping[str, str],
    judgements: Judgements,
    grid: Grid,
    progress: Callable[[int], None],
) -> Plan[Sweep]:
    snapshot.fresh = True
    qrels = {id_: checked_grades(id_, judgements[id_]) for id_ in queries if judgements.get(id_)}
    if len(qrels) < 2:
        raise InputError(
            "A sweep needs judgements for at least two of the queries. Check their ids."
        )
    judged = {id_ for grades in qrels.values() for id_ in grades}
    runner = Runner(snapshot, snapshot.layout.text_field(field), grid.size, grid.window)
    engines = yield from runner.start([queries[id_] for id_ in qrels], judged, progress)
    absent = judged - runner.scorer.postings.numbers.keys() if grid.window is None else set()
    if absent == judged:
        raise InputError("No judgement matches a document. Check that they use the index's ids.")
    judge = _Judge(qrels, runner.scorer.postings, f"{MEASURES[grid.measure]}@{grid.size}")
    judge.add(engines)
    rows: list[tuple[Policy, Policy]] = []
    for policy in dict.fromkeys(grid.policies):
        judge.add((yield from runner.tops(policy, grid.settings(policy))))
        rows += [(policy, setting) for setting in grid.settings(policy)]
    values, ids = judge.values(), np.array(list(qrels))
    held = _held_out(list(qrels), grid.holdout)
    engine, *cells = (
        Cell(str(policy), setting.k1, setting.b, str(setting), fmean(row[~held]), fmean(row[held]))
        for (policy, setting), row in zip([(LUCENE, LUCENE), *rows], values, strict=True)
    )
    best = max(range(len(cells)), key=lambda at: cells[at].tuning)
    difference = paired_difference(values[0][held].tolist(), values[best + 1][held].tolist(), 1)
    left_out = {
        "without judgements": len(queries) - len(qrels),
        "judged but not among the queries": len(judgements.keys() - queries.keys()),
    }
    notes = [f"Left out: {count(n, 'query', 'queries')} {why}." for why, n in left_out.items() if n]
    if absent:
        notes.append(f"Judged but not in the index: {count(len(absent), 'document')}.")
    if grid.window is not None:
        notes.append(
            f"Approximate: only documents in some query's top {grid.window:,} were scored."
        )
    tuning, held_out = ids[~held].tolist(), ids[held].tolist()
    return Sweep(
        snapshot.index_cache.name,
        judge.measure,
        tuning,
        held_out,
        engine,
        cells,
        cells[best],
        difference,
        grid.window,
        notes,
    )


def _held_out(ids: list[str], share: float) -> np.ndarray:
    """By a hash of the id, so that the split is the same in every run and any file order."""
    ranks = np.argsort(np.argsort([hashlib.sha256(id_.encode()).hexdigest() for id_ in ids]))
    held: np.ndarray = ranks < min(max(round(share * len(ids)), 1), len(ids) - 1)
    return held


class _Judge:
    """Measures each distinct list of grades once: most settings repeat one another's."""

    def __init__(self, qrels: Judgements, postings: Postings, measure: str) -> None:
        self.measure, self.documents = measure, len(postings.lengths)
        # Documents go by number here. Those that were not read still count towards recall.
        self.qrels = [
            {postings.numbers.get(id_, -at): grade for at, (id_, grade) in enumerate(q.items(), 1)}
            for q in qrels.values()
        ]
        self.runs: dict[tuple[int, bytes], tuple[int, list[int]]] = {}
        self.chosen: list[list[int]] = [[] for _ in qrels]  # by query: a run for each setting

    def add(self, tops: Tops) -> None:
        for query, (best, _) in enumerate(tops):
            grades = np.zeros(self.documents, np.int16)
            for number, grade in self.qrels[query].items():
                if number >= 0:
                    grades[number] = grade
            for documents, graded in zip(best, grades[best], strict=True):
                key = query, graded.tobytes()
                if key not in self.runs:
                    self.runs[key] = len(self.runs), documents.tolist()
                self.chosen[query].append(self.runs[key][0])

    def values(self) -> Floats:
        """By setting and query."""
        import ir_measures

        named = [{str(number): grade for number, grade in q.items()} for q in self.qrels]
        qrels = {str(run): named[query] for (query, _), (run, _) in self.runs.items()}
        runs = {
            str(run): {str(number): float(len(best) - rank) for rank, number in enumerate(best)}
            for run, best in self.runs.values()
            if best
        }
        values = np.zeros(len(self.runs))
        for found in ir_measures.iter_calc([ir_measures.parse_measure(self.measure)], qrels, runs):
            values[int(found.query_id)] = found.value
        return np.take(values, np.array(self.chosen).T)

"""Measures queries under every setting, from postings that it reads once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import cycle, takewhile
from threading import Event
from typing import TypeAlias

import numpy as np

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan, T
from reranker.query.body import DETAILS, Search
from reranker.query.tree import NOTHING
from reranker.query.unmatched import unmatched_by
from reranker.scoring.idf import Floats
from reranker.scoring.policy import Policy
from reranker.stats.snapshot import IndexChanged, Snapshot
from reranker.stats.tokens import Text, analyze
from reranker.sweep.batches import SourceStats, batches
from reranker.sweep.formula import Compiler, Formula, NoFormula
from reranker.sweep.grid import Grid, Params
from reranker.sweep.grid_scores import Batch, Ranker
from reranker.sweep.measures import Judge
from reranker.sweep.postings import Postings, read_postings
from reranker.topk.expansion import expand, unweighted
from reranker.topk.named_fields import check_named_fields
from reranker.topk.scoring_query import scoring_tree

Requests: TypeAlias = Callable[[str, Params], Search]  # from a query's id
_Check: TypeAlias = tuple[str, int]  # a query, and a combination of params
_Formulas: TypeAlias = list[tuple[list[int], Formula]]  # each with its combinations of params

# The keys of a body that are in the formula, or that have no part in the ranking.
_COVERED = {
    "size",
    "post_filter",
    "indices_boost",
    "highlight",
    "aggs",
    "track_total_hits",
    *DETAILS,
}
_PROBE = 0.5  # a valid boost and a valid tie breaker, whose powers are exact in binary
_PLANS_AT_ONCE = 250


@dataclass
class Measured:
    """`values` are by combination of params and by setting, with the engine's k1 and b first."""

    values: dict[str, Floats] = field(default_factory=dict)  # by query
    left: dict[str, str] = field(default_factory=dict)  # the other queries, and why
    found: set[str] | None = None  # the judged ids that the index has, if all of it was read
    k1_and_b: tuple[float, float] | None = None  # the engine's, if the fields agree


@dataclass
class Runner:
    snapshot: Snapshot
    grid: Grid
    request: Requests
    texts: list[str]  # of the queries that are not DSL
    judge: Judge
    window: int | None
    progress: Callable[[int], None]
    compiler: Compiler = field(default_factory=Compiler)
    result: Measured = field(default_factory=Measured)

    def run(self) -> Plan[Measured]:
        ids = list(self.judge.grades)
        try:
            if self.snapshot.partial:
                raise NoFormula("the index is changing, or an alias routes to part of it")
            # The first query learns what all would otherwise ask for at once.
            found = [(yield from self._formulas(ids[0]))]
            yield from self._analyze_words()
            found += yield from in_turns([self._formulas(id_) for id_ in ids[1:]])
            if formulas := {id_: some for id_, some in zip(ids, found, strict=True) if some}:
                yield from self._measure(formulas)
        except NoFormula as reason:
            return Measured(left=dict.fromkeys(ids, str(reason)))
        return self.result

    def _analyze_words(self) -> Plan[None]:
        """One request for all the words costs far less than one for each query."""
        layout, words = self.snapshot.layout, " ".join(self.texts)
        for name in list(self.compiler.similarities):
            mapped = layout.predictable(name)
            analyzer = mapped and mapped.search_analyzers and mapped.search_analyzers[0]
            if analyzer and layout.takes_words_singly(name, analyzer):
                yield from analyze(self.snapshot, Text(name, words, analyzer))

    def _formulas(self, id_: str) -> Plan[_Formulas]:
        """One formula serves all the combinations that differ only in boosts and tie breakers."""
        found: _Formulas = []
        try:
            for places in self.grid.alike:
                combinations = [self.grid.combinations[at] for at in places]
                if places[1:] and (shared := (yield from self._varying(id_, combinations))):
                    found.append((places, shared))
                    continue
                each = yield from together([self._formula(id_, one) for one in combinations])
                found += [([at], formula) for at, formula in zip(places, each, strict=True)]
        except NoFormula as reason:
            self.result.left[id_] = str(reason)
            return []
        return found

    def _varying(self, id_: str, combinations: list[Params]) -> Plan[Formula | None]:
        """Each number is a product of slots. Halving one slot at a time shows which."""
        slots = self.grid.factors
        probe = combinations[0] | dict.fromkeys(slots, _PROBE)
        base = yield from self._formula(id_, probe)
        numbers = np.repeat(base.numbers, len(combinations), axis=0)
        for slot in slots:
            halved = yield from self._formula(id_, probe | {slot: _PROBE / 2})
            if halved.root != base.root:
                return None
            powers = np.log2((base.numbers + 1e-300) / (halved.numbers + 1e-300))
            if not np.allclose(powers, np.abs(np.rint(powers)), atol=1e-5):
                return None
            values = np.array([[params[slot]] for params in combinations])
            numbers *= (values / _PROBE) ** np.rint(powers)
        return base._replace(numbers=numbers)

    def _formula(self, id_: str, params: Params) -> Plan[Formula]:
        request = self.request(id_, params)
        for key in sorted(request.body.keys() - _COVERED):
            raise NoFormula(f"of its `{key}`")
        tree = scoring_tree(request, self.snapshot.layout)
        check_named_fields(tree, self.snapshot.layout)
        policies = self.grid.policies
        unmatched = (
            unmatched_by(tree, NOTHING.clause) if any(p.unmatched for p in policies) else None
        )
        formula = self.compiler.formula((yield from expand(self.snapshot, tree)), unmatched)
        if not formula.is_plain_sum and any(
            policy.stop or policy.tf.paid_to_all(1) for policy in policies
        ):
            raise NoFormula("a policy changes more than the scores of its terms")
        return formula

    def _measure(self, formulas: Mapping[str, _Formulas]) -> Plan[None]:
        snapshot, compiler, result = self.snapshot, self.compiler, self.result
        if not compiler.similarities:
            raise NoFormula("no term of any query is in the index")
        pairs = {each[:2] for each in compiler.similarities.values()}
        result.k1_and_b = pairs.pop() if len(pairs) == 1 else None
        # Every query is checked under the first combination, and they take turns with the others.
        turns = zip(formulas, cycle(range(len(self.grid.combinations))))
        checks = [(id_, at) for id_, turn in turns for at in {0, turn}]
        postings = yield from self._postings(checks)
        result.found = None if self.window else set(postings.numbers)
        sources = SourceStats.of(snapshot, compiler)
        each = yield from batches(snapshot, sources, postings, self.grid.settings)
        with ThreadPoolExecutor(1) as worker:  # we rank while the engine does
            stopped = Event()
            try:
                ranking = worker.submit(self._rank, formulas, postings, each, set(checks), stopped)
                replies = yield from in_turns([self._hits(*c, self.judge.size) for c in checks])
                values, engine_scores = ranking.result()
            finally:
                stopped.set()
        for check, hits in zip(checks, replies, strict=True):
            if not _agree(hits, engine_scores[check]):
                if not snapshot.fresh:
                    raise IndexChanged
                result.left[check[0]] = "its postings do not reproduce the engine's scores"
        result.values = {id_: found for id_, found in values.items() if id_ not in result.left}

    def _postings(self, checks: list[_Check]) -> Plan[Postings]:
        only = None
        if self.window:
            windows = yield from in_turns([self._hits(*check, self.window) for check in checks])
            only = sorted({hit["_id"] for hits in windows for hit in hits})
        return (
            yield from read_postings(
                self.snapshot, self.compiler, self.judge.documents, only, self.progress
            )
        )

    def _rank(
        self,
        formulas: Mapping[str, _Formulas],
        postings: Postings,
        each: Iterator[tuple[Batch, list[Policy]]],
        checks: set[_Check],
        stopped: Event,
    ) -> tuple[dict[str, Floats], dict[_Check, Floats]]:
        """Each query's values, and our scores for the engine's top where it is checked."""
        columns = {setting: at for at, setting in enumerate(self.grid.distinct_settings, 1)}
        shape = len(self.grid.combinations), len(columns) + 1
        values, engine_scores = {id_: np.zeros(shape) for id_ in formulas}, {}
        for batch, settings in each:
            first = int(bool(batch.dropped))  # without its stop words, row 0 is not the engine's
            chosen = np.array([0, *(columns.get(setting, 0) for setting in settings)])[first:]
            for id_ in takewhile(lambda _: not stopped.is_set(), formulas):
                grades = self._grades(id_, postings)
                for places, formula in formulas[id_]:
                    best, scores = Ranker(formula, batch, self.judge.size).tops()
                    ranked = np.where(scores > -np.inf, grades[best], 0)[:, first:]
                    values[id_][np.array(places)[:, None], chosen] = self.judge.measured(
                        id_, ranked
                    )
                    for row, at in enumerate(() if first else places):
                        if (id_, at) in checks:
                            engine_scores[id_, at] = scores[row, 0].copy()
        return values, engine_scores

    def _grades(self, id_: str, postings: Postings) -> Floats:
        grades = np.zeros(postings.documents)
        for document, grade in self.judge.grades[id_].items():
            if document in postings.numbers:
                grades[postings.numbers[document]] = grade
        return grades

    def _hits(self, id_: str, combination: int, size: int) -> Plan[list[Json]]:
        layout = self.snapshot.layout
        tree = scoring_tree(self.request(id_, self.grid.combinations[combination]), layout)
        query = (yield from unweighted(self.snapshot, tree)).original
        return (yield from self.snapshot.hits({"query": query, "size": size}))


def _agree(hits: list[Json], scores: Floats) -> bool:
    ours = scores[scores > -np.inf].tolist()
    return len(ours) == len(hits) and all(
        abs(score - hit["_score"]) <= 1e-5 * abs(score)
        for score, hit in zip(ours, hits, strict=True)
    )


def in_turns(plans: Sequence[Plan[T]]) -> Plan[list[T]]:
    results: list[T] = []
    for start in range(0, len(plans), _PLANS_AT_ONCE):
        results += yield from together(plans[start : start + _PLANS_AT_ONCE])
    return results

"""Tries a grid of policies, k1 and b against judgements, and tests the winner on other queries."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from statistics import fmean

import numpy as np
from msgspec import Struct

from reranker.cluster.batch import together
from reranker.cluster.plan import Json, Plan
from reranker.comparison.evaluation import MEASURES, Judgements, checked_grades
from reranker.comparison.findings import Difference
from reranker.comparison.significance import paired_difference
from reranker.comparison.wording import count
from reranker.errors import InputError, LimitError, ParityError, UnsupportedError, suggestion
from reranker.scoring.forest import Ints
from reranker.scoring.idf import Floats
from reranker.scoring.labels import Label
from reranker.scoring.policy import LUCENE, Policy
from reranker.scoring.rescoring import Key
from reranker.scoring.supplement import Supplement
from reranker.search import statistics, texts, weights
from reranker.search.statistics import Similarity, Text
from reranker.search.view import View
from reranker.search.vocabulary import LIBRARY_MULTIPLE
from reranker.tools.postings import Postings, Shape, Table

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
    view: View,
    field: str | None,
    queries: Mapping[str, str],
    judgements: Judgements,
    grid: Grid,
    progress: Callable[[int], None],
) -> Plan[Sweep]:
    view.fresh = True
    qrels = {id_: checked_grades(id_, judgements[id_]) for id_ in queries if judgements.get(id_)}
    if len(qrels) < 2:
        raise InputError(
            "A sweep needs judgements for at least two of the queries. Check their ids."
        )
    runner = _Runner(view, view.layout.text_field(field), grid)
    yield from runner.read([queries[id_] for id_ in qrels], progress)
    judge = _Judge(qrels, runner.postings.keys, f"{MEASURES[grid.measure]}@{grid.size}")
    if grid.window is None and len(judge.absent) == len(
        {d for grades in qrels.values() for d in grades}
    ):
        raise InputError("No judgement matches a document. Check that they use the index's ids.")
    judge.add((yield from runner.tops(LUCENE, [LUCENE])))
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
    if judge.absent and grid.window is None:
        notes.append(f"Judged but not in the index: {count(len(judge.absent), 'document')}.")
    if grid.window is not None:
        notes.append(
            f"Approximate: only documents in some query's top {grid.window:,} were scored."
        )
    tuning, held_out = ids[~held].tolist(), ids[held].tolist()
    return Sweep(
        view.catalog.name,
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


class _Runner:
    postings: Postings
    table: Table
    similarity: Similarity

    def __init__(self, view: View, field: str, grid: Grid) -> None:
        self.view, self.field, self.grid = view, field, grid
        self.holding: dict[str, int] = {}
        self.queries: list[Counter[str]] = []

    def read(self, queries: list[str], progress: Callable[[int], None]) -> Plan[None]:
        view, field = self.view, self.field
        yield from self._analyse(queries)
        similarity = yield from statistics.similarity(view, field, list(self.holding))
        if similarity is None:
            raise InputError(f"No query matches a document in the field {field!r}.")
        self.similarity = similarity
        documents, average = view.totals[field]
        if (
            self.grid.window is None
            and documents * average > view.catalog.exact_tokens * LIBRARY_MULTIPLE
        ):
            raise LimitError(
                f"A sweep reads all of {field!r}, which has {documents * average:,.0f} tokens. "
                "Raise exact_tokens, or ask for an approximate answer with window= (--window)."
            )
        body = {
            "size": self.grid.window or self.grid.size,
            "_source": False,
            "track_total_hits": False,
        }
        searches = [view.search(body | {"query": {"match": {field: text}}}) for text in queries]
        engine_hits = [reply["hits"]["hits"] for reply in (yield from together(searches))]
        self.postings = Postings({token: at for at, token in enumerate(self.holding)})

        def read(hits: list[Json]) -> Plan[None]:
            yield from self.postings.read(view, field, hits)
            progress(len(self.postings.keys))

        # Per-document term vectors are several times larger than the text.
        page = max(texts.page_size(view, documents, int(documents * average)) // 2, 1)
        scan = {"size": page, "_source": texts.readable(view, field, "its frequencies")}
        ids = sorted({hit["_id"] for hits in engine_hits for hit in hits})
        parts = [{"ids": {"values": ids[at : at + 10_000]}} for at in range(0, len(ids), 10_000)]
        for query in parts if self.grid.window else [{"match_all": {}}]:
            yield from texts.scroll(view.catalog.name, scan | {"query": query}, read)
        self.table = self.postings.table()
        yield from self._check_parity(engine_hits)

    def _analyse(self, queries: list[str]) -> Plan[None]:
        mapped = self.view.layout.predictable(self.field)
        if not (mapped and mapped.analyzers and mapped.measures_length):
            raise UnsupportedError(
                f"A sweep needs a field with lengths and one known analyzer, unlike {self.field!r}."
            )
        asked = [Text(self.field, text, mapped.analyzers[0]) for text in queries]
        for start in range(0, len(asked), 200):
            analysed = yield from statistics.analyses(self.view, asked[start : start + 200])
            for text in asked[start : start + 200]:
                tokens, holding = analysed[text].tokens, analysed[text].holding
                if tokens is None:
                    raise UnsupportedError(
                        f"A sweep cannot score the synonyms in {text.text!r:.80}. Use compare."
                    )
                self.queries.append(Counter(filter(holding.get, tokens)))
                self.holding |= {token: n for token, n in holding.items() if n}

    def tops(self, policy: Policy, settings: list[Policy]) -> Plan[Iterator[tuple[Ints, Floats]]]:
        field, supplement, (k1, b, _) = self.field, Supplement(), self.similarity
        labels, n = [Label(field, token) for token in self.holding], list(self.holding.values())
        theirs, ours = yield from weights.term_weights(
            self.view, policy, labels, n, {field: self.similarity}, supplement
        )
        stop = supplement.stop_tokens.get(field, set())
        queries = []
        for query in self.queries:
            kept = [token for token in query if token not in stop]
            terms = np.array([self.postings.tokens[token] for token in kept], dtype=np.intp)
            times = np.array([query[token] for token in kept])
            queries.append((terms, ours[terms] * times, theirs[terms] * times))
        engine = Shape(k1, b, "stored", self.view.totals[field][1])
        average = (
            supplement.censuses[field].average_length if supplement.censuses else engine.average
        )
        shape = partial(
            Shape, lengths=str(policy.lengths), average=average, saturates=policy.name != "tfidf"
        )
        shapes = [shape(k1 if s.k1 is None else s.k1, b if s.b is None else s.b) for s in settings]
        return self.table.tops(
            queries, shapes, engine, self.grid.size, unmatched=bool(policy.unmatched)
        )

    def _check_parity(self, engine_hits: list[list[Json]]) -> Plan[None]:
        """The engine's own setting must give the engine's top scores."""
        ours = yield from self.tops(LUCENE, [LUCENE])
        for (_, scores), hits in zip(ours, engine_hits, strict=True):
            theirs = [hit["_score"] * (self.similarity.k1 + 1) for hit in hits[: self.grid.size]]
            if len(theirs) != scores.size or not np.allclose(scores[0], theirs, rtol=1e-5, atol=0):
                documents, tokens = yield from statistics.totals(self.view, self.field)
                self.view.witness(self.field, documents, tokens / documents)
                raise ParityError(
                    f"The frequencies in {self.field!r} do not reproduce the engine's scores. "
                    "Its analyzer may stack tokens, or the index is changing. Use compare."
                )


class _Judge:
    """Measures each distinct list of grades once: most settings repeat one another's."""

    def __init__(self, qrels: Judgements, keys: list[Key], measure: str) -> None:
        self.qrels, self.measure = list(qrels.values()), measure
        self.ids = [id_ for _, id_ in keys]
        self.numbers: dict[str, list[int]] = {}
        for number, id_ in enumerate(self.ids):
            self.numbers.setdefault(id_, []).append(number)
        self.absent = {id_ for grades in self.qrels for id_ in grades} - self.numbers.keys()
        self.runs: dict[tuple[int, bytes], tuple[int, list[int]]] = {}
        self.chosen: list[list[int]] = [[] for _ in qrels]  # by query: a run for each setting

    def add(self, tops: Iterator[tuple[Ints, Floats]]) -> None:
        for query, (best, _) in enumerate(tops):
            grades = np.zeros(len(self.ids), np.int16)
            for id_, grade in self.qrels[query].items():
                grades[self.numbers.get(id_, [])] = grade
            for documents, graded in zip(best, grades[best], strict=True):
                key = query, graded.tobytes()
                if key not in self.runs:
                    self.runs[key] = len(self.runs), documents.tolist()
                self.chosen[query].append(self.runs[key][0])

    def values(self) -> Floats:
        """By setting and query."""
        import ir_measures

        qrels = {str(run): self.qrels[query] for (query, _), (run, _) in self.runs.items()}
        runs = {
            str(run): {
                self.ids[number]: float(len(best) - rank) for rank, number in enumerate(best)
            }
            for run, best in self.runs.values()
            if best
        }
        values = np.zeros(len(self.runs))
        for found in ir_measures.iter_calc([ir_measures.parse_measure(self.measure)], qrels, runs):
            values[int(found.query_id)] = found.value
        return np.take(values, np.array(self.chosen).T)

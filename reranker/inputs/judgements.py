"""Relevance judgements from TREC qrels, tables, JSON or a test collection's folder."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from statistics import median_low
from typing import Any

from reranker.errors import InputError
from reranker.inputs.documents import look_ahead
from reranker.inputs.files import (
    Row,
    StrPath,
    TextFile,
    in_folder,
    name_of,
    only_rows,
    open_text,
    suffix,
)
from reranker.inputs.grades import Grade, Scale, as_grade, whole_numbers
from reranker.inputs.joining import JudgementList, joined
from reranker.inputs.json_rows import is_json
from reranker.inputs.judgement_columns import JUDGEMENT_COLUMNS, JudgementColumns, choose
from reranker.inputs.names import as_id, plain
from reranker.inputs.parquet import parquet_rows
from reranker.inputs.query_sets import entries, ratings
from reranker.inputs.tables import DELIMITERS, Layout, first_lines, split, table_rows, take_header

_BY_WIDTH = {
    3: ["query_id", "doc_id", "relevance"],
    4: ["query_id", "iteration", "doc_id", "relevance"],
}
_MISSING = {"", "none", "null", "nan", "na", "n/a"}
_RANKLIB = re.compile(r"(\S+)\s+qid:(\S+)\s[^#]*#\s*(\S+)(.*)")


def read_judgements(
    path: StrPath,
    *,
    queries: Mapping[str, Any] | None = None,
    grades: Scale | None = None,
    warn: Callable[[str], None] = warnings.warn,
) -> dict[str, dict[str, int]]:
    """Each query's grades by document id: under the ids of `queries`, if those are given.

    `grades` gives numbers for grades that are words. `warn` is told how the file was understood.
    """
    path = in_folder(Path(path), "qrels.*", "qrels/test.*", "qrels/*", "label.*", "*_examples.*")
    name = name_of(path)

    def tell(message: str) -> None:
        warn(f"{name}: {message}")

    first, rows = look_ahead(_rows(path))
    if first:
        tally = _Tally(choose(dict.fromkeys(key for row in first for key in row.cells), name))
        for row in rows:
            tally.add(row)
    if not first or not tally.grades:
        raise InputError(f"{name} holds no judgements")
    judgements = tally.settled(whole_numbers(tally.seen, grades, tell), warn)
    return judgements if queries is None else joined(queries, judgements, tell)


class _Tally:
    """The grades as the file has them, until all are known and can be put on one scale."""

    def __init__(self, columns: JudgementColumns) -> None:
        self.columns = columns
        self.grades: dict[str, dict[str, Any]] = {}
        self.texts: dict[str, str] = {}
        self.seen: dict[Grade, str] = {}  # where each grade first stands
        self._parsed: dict[str, Grade] = {}
        self._repeats: dict[tuple[str, str], list[Grade]] = {}
        self._first_repeat = self._first_unrated = ""
        self._unrated = 0
        # Quepid and the Workbench keep unrated rows, and rate in fractions. Under any other name,
        # an empty cell is a slip and a fraction is likely a run's score.
        self._ratings = plain(columns.grade) == "rating"

    def add(self, row: Row) -> None:
        (where, cells), columns = row, self.columns
        value = cells.get(columns.grade)
        try:
            if str(value).casefold() in _MISSING:
                if not self._ratings:
                    raise ValueError("the grade is missing; fill it in or remove the row")
                self._first_unrated, self._unrated = self._first_unrated or where, self._unrated + 1
                return
            query, document = as_id(cells.get(columns.query)), as_id(cells.get(columns.document))
            if columns.by_text:
                query = " ".join(query.split())
            if (grade := self._parsed.get(str(value))) is None:
                grade = self._parsed[str(value)] = as_grade(value, fractions=self._ratings)
                self.seen.setdefault(grade, where)
        except ValueError as error:
            raise InputError(f"{where}: {error}") from error
        if columns.text and isinstance(text := cells.get(columns.text), str) and text.strip():
            self.texts.setdefault(query, text.strip())
        grades = self.grades.setdefault(query, {})
        if document in grades:
            pair = f"{where}: query {query[:40]!r}, document {document[:40]!r}"
            if grades[document] != grade and not columns.by_assessment:
                here, above = (str(each).removesuffix(".0") for each in (grade, grades[document]))
                raise InputError(f"{pair} is graded {here} here and {above} above; keep one")
            self._repeats.setdefault((query, document), [grades[document]]).append(grade)
            self._first_repeat = self._first_repeat or pair
        grades[document] = grade

    def settled(self, numbers: Mapping[Grade, int], warn: Callable[[str], None]) -> JudgementList:
        judgements = JudgementList()
        judgements.texts = self.texts
        for query in list(self.grades):  # popped, so that two copies are never held
            judgements[query] = {id_: numbers[each] for id_, each in self.grades.pop(query).items()}
        for (query, document), grades in self._repeats.items():
            judgements[query][document] = median_low(numbers[grade] for grade in grades)
        if self._repeats:
            disputed = sum(len(set(grades)) > 1 for grades in self._repeats.values())
            warn(
                f"{self._first_repeat} repeats an earlier line; repeats count once "
                f"({sum(len(grades) - 1 for grades in self._repeats.values()):,} in all)"
                + (f", by the lower median where grades differ ({disputed:,})" if disputed else "")
            )
        if self._unrated:
            warn(
                f"{self._first_unrated} has no rating, so it is unjudged ({self._unrated:,} in all)"
            )
        return judgements


def _rows(path: Path) -> Iterator[Row]:
    if suffix(path) == ".parquet":
        yield from parquet_rows(path, held_in_memory=True)
        return
    with open_text(path, held_in_memory=True) as file:
        if is_json(file):
            for entry in entries(file, _is_keyed, "grades"):
                yield from ratings(entry)
        else:
            yield from _text_rows(file)


def _is_keyed(cells: dict[str, Any]) -> bool:
    """`{"q1": {"a": 3}}`, as ranx and pytrec_eval keep them."""
    return all(isinstance(value, dict) for value in cells.values())


def _text_rows(file: TextFile) -> Iterator[Row]:
    if any(_RANKLIB.match(line) for line in first_lines(file)):
        return _ranklib_rows(file)
    layout = (
        take_header(file, JUDGEMENT_COLUMNS)
        or take_header(file, JUDGEMENT_COLUMNS, " ")
        or _without_header(file.start())
    )
    if layout is None or layout.delimiter == " ":
        return _trec_rows(file, [name for name in layout.columns if name] if layout else None)
    return only_rows(table_rows(file, layout, lone_cells="rating" in map(plain, layout.columns)))


def _ranklib_rows(file: TextFile) -> Iterator[Row]:
    """`3 qid:1 # document query text`, as Quepid exports for learning to rank."""
    for line in file:
        if parts := _RANKLIB.match(line):
            names = ("rating", "query_id", "doc_id", "query")
            yield Row(file.where(), dict(zip(names, parts.groups(), strict=True)))
        elif line.strip() and not line.startswith("#"):
            raise InputError(f"{file.where()}: not `grade qid:query # document`")


def _without_header(line: str) -> Layout | None:
    """None for TREC's form, which mixes spaces and tabs."""
    if re.fullmatch(r"\S+\s+Q?\d[\d.]*\s+\S+\s+\S+", line):
        return None
    for delimiter in DELIMITERS:
        if names := _BY_WIDTH.get(len(split(line, delimiter))):
            return Layout(delimiter, names)
    return None


def _trec_rows(file: TextFile, names: list[str] | None) -> Iterator[Row]:
    for line in file:
        cells = line.split()
        if not cells or cells[0].startswith("#"):
            continue
        names = names or _BY_WIDTH.get(len(cells))
        if names is None or len(cells) != len(names):
            hint = "; this looks like a run, not judgements" if len(cells) == 6 else ""
            expected = " ".join(names or _BY_WIDTH[4])
            raise InputError(f"{file.where()}: {len(cells)} fields, not `{expected}`{hint}")
        yield Row(file.where(), dict(zip(names, cells, strict=True)))

"""Relevance judgements from TREC qrels, BEIR, CSV, TSV or JSON."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from reranker.errors import InputError
from reranker.inputs.documents import look_ahead
from reranker.inputs.files import Row, StrPath, TextFile, in_folder, only_rows, open_text
from reranker.inputs.json_rows import is_json, json_rows
from reranker.inputs.names import Names, as_id, find_column, listed, plain, vocabulary
from reranker.inputs.tables import DELIMITERS, Layout, split, table_rows, take_header

_ROLES: dict[str, Names] = {
    "query_id": ("query_id qid q_id topic_id", "topic", "query"),
    "doc_id": ("corpus_id doc_id document_id docno did pid passage_id", "doc document", "_id id"),
    "relevance": ("relevance rel grade rating judgement judgment label", "score", "relevant"),
}
_KNOWN = vocabulary(*_ROLES.values())
_BY_WIDTH = {3: list(_ROLES), 4: ["query_id", "iteration", "doc_id", "relevance"]}


def read_judgements(
    path: StrPath, *, warn: Callable[[str], None] = warnings.warn
) -> dict[str, dict[str, int]]:
    """Each query id's grades by document id.

    Two grades for one pair are an error. The same grade twice counts once, and `warn` is told.
    """
    path = in_folder(Path(path), "qrels.*", "qrels/test.*", "qrels/*")
    judgements: dict[str, dict[str, int]] = {}
    first_repeat, repeats = "", 0
    with open_text(path, held_in_memory=True) as file:
        for where, query, document, grade in _judgements(file):
            grades = judgements.setdefault(query, {})
            if document in grades:
                pair = f"{where}: query {query[:40]!r}, document {document[:40]!r}"
                if grades[document] != grade:
                    raise InputError(
                        f"{pair} is graded {grade} here and {grades[document]} above; keep one"
                    )
                first_repeat, repeats = first_repeat or pair, repeats + 1
            grades[document] = grade
    if not judgements:
        raise InputError(f"{file.name} holds no judgements")
    if repeats:
        warn(f"{first_repeat} repeats an earlier line; repeats count once ({repeats:,} in all)")
    return judgements


def _judgements(file: TextFile) -> Iterator[tuple[str, str, str, int]]:
    first, rows = look_ahead(_rows(file))
    if not first:
        return
    columns = dict.fromkeys(key for row in first for key in row.cells)
    if "rank" in map(plain, columns) and "score" in map(plain, columns):
        raise InputError(f"{file.name} has ranks and scores, so it is a run; give the judgements")
    query, document, grade = (_column(columns, role, file.name) for role in _ROLES)
    for where, cells in rows:
        try:
            yield (
                where,
                as_id(cells.get(query)),
                as_id(cells.get(document)),
                _grade(cells.get(grade)),
            )
        except ValueError as error:
            raise InputError(f"{where}: {error}") from error


def _column(columns: dict[str, None], role: str, name: str) -> str:
    found = find_column(columns, _ROLES[role], role=f"{name}: the {role}", fix="rename one")
    if found is None:
        raise InputError(f"{name}: none of {listed(columns)} is the {role}; name one `{role}`")
    return found


def _rows(file: TextFile) -> Iterator[Row]:
    if is_json(file):
        return only_rows(json_rows(file))
    layout = (
        take_header(file, _KNOWN) or take_header(file, _KNOWN, " ") or _without_header(file.start())
    )
    if layout is None or layout.delimiter == " ":
        return _trec_rows(file, [name for name in layout.columns if name] if layout else None)
    return only_rows(table_rows(file, layout))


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


def _grade(value: Any) -> int:
    if value is None or value == "":
        raise ValueError("the grade is missing; fill it in or remove the row")
    text = str(int(value) if isinstance(value, bool) else value).strip()
    with suppress(ValueError):
        grade = float(re.sub(r",00?$", "", text))
        if grade.is_integer() and abs(grade) < 2**31:
            return int(grade)
    raise ValueError(f"the grade {text[:40]!r} is not a whole number; use 0, 1, 2 and so on")

"""Queries from plain lines, tables, JSON, TREC topics or a test collection's folder."""

import html
import re
from array import array
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from reranker import limits
from reranker.errors import InputError, LimitError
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
from reranker.inputs.json_rows import check_depth, is_json, parse_json
from reranker.inputs.judgement_columns import JUDGED_QUERY_ID, rates_documents
from reranker.inputs.names import Names, as_id, as_text, find_column, listed, plain, vocabulary
from reranker.inputs.parquet import parquet_rows
from reranker.inputs.query_sets import entries, is_rated, request_of
from reranker.inputs.sgml import without_entities
from reranker.inputs.tables import DELIMITERS, Layout, first_lines, split, table_rows, take_header

Query: TypeAlias = str | dict[str, Any]

QUERY_ID = (
    "query_id qid q_id",
    "_id",
    "id",
    "query_number query_num query_no qno topic_id topic_number topic_no number num no",
    "topic",
)
_QUERY = (
    "query query_text queries",
    "text",
    "search_term search_terms search_query keyword keywords q",
    "title",
    "question",
)
# The keys of a search body that bear on the ranking.
_RANKING_KEYS = set(
    "query rescore knn retriever sort collapse min_score post_filter indices_boost".split()  # noqa: SIM905
)
_SET_BY_US = ("size", "_source", "explain")
_KNOWN = vocabulary(QUERY_ID, _QUERY)
_TABLES = (".csv", ".tsv")
# Enough to tell a bare clause from a row with unknown columns.
_CLAUSES = re.compile(
    r"match\w*|multi_match|terms?|bool|boosting|dis_max|combined_fields|\w*query_string"
    r"|\w+_score|fuzzy|prefix|wildcard|regexp|range|nested|span_\w+|more_like_this"
)


def read_queries(path: StrPath) -> dict[str, Query]:
    """Each query's text or DSL clause by its id, in file order.

    Without ids they count from 1, unless the file rates documents too: then the text is the id.
    """
    path = in_folder(Path(path), "queries.*", "topics.*", "query.*", "*_examples.*")
    if suffix(path) == ".parquet":
        queries = _collect(parquet_rows(path, held_in_memory=True), str(path))
    else:
        with open_text(path, held_in_memory=True) as file:
            queries = _collect(_rows(file, suffix(path)), file.name)
    if not queries:
        raise InputError(f"{name_of(path)} holds no queries")
    return queries


def _collect(rows: Iterator[Row], name: str) -> dict[str, Query]:
    first, rows = look_ahead(rows)
    if not first:
        return {}
    columns = dict.fromkeys(key for row in first for key in row.cells)
    row_per_rating = rates_documents(columns)
    rated = row_per_rating or any(is_rated(row.cells) for row in first)
    id_column, column = _columns(columns, JUDGED_QUERY_ID if row_per_rating else QUERY_ID, name)
    queries: dict[str, Query] = {}
    places = array("L")
    for number, (where, cells) in enumerate(rows, 1):
        query = as_query(cells.get(column), where)
        unnamed = str(number)
        if rated and isinstance(query, str):
            query = unnamed = " ".join(query.split())
        try:
            id_ = as_id(cells.get(id_column)) if id_column else unnamed
        except ValueError as error:
            raise InputError(f"{where}: {error}") from error
        if id_ not in queries:
            queries[id_] = query
            places.append(int(where.rpartition(" ")[2]))
        elif not (rated and queries[id_] == query):
            earlier = f"{where.split()[-2]} {places[list(queries).index(id_)]}"
            raise InputError(f"{where}: the id {id_[:40]!r} is already on {earlier}; change one")
    return queries


def _columns(columns: dict[str, None], id_names: Names, name: str) -> tuple[str | None, str]:
    """The id's, if there is one, and the query's."""
    candidates = columns if len(columns) > 1 else ()
    id_column = find_column(candidates, id_names, role=f"{name}: the id", fix="rename one")
    rest = [column for column in columns if column != id_column]
    if column := find_column(rest, _QUERY, role=f"{name}: the query", fix="rename one"):
        return id_column, column
    if rates_documents(rest) or "ratings" in rest:
        raise InputError(f"{name} holds judgements but no query's text; pass it as --qrels")
    if len(rest) != 1:
        raise InputError(f"{name}: none of {listed(rest)} is the query; name one `query`")
    return id_column, rest[0]


def as_query(value: Any, where: str) -> Query:
    """Checks a text or a clause against the limits."""
    if isinstance(value, Mapping):
        check_depth(value, where)
        check_length(len(str(value)), where)
        return clause_of(value, where)
    try:
        text = as_text(value).strip()
    except ValueError as error:
        raise InputError(f"{where}: a query is text or one DSL clause") from error
    check_length(len(text), where)
    if not text:
        raise InputError(f"{where}: the query is empty; fill it in or remove it")
    if re.match(r'\{\s*"\w+"\s*:', text):
        return as_query(parse_json(text, where), where)
    return text


def clause_of(value: Any, where: str) -> dict[str, Any]:
    """The clause alone, or the search body where the rest of it bears on the ranking."""
    if isinstance(value, Mapping) and not _RANKING_KEYS.isdisjoint(value):
        body = {key: part for key, part in value.items() if key not in _SET_BY_US}
        return clause_of(body["query"], where) if list(body) == ["query"] else body
    stored_template = isinstance(value, Mapping) and value.keys() == {"id", "params"}
    if not (stored_template or (isinstance(value, Mapping) and len(value) == 1)):
        raise InputError(f'{where}: a DSL query is one clause, such as {{"match": {{...}}}}')
    return dict(value)


def check_length(length: int, where: str) -> None:
    if length > limits.MAX_QUERY_CHARACTERS:
        raise LimitError(
            f"{where}: the query is past the limit of {limits.MAX_QUERY_CHARACTERS:,} characters; "
            "shorten it"
        )


def _rows(file: TextFile, kind: str) -> Iterator[Row]:
    if is_json(file):
        return map(_with_clause, entries(file, _is_keyed, "query"))
    if re.match(r"(?i)<(\?xml|top(ics?)?\b)", file.start()):
        return _topics(file)
    layout = _header(file, kind) or _without_header(file, kind)
    if layout is None:
        return _plain_lines(file, kind)
    return only_rows(table_rows(file, layout, lone_cells=rates_documents(layout.columns)))


def _is_keyed(cells: dict[str, Any]) -> bool:
    """`{"q1": "oak table"}`, as against a file of one row or one clause."""
    return _KNOWN.isdisjoint(map(plain, cells)) and not any(map(_is_clause, cells.items()))


def _is_clause(item: tuple[str, Any]) -> bool:
    return bool(_CLAUSES.fullmatch(item[0])) and isinstance(item[1], dict)


def _header(file: TextFile, kind: str) -> Layout | None:
    if kind in _TABLES or any("\t" in line.strip() for line in first_lines(file)):
        return take_header(file, _KNOWN)
    # In a plain list, a comma or the word `title` is part of a query.
    cells = re.split(f"[{DELIMITERS}]", file.start())
    if (len(cells) > 1 and sum(plain(cell) in _KNOWN for cell in cells) > 1) or rates_documents(
        cells
    ):
        return take_header(file, _KNOWN)
    if len(cells) == 1 and plain(cells[0]) in ("query", "queries"):
        next(iter(file))
    return None


def _without_header(file: TextFile, kind: str) -> Layout | None:
    """Lines of an id and a query, as in MS MARCO. None for a plain list."""
    lines = [line for line in first_lines(file) if not line.isspace()]
    for mark in DELIMITERS:
        rows = [list(filter(None, split(line, mark))) for line in lines]
        tabular = kind in _TABLES or mark == "\t"
        with_ids = all(len(row) == 2 and re.fullmatch(r"(?=\S*\d)\S+", row[0]) for row in rows)
        if with_ids and len(rows) > (0 if tabular else 1):
            return Layout(mark, ["id", "query"])
    marks = DELIMITERS if kind == ".csv" else "\t"
    for number, line in enumerate(lines):
        if any(len(list(filter(None, split(line, mark)))) > 1 for mark in marks):
            raise _unclear(file.name if number else file.where(file.line + 1))
    return None


def _plain_lines(file: TextFile, kind: str) -> Iterator[Row]:
    for line in file:
        if "\t" in line.strip():
            raise _unclear(file.where())
        if not line.isspace():
            yield Row(file.where(), {"query": _unquoted(line, kind)})


def _unclear(where: str) -> InputError:
    return InputError(
        f"{where}: cannot tell which column is the query; "
        "start the file with a header that has `query` and, for ids, `id`"
    )


def _unquoted(line: str, kind: str) -> str:
    cells = (
        split(line, ",") if kind == ".csv" and line.startswith('"') and len(line) < 2**16 else []
    )
    return cells[0] if len(cells) == 1 else line


def _with_clause(row: Row) -> Row:
    """Moves DSL, wherever the row has it, to its `query`."""
    if "template_id" in row.cells or isinstance(row.cells.get("request"), dict):
        search = request_of(row)
        return Row(row.where, row.cells | {"query": search})
    query = row.cells.get("query")
    if isinstance(query, dict):  # a search body, perhaps with an id
        if query and all(isinstance(grade, int | float) for grade in query.values()):
            raise InputError(f"{row.where}: this is no query; if it is grades, pass it as --qrels")
        body = {key: value for key, value in row.cells.items() if key in _RANKING_KEYS}
        return Row(row.where, {**row.cells, "query": clause_of(body, row.where)})
    clauses = dict(filter(_is_clause, row.cells.items()))
    if not clauses or "query" in row.cells:
        return row
    rest = {key: value for key, value in row.cells.items() if key not in clauses}
    return Row(row.where, {**rest, "query": clauses})


def _topics(file: TextFile) -> Iterator[Row]:
    """TREC topics, in the classic form that closes no tags or as XML. The title is the query."""
    line = file.line + 1
    before, *parts = re.split(r"(?i)(?=<top(?:ic)?[\s>])", "".join(file))
    line += before.count("\n")
    for topic in parts:
        number = _first(
            topic,
            r"<num>\s*(?:Number\s*:)?([^<]*)",
            r"""^<topic[^<>]*\s(?:number|id)\s*=\s*["']([^"']*)""",
        )
        text = _first(topic, r"<query>([^<]*)", r"<title>\s*(?:Topic\s*:)?([^<]*)")
        yield Row(file.where(line), {"id": number, "query": text})
        line += topic.count("\n")


def _first(topic: str, *patterns: str) -> str:
    topic = re.sub(r"<!\[CDATA\[([^\]]*)\]\]>", lambda data: html.escape(data[1]), topic)
    for pattern in patterns:
        if found := re.search(pattern, topic, re.IGNORECASE):
            return without_entities(found[1])
    return ""

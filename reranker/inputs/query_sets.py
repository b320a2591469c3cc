"""The nested JSON of relevance tools, as one row to a query and one to a rating.

It covers Quepid, the Search Relevance Workbench, `_rank_eval`, RRE and ranx.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from reranker.errors import InputError
from reranker.inputs.exports import unwrapped
from reranker.inputs.files import Row, TextFile, only_rows
from reranker.inputs.json_rows import json_rows, parse_json

_WORKBENCH = ("querySetQueries", "judgmentRatings")
_LISTS = (*_WORKBENCH, "query_doc_pairs", "requests", "queries")
_RATINGS = ("ratings", "relevant_documents", "judgements", "grades")
_SLOT = re.compile(r"\{\{([^{}]*)\}\}")


def entries(
    file: TextFile, is_keyed: Callable[[dict[str, Any]], bool], column: str
) -> Iterator[Row]:
    """A row for each query.

    `is_keyed` tells whether a file's only object maps query ids to values, which go in `column`.
    """
    rows = only_rows(unwrapped(json_rows(file)))
    first = list(islice(rows, 2))
    if key := next((key for row in first for key in _LISTS if _holds_entries(row, key)), None):
        if len(first) > 1:
            raise InputError(f"{file.name} holds several lists of `{key}`; save each on its own")
        return _listed(file.name, key, first[0].cells)
    if len(first) == 1 and is_keyed(first[0].cells):
        return (
            Row(f"{file.name}, entry {number}", {"query_id": id_, column: value})
            for number, (id_, value) in enumerate(first[0].cells.items(), 1)
        )
    return chain(first, rows)


def is_rated(cells: Mapping[str, Any]) -> bool:
    return any(isinstance(cells.get(key), list | dict) for key in _RATINGS)


def ratings(row: Row) -> Iterator[Row]:
    """A row for each of the ratings that are nested in this one."""
    key = next((key for key in _RATINGS if isinstance(row.cells.get(key), list | dict)), None)
    if key is None:
        yield row
        return
    rest = dict(row.cells)
    nested = rest.pop(key)
    for name in ("id", "_id"):  # the query's, where a rating's would be the document's
        if name in rest:
            rest.setdefault("query_id", rest.pop(name))
    if isinstance(nested, dict):
        column = "rating" if key == "ratings" else "relevance"
        nested = [
            {"doc_id": id_, **(grade if isinstance(grade, dict) else {column: grade})}
            for id_, grade in nested.items()
        ]
    for rating in nested:
        if not isinstance(rating, dict):
            raise InputError(f"{row.where}: each of the `{key}` needs a document and a rating")
        if "_id" in rating:
            rating = {"doc_id": rating["_id"], "rating": rating.get("rating")}
        yield Row(row.where, rest | rating)


def request_of(row: Row) -> Any:
    """The search of a `_rank_eval` request: its own, or its template's with the params in it."""
    if "request" in row.cells:
        return row.cells["request"]
    params, source = row.cells.get("params"), row.cells["template"]
    params = params if isinstance(params, dict) else {}
    if source is None:  # it is stored in the cluster, so only the text is here
        if len(params) != 1:
            raise InputError(
                f"{row.where}: the template {row.cells['template_id']!r:.40} is not in the file; "
                "put its source under `templates`"
            )
        return next(iter(params.values()))

    def value(slot: re.Match[str]) -> str:
        if not isinstance(param := params.get(slot[1].strip()), str | int | float):
            raise InputError(
                f"{row.where}: no text or number in `params` fills {slot[0][:40]}; "
                "write the search out as a `request`"
            )
        return json.dumps(param)[1:-1] if isinstance(param, str) else json.dumps(param)

    text = source if isinstance(source, str) else json.dumps(source)
    return parse_json(_SLOT.sub(value, text), row.where)


def _holds_entries(row: Row, key: str) -> bool:
    has_id = key == "queries" and not {"id", "_id", "qid", "query_id"}.isdisjoint(row.cells)
    return isinstance(row.cells.get(key), list | dict) and not has_id


def _listed(name: str, key: str, body: dict[str, Any]) -> Iterator[Row]:
    items = body[key]
    if isinstance(items, dict):
        items = [_keyed(key, *item) for item in items.items()]
    templates = _templates(body)
    for number, item in enumerate(items, 1):
        cells = dict(item) if isinstance(item, dict) else {"query": item}
        if isinstance(slots := cells.get("placeholders"), dict) and "$query" in slots:
            cells["query"] = cells.pop("placeholders")["$query"]
        if key == "querySetQueries":  # known by their text, as those with ratings are
            cells["ratings"] = []
        if "template_id" in cells:
            cells["template"] = templates.get(str(cells["template_id"]))
        yield Row(f"{name}, entry {number}", cells)


def _keyed(key: str, name: str, value: Any) -> dict[str, Any]:
    """Early Workbench versions key a query's ratings, or its frequency, by its text."""
    if key in _WORKBENCH:
        return {"query": name, "ratings": value}
    return {"query_id": name, "query": value}


def _templates(body: dict[str, Any]) -> dict[str, Any]:
    listed = body.get("templates")
    return {
        str(each.get("id")): each["template"].get("source", each["template"].get("inline"))
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict) and isinstance(each.get("template"), dict)
    }

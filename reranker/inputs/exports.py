"""Documents as an engine takes and gives them: `_bulk` files, hits and search replies."""

from itertools import chain
from typing import Any

from reranker.errors import InputError
from reranker.inputs.files import Problem, Row, Rows

_ACTIONS = {"index", "create", "update", "delete"}


def unwrapped(rows: Rows) -> Rows:
    """The documents themselves, each with the `_id` that its wrapping gave it."""
    first = next(rows, None)
    if first is None:
        return
    rows = chain([first], rows)
    for row in _bulk(rows) if _action(first) else rows:
        if isinstance(row, Problem):
            yield row
            continue
        hits = row.cells.get("hits")
        is_reply = isinstance(hits, dict) and isinstance(hits.get("hits"), list)
        for hit in row.cells["hits"]["hits"] if is_reply else [row.cells]:
            if not isinstance(hit, dict):
                yield Problem(row.where, "a hit is not a JSON object")
            elif isinstance(hit.get("_source"), dict) and "_id" in hit:
                yield Row(row.where, {"_id": hit["_id"], **hit["_source"]})
            else:
                yield Row(row.where, hit)


def _bulk(rows: Rows) -> Rows:
    """Joins each action's line with the document on the next."""
    waiting: Row | None = None
    for row in rows:
        action = _action(row)
        if action == "delete":
            raise _not_a_corpus(row.where, "deletes a document")
        if waiting and action:
            yield Problem(waiting.where, "no document follows this action")
        if isinstance(row, Problem):
            yield row
        elif not action:
            yield (
                _document(waiting, row) if waiting else Problem(row.where, "no action precedes it")
            )
        waiting = row if action and isinstance(row, Row) else None
    if waiting:
        yield Problem(waiting.where, "no document follows this action")


def _document(action: Row, row: Row) -> Row:
    [(name, about)] = action.cells.items()
    cells: Any = row.cells
    if name == "update":
        if not (cells.get("doc_as_upsert") and isinstance(cells.get("doc"), dict)):
            raise _not_a_corpus(action.where, "changes part of a document")
        cells = cells["doc"]
    return Row(row.where, {"_id": about["_id"], **cells} if "_id" in about else cells)


def _action(row: Row | Problem) -> str | None:
    if isinstance(row, Row) and len(row.cells) == 1:
        [(name, about)] = row.cells.items()
        if name in _ACTIONS and isinstance(about, dict):
            return name
    return None


def _not_a_corpus(where: str, what: str) -> InputError:
    return InputError(
        f"{where}: this action {what}, so the file is a list of changes; "
        "send it to the engine's `_bulk` instead"
    )

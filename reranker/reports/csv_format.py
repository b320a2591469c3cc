"""The report for a spreadsheet: a row for each query, column and document."""

import csv
import io
from collections.abc import Iterator

from reranker.comparison.analysis.evaluation import MEASURES
from reranker.comparison.evidence import ENGINE
from reranker.comparison.findings import Comparison
from reranker.reports.text import printable

_HEADER = [
    *("query_id", "query", "order", "index", "id", "title"),
    *("rank", "tie_first", "tie_last", "score", "engine_rank", "engine_score"),
    *("move", "cause", "explanation", "grade"),
    *("changed", "overlap", "rbo", "tau", *MEASURES, "window", "error"),
]


def render(comparison: Comparison) -> str:
    output = io.StringIO()
    writer = csv.DictWriter(output, _HEADER, lineterminator="\n")
    writer.writeheader()
    for position in range(len(comparison.queries)):
        for column in comparison.shown:
            writer.writerows(_rows(comparison, position, column))
    writer.writerows(
        {"query_id": _text(failure.id), "query": _text(failure.text), "error": _text(failure.error)}
        for failure in comparison.evidence.failures
    )
    return output.getvalue()


def _rows(comparison: Comparison, position: int, column: str) -> Iterator[dict[str, object]]:
    """The column's top k, then the documents that left it and the named ones."""
    query, evaluation = comparison.evidence.queries[position], comparison.evaluation
    shared: dict[str, object] = {
        "query_id": _text(query.id),
        "query": _text(query.text),
        "order": _text(column),
        "window": query.window,
    }
    moves = {}
    if diff := comparison.queries[position].diffs.get(column):
        moves = {move.document: move for move in diff.moves}
        shared |= {name: getattr(diff.agreement, name) for name in ("overlap", "rbo", "tau")}
        shared["changed"] = int(diff.agreement.changed)
    grades = {}
    if evaluation and query.id in evaluation.grades:
        grades = evaluation.grades[query.id]
        per_query = evaluation.columns[column].per_query
        shared |= {name: values[query.id] for name, values in per_query.items()}
    named = [at for at, document in enumerate(query.documents) if document.named]
    listed = dict.fromkeys([*query.top[column], *moves, *named])
    if not listed:
        yield shared
    for at in listed:
        document = query.documents[at]
        place, engine = document.places[column], document.places[ENGINE]
        row = shared | {
            "index": _text(document.index),
            "id": _text(document.id),
            "title": _text(document.title),
            "rank": place.rank,
            "score": place.score,
            "engine_rank": engine.rank,
            "engine_score": engine.score,
            "grade": grades.get(document.id),
        }
        if place.tie:
            row["tie_first"], row["tie_last"] = place.tie
        if move := moves.get(at):
            row["move"] = move.kind
            row["cause"] = " ".join(cause.code for cause in move.causes)
            row["explanation"] = _text(". ".join(cause.text for cause in move.causes))
        yield row


def _text(text: str) -> str:
    """A cell that a spreadsheet does not take for a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text

"""The HTML report. The summary is plain HTML; scripts draw the queries from the data made here.

In that data a column is its position in `column_labels`, and a document its position in the query.
"""

import base64
import zlib
from typing import Any

import msgspec
from markupsafe import Markup

from reranker.comparison.analysis.agreement import METHOD
from reranker.comparison.analysis.terms import is_saturated, labels, share
from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Document
from reranker.comparison.findings import Comparison
from reranker.comparison.wording import CAUSES
from reranker.reports import tables
from reranker.reports.pages import render_page
from reranker.reports.text import percent, printable, rank_text

_SCRIPTS = ("dom.js", "figures.js", "hits.js", "detail.js", "queries.js")
_HUES = 6
_AGREEMENT = {"rbo": "RBO", "overlap": "Overlap", "tau": "Kendall's tau"}


def render(comparison: Comparison) -> str:
    evidence, evaluation = comparison.evidence, comparison.evaluation
    data = _PageData(comparison)
    overview = msgspec.json.encode(data.overview()).decode()
    return render_page(
        "report.html",
        f"Ranking comparison: {evidence.index}",
        _SCRIPTS,
        comparison=comparison,
        evidence=evidence,
        evaluation=evaluation,
        subtitle=tables.subtitle(evidence),
        series=data.series,
        causes=CAUSES,
        method=METHOD,
        steps=tables.steps_grid(comparison),
        failures=tables.failures_grid(evidence, len(evidence.failures)),
        measures=evaluation and tables.measures_grid(evaluation),
        tests=evaluation and [tables.tests_grid(evaluation, name) for name in evaluation.measures],
        overview=Markup(overview.replace("<", "\\u003c")),  # so that no text can end the element
        details=(_packed(data.detail(position)) for position in range(len(evidence.queries))),
    )


def _packed(value: object) -> Markup:
    return Markup(base64.b64encode(zlib.compress(msgspec.json.encode(value), 1)).decode())


class _PageData:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.evidence = comparison.evidence
        self.labels = tables.column_labels(self.evidence)
        self.numbers = {name: number for number, name in enumerate(self.labels)}
        self.shown = comparison.shown
        self.policies = comparison.policies
        hues = {name: at % _HUES + 1 for at, name in enumerate(self.policies)}
        self.series = {name: hues.get(name, 0) for name in self.labels}

    def overview(self) -> dict[str, Any]:
        measures = {name: {"label": label, "gain": False} for name, label in _AGREEMENT.items()}
        if evaluation := self.comparison.evaluation:
            for name, label in evaluation.measures.items():
                measures[name] = {"label": f"Change in {tables.measure_label(label)}", "gain": True}
        return {
            "columns": [printable(name) for name in self.labels],
            "labels": [printable(label) for label in self.labels.values()],
            "series": list(self.series.values()),
            "shown": [self.numbers[name] for name in self.shown],
            "policies": [self.numbers[name] for name in self.policies],
            "indexWide": self.numbers.get(INDEX_WIDE),
            "measures": measures,
            "curves": [
                {"column": self.numbers[c.column], "field": printable(c.field), "points": c.points}
                for c in self.evidence.curves
                if c.column == ENGINE or c.column in self.policies
            ],
            "worst": self.comparison.worst,
            "queries": [self._row(position) for position in range(len(self.evidence.queries))],
        }

    def _row(self, position: int) -> dict[str, Any]:
        query, diffs = self.evidence.queries[position], self.comparison.queries[position].diffs
        values = {
            measure: {
                self.numbers[n]: getattr(diff.agreement, measure) for n, diff in diffs.items()
            }
            for measure in _AGREEMENT
        }
        evaluation = self.comparison.evaluation
        if evaluation and query.id in evaluation.grades:
            for measure in evaluation.measures:
                scores = {n: c.per_query[measure][query.id] for n, c in evaluation.columns.items()}
                values[measure] = {
                    self.numbers[n]: round(scores[n] - scores[ENGINE], 9) for n in diffs
                }
        term = tables.deciding_term(self.comparison, position)
        return {
            "id": printable(query.id),
            "text": printable(query.text),
            "term": "" if term is None else printable(labels(query)[term]),
            "saturated": term is not None and is_saturated(query.terms[term]),
            "changed": any(diffs[name].agreement.changed for name in self.policies),
            "values": values,
        }

    def detail(self, position: int) -> dict[str, Any]:
        evidence, evaluation = self.evidence, self.comparison.evaluation
        query, findings = evidence.queries[position], self.comparison.queries[position]
        grades = evaluation.grades.get(query.id) if evaluation else None
        return {
            "judged": grades is not None,
            "notes": [{"text": printable(n.text), "warning": n.warning} for n in findings.notes],
            "terms": [
                {
                    "field": printable(term.field),
                    "text": printable(term.text),
                    "label": printable(label),
                    "n": term.n,
                    "share": share(term),
                    "percent": percent(share(term)),
                    "saturated": is_saturated(term),
                    "idf": {self.numbers[name]: term.idf[name] for name in self.shown},
                }
                for term, label in zip(query.terms, labels(query), strict=True)
            ],
            "documents": [self._document(document, grades or {}) for document in query.documents],
            "top": {self.numbers[name]: query.top[name] for name in self.shown},
            "diffs": {
                self.numbers[name]: {"term": diff.term, "moves": self._moves(position, name)}
                for name, diff in findings.diffs.items()
            },
        }

    def _document(self, document: Document, grades: dict[str, int]) -> dict[str, Any]:
        places = [document.places[name] for name in self.labels]
        return {
            "id": printable(document.id),
            "title": printable(document.title),
            "excerpt": printable(document.excerpt),
            "named": document.named,
            "grade": grades.get(document.id),
            "ranks": [rank_text(place, self.evidence.size) for place in places],
            "scores": [place.score for place in places],
            "matches": [
                [
                    match.term,
                    match.freq,
                    *[float(f"{match.contribution[n]:.5g}") for n in self.shown],
                ]
                for match in document.matches
            ],
        }

    def _moves(self, position: int, name: str) -> dict[int, Any]:
        evidence, query = self.evidence, self.evidence.queries[position]
        return {
            move.document: {
                "kind": move.kind,
                "journey": tables.journey(
                    query.documents[move.document], ENGINE, name, evidence.size
                ),
                "reasons": [
                    printable(text) for text in tables.reasons(evidence, query, name, move)
                ],
            }
            for move in self.comparison.queries[position].diffs[name].moves
        }

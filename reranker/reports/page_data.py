"""A comparison as the data that the scripts in `page/` draw, for the report and the live page.

In that data a column is its position in `column_labels`, and a document its position in the query.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from reranker.cluster.plan import Json
from reranker.comparison.analysis.terms import is_saturated, labels, share
from reranker.comparison.evidence import ENGINE, INDEX_WIDE, Document, Mark, QueryEvidence
from reranker.comparison.findings import Cause, Comparison, Move
from reranker.comparison.wording import CHANGES
from reranker.reports import tables
from reranker.reports.hybrid import leg_rank
from reranker.reports.text import percent, printable, rank_range, rank_text, significant

_HUES = 6
_AGREEMENT = {"rbo": "RBO", "overlap": "Overlap", "tau": "Kendall's tau"}


class PageData:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.evidence = comparison.evidence
        self.columns = {column.name: column for column in self.evidence.columns}
        self.labels = tables.column_labels(self.evidence)
        self.numbers = {name: number for number, name in enumerate(self.labels)}
        self.shown = comparison.shown
        self.policies = comparison.policies
        hues = {name: at % _HUES + 1 for at, name in enumerate(self.policies)}
        self.series = {name: hues.get(name, 0) for name in self.labels}

    def legend(self) -> Json:
        """What all queries share: the columns, and their IDF curves."""
        return {
            "columns": [printable(name) for name in self.labels],
            "labels": [printable(label) for label in self.labels.values()],
            "series": list(self.series.values()),
            "shown": [self.numbers[name] for name in self.shown],
            "indexWide": self.numbers.get(INDEX_WIDE),
            "curves": [
                {"column": self.numbers[c.column], "field": printable(c.field), "points": c.points}
                for c in self.evidence.curves
                if c.column == ENGINE or c.column in self.policies
            ],
        }

    def overview(self) -> Json:
        """The table of queries."""
        measures = {name: {"label": label, "gain": False} for name, label in _AGREEMENT.items()}
        if evaluation := self.comparison.evaluation:
            for name, label in evaluation.measures.items():
                measures[name] = {"label": f"Change in {tables.measure_label(label)}", "gain": True}
        summaries = self.comparison.summaries
        most_changed = min(self.policies, key=lambda name: summaries[name].rbo or 0)
        return {
            "legend": self.legend(),
            "measures": measures,
            "policy": self.numbers[most_changed],
            "worst": self.comparison.worst,
            "queries": [self._row(position) for position in range(len(self.evidence.queries))],
        }

    def detail(self, position: int) -> Json:
        """One query in full."""
        evaluation = self.comparison.evaluation
        query, findings = self.evidence.queries[position], self.comparison.queries[position]
        grades = evaluation.grades.get(query.id) if evaluation else None
        return {
            "judged": grades is not None,
            "legs": [printable(leg.name) for leg in query.hybrid.legs] if query.hybrid else None,
            "notes": [{"text": printable(n.text), "warning": n.warning} for n in findings.notes],
            "terms": [
                {
                    "field": printable(term.field),
                    "label": printable(label),
                    "n": term.n,
                    "share": share(term),
                    "percent": percent(share(term)),
                    "saturated": is_saturated(term),
                    "idf": {self.numbers[n]: term.idf[n] for n in self.shown if n in term.idf},
                }
                for term, label in zip(query.terms, labels(query), strict=True)
            ],
            "documents": [self._document(query, each, grades or {}) for each in query.documents],
            "top": {self.numbers[name]: query.top[name] for name in self.shown},
            "diffs": {
                self.numbers[name]: {
                    "base": self.numbers[self._base(name)],
                    "term": diff.term,
                    "agreement": {each: getattr(diff.agreement, each) for each in _AGREEMENT},
                    "relevance": self._relevance(query, name),
                    "moves": dict(self._tie_breaks(query, name, grades or {}))
                    | {move.document: self._move(query, name, move) for move in diff.moves},
                }
                for name, diff in findings.diffs.items()
            },
        }

    def _base(self, name: str) -> str:
        """The column that this one is judged against."""
        return self.comparison.against(name)

    def _row(self, position: int) -> Json:
        query, diffs = self.evidence.queries[position], self.comparison.queries[position].diffs
        values: dict[str, dict[int, float]] = {measure: {} for measure in _AGREEMENT}
        names, terms = labels(query), {}
        for name, diff in diffs.items():
            number = self.numbers[name]
            for measure in _AGREEMENT:
                values[measure][number] = getattr(diff.agreement, measure)
            for measure, (_, before, after) in self._relevance(query, name).items():
                values.setdefault(measure, {})[number] = round(after - before, 9)
            if diff.term is not None:
                terms[number] = printable(names[diff.term]), is_saturated(query.terms[diff.term])
        return {
            "id": printable(query.id),
            "text": printable(query.text),
            "terms": terms,
            "changed": [self.numbers[n] for n, diff in diffs.items() if diff.agreement.changed],
            "values": values,
        }

    def _relevance(self, query: QueryEvidence, name: str) -> dict[str, tuple[str, float, float]]:
        """Each measure's label, and its values before and after."""
        evaluation = self.comparison.evaluation
        if not evaluation or query.id not in evaluation.grades:
            return {}
        before, after = (evaluation.columns[each].per_query for each in (self._base(name), name))
        return {
            key: (tables.measure_label(label), before[key][query.id], after[key][query.id])
            for key, label in evaluation.measures.items()
        }

    def _document(self, query: QueryEvidence, document: Document, grades: dict[str, int]) -> Json:
        places = [document.places[name] for name in self.labels]
        return {
            "id": printable(document.id),
            "title": _stretches(query, document, document.title, document.title_marks),
            "excerpt": _stretches(query, document, document.excerpt, document.excerpt_marks),
            "untitled": document.excerpt.startswith(document.title),
            "named": document.named,
            "grade": grades.get(document.id),
            "ranks": [rank_text(place, self.evidence.size) for place in places],
            "scores": [place.score for place in places],
            "legs": {self.numbers[n]: [*map(leg_rank, legs)] for n, legs in document.legs.items()},
            "matches": [
                [
                    match.term,
                    match.freq,
                    *[_rounded(match.contribution.get(name)) for name in self.shown],
                ]
                for match in document.matches
            ],
        }

    def _move(self, query: QueryEvidence, name: str, move: Move) -> Json:
        document, size = query.documents[move.document], self.evidence.size
        whole = tables.journey(document, self._base(name), name, size)

        def step(cause: Cause) -> str | None:
            """Names the part of the move that a cause explains, unless that is all of it."""
            column = self.columns[cause.column]
            part = tables.journey(document, column.previous or ENGINE, column.name, size)
            return None if part == whole else f"Through {CHANGES[column.change]}, {part}"

        in_turn = sorted(move.causes, key=lambda cause: self.numbers[cause.column])
        reasons = [{"step": step(cause), "text": printable(cause.text)} for cause in in_turn]
        return {"kind": move.kind, "journey": whole, "reasons": reasons}

    def _tie_breaks(
        self, query: QueryEvidence, name: str, grades: Mapping[str, int]
    ) -> Iterator[tuple[int, Json]]:
        """Relevant documents that shift within a tie. That is no move, but measures count it."""
        sides = self._base(name), name
        for position, document in enumerate(query.documents):
            if grades.get(document.id, 0) <= 0:
                continue
            before, after = (
                query.top[side].index(position) + 1 if position in query.top[side] else None
                for side in sides
            )
            ties = [
                f"under `{printable(side)}`, ranks {rank_range(*place.tie)} tie at "
                f"{significant(place.score or 0)}"
                for side in sides
                if (place := document.places[side]).tie
            ]
            if ties and before != after:
                text = "it is relevant, and only the order within a tie places it"
                reason = {"step": None, "text": "; ".join([text, *ties])}
                listed = (str(rank or f">{self.evidence.size:,}") for rank in (before, after))
                kind = "won" if after and (not before or after < before) else "lost"
                yield position, {"kind": kind, "journey": " → ".join(listed), "reasons": [reason]}


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.5g}")


def _stretches(
    query: QueryEvidence, document: Document, text: str, marks: list[Mark] | None
) -> list[Any]:
    """The text in pieces: each a string, or a marked string and whether its term is saturated."""
    if marks is None:
        marks = list(_spelled_out(query, document, text))
    saturated: list[bool | None] = [None] * len(text)
    # Marks can overlap, as bigrams do. The rarer term then shows.
    for mark in sorted(marks, key=lambda mark: not is_saturated(query.terms[mark.term])):
        for at in range(mark.start, min(mark.end, len(text))):
            saturated[at] = is_saturated(query.terms[mark.term])
    pieces: list[Any] = []
    start = 0
    for kind, run in groupby(saturated):
        piece = printable(text[start : (start := start + len(list(run)))])
        pieces.append(piece if kind is None else [piece, kind])
    return pieces


def _spelled_out(query: QueryEvidence, document: Document, text: str) -> Iterator[Mark]:
    """For a report without the engine's marks: where the text spells a term that it matched."""
    spaced = "[0-9A-Za-z\u00c0-\u052f]"  # the scripts that put spaces between words
    for match in document.matches:
        token = re.escape(query.terms[match.term].text)
        edge = f"(?:(?<!{spaced})|(?!{spaced}))"
        for found in re.finditer(f"{edge}(?=({token}){edge})", text, re.IGNORECASE):
            yield Mark(*found.span(1), match.term)

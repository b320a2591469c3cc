"""The tables of a report on hybrid queries."""

from reranker.comparison.evidence import Place, QueryEvidence
from reranker.comparison.findings import Comparison
from reranker.comparison.wording import rank_text, significant
from reranker.reports.tables import Grid

_OUTSIDE = "\N{EN DASH}"  # not among the hits that the leg hands to the fusion


def survival_grid(comparison: Comparison) -> Grid:
    rows = [
        [
            name,
            f"{found.lexical_changed:,}",
            f"{found.still_changed:,}",
            f"{found.lexical_replaced:,}",
            f"{found.fused_replaced:,}",
            f"{found.fused_replaced / found.lexical_replaced:.0%}"
            if found.lexical_replaced
            else "n/a",
        ]
        for name, summary in comparison.summaries.items()
        if (found := summary.survival)
    ]
    figures = ["queries changed", "still, fused", "new hits", "new, fused", "survives"]
    title = f"What survives fusion of the change in the lexical top {comparison.evidence.size:,}"
    return Grid(title, ["order", *figures], rows)


def legs_grids(comparison: Comparison, query: QueryEvidence, ranks: int) -> list[Grid]:
    """Each listed or named document's rank in each leg. A lexical leg has one in each column."""
    if not query.hybrid:
        return []
    columns = [c for c in comparison.shown if any(c in d.legs for d in query.documents)]
    listed = dict.fromkeys(at for column in columns for at in query.top[column][:ranks])
    listed |= {at: None for at, document in enumerate(query.documents) if document.named}
    shown = [
        (f"{leg.name}: {column}" if leg.lexical else leg.name, column, number)
        for number, leg in enumerate(query.hybrid.legs)
        for column in (columns if leg.lexical else columns[:1])
    ]
    rows = [
        [document.id, *(leg_rank(document.legs[column][number]) for _, column, number in shown)]
        for document in map(query.documents.__getitem__, listed)
        if document.legs
    ]
    return [Grid("Rank in each leg", ["document", *(label for label, _, _ in shown)], rows)]


def leg_rank(place: Place) -> str:
    return rank_text(place, 0) if place.rank else _OUTSIDE


def leg_score(place: Place) -> str:
    return _OUTSIDE if place.score is None else significant(place.score, 5)

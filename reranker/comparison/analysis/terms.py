"""Facts about a query's terms."""

from reranker.comparison.evidence import QueryEvidence, Term


def share(term: Term) -> float:
    """The share of the field's documents that hold the term."""
    return term.n / term.N if term.N else 0.0


def is_saturated(term: Term) -> bool:
    return share(term) >= 0.5


def labels(query: QueryEvidence) -> list[str]:
    """Each term's text, with its field when the query has several."""
    if len({term.field for term in query.terms}) > 1:
        return [f"{term.field}:{term.text}" for term in query.terms]
    return [term.text for term in query.terms]

"""Facts about a query's terms."""

from reranker.comparison.evidence import QueryEvidence, Term


def share(term: Term) -> float:
    """The share of the field's documents that hold the term."""
    return term.n / term.N if term.N else 0.0


def is_saturated(term: Term) -> bool:
    return share(term) >= 0.5


def idf_in(query: QueryEvidence, term: Term, column: str) -> float:
    """The term's IDF in a column, whose index may count it apart. 0 where it is not searched."""
    twins = (other for other in query.terms if (other.field, other.text) == (term.field, term.text))
    return next((twin.idf[column] for twin in twins if column in twin.idf), 0.0)


def labels(query: QueryEvidence) -> list[str]:
    """Each term's text, with its field when the query has several."""
    if len({term.field for term in query.terms}) > 1:
        return [f"{term.field}:{term.text}" for term in query.terms]
    return [term.text for term in query.terms]

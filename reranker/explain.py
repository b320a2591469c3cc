"""One document's score, term by term, under the engine and each policy."""

import numpy as np
from msgspec import Struct

from reranker.comparison.evidence import ENGINE, Evidence, Place
from reranker.errors import InputError
from reranker.scoring import idf


class TermScore(Struct, frozen=True):
    field: str
    term: str
    freq: float
    length: float  # as stored
    exact_length: int | None  # when a policy uses it
    n: int
    N: int
    shard_counts: tuple[int, int] | None  # the n and N that the engine used, on several shards
    idf: dict[str, float]  # by policy, after the engine
    contribution: dict[str, float]


class Explanation(Struct, frozen=True):
    index: str
    id: str
    title: str
    terms: list[TermScore]
    lacks: list[str]  # the query's other terms
    places: dict[str, Place]  # its score and exact rank, by policy
    legs: dict[str, dict[str, Place]] = {}  # of a hybrid query: the same in each, by its name


def explanation(evidence: Evidence, id_: str) -> Explanation:
    """From a comparison of one query that names the document."""
    query = evidence.queries[0]
    named = [document for document in query.documents if document.named]
    if len(named) != 1:
        where = ", ".join(document.index for document in named)
        problem = f"is in several indices ({where}). Name one" if named else "is not in the index"
        raise InputError(f"The document {id_!r} {problem}.")
    document = named[0]
    shown = [column.name for column in evidence.columns if column.kind != "step"]
    terms = [
        TermScore(
            term.field,
            term.text,
            match.freq,
            match.length,
            match.exact_length,
            term.n,
            term.N,
            match.shard_counts,
            {name: term.idf[name] for name in shown} | _on_shard(match.shard_counts),
            {name: match.contribution[name] for name in shown},
        )
        for match in document.matches
        for term in [query.terms[match.term]]
    ]
    held = {query.terms[match.term].text for match in document.matches}
    lacks = list(dict.fromkeys(term.text for term in query.terms if term.text not in held))
    places = {name: document.places[name] for name in shown}
    legs = {
        leg.name: {name: document.legs[name][number] for name in shown}
        for number, leg in enumerate(query.hybrid.legs if query.hybrid else ())
    }
    return Explanation(document.index, document.id, document.title, terms, lacks, places, legs)


def _on_shard(counts: tuple[int, int] | None) -> dict[str, float]:
    return {ENGINE: float(idf.lucene(*np.array(counts, dtype=float)))} if counts else {}

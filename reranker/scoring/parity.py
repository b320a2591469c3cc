"""Proves that we reproduce the engine's scores before we change them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reranker.cluster.plan import Json
from reranker.errors import InputError, ParityError
from reranker.scoring.explanation import name_of, shortened
from reranker.scoring.forest import Forest
from reranker.scoring.idf import Floats

TOLERANCE = 4e-6  # relative; float32 keeps 6e-8, and an explanation rounds at every level


def reported_scores(hits: Sequence[Json]) -> Floats:
    scores = [hit.get("_score") for hit in hits]
    if None in scores:
        raise InputError(
            "The hits have no _score, since the search sorts by a field. "
            "Drop the sort, or set track_scores=True."
        )
    return np.array(scores, dtype=float)


def check(forest: Forest, hits: Sequence[Json], scores: Floats) -> None:
    """Recomputes every term, node and hit. The error names the narrowest one that differs."""
    terms, nodes = forest.terms, forest.nodes
    term_scores = terms.engine_scores()
    values = forest.evaluate(term_scores)

    def fail(place: int, clause: str, ours: float, theirs: float, advice: str = "") -> ParityError:
        while nodes is not None and place >= forest.hits:
            place = int(nodes.parent[place - forest.hits])
        return ParityError(
            f"Cannot reproduce the score of {name_of(hits[place])}: {shortened(clause)} "
            f"comes to {ours:.8g}, but the engine says {theirs:.8g}.{advice}"
        )

    for row in differing(term_scores, terms.value):
        if row not in terms.members:
            where = int(terms.parent[row])
            raise fail(where, terms.descriptions[row], term_scores[row], terms.value[row])
    if nodes is not None:
        for i in reversed(differing(values[forest.hits :], nodes.value)):
            place = forest.hits + i
            raise fail(place, nodes.descriptions[i], values[place], nodes.value[i])
    for place in differing(values[: forest.hits], scores):
        clause = hits[place]["_explanation"]["description"]
        advice = " If a pipeline or plugin changes scores after the query, search without it."
        raise fail(place, clause, values[place], scores[place], advice)


def differing(ours: NDArray[Any], theirs: Floats) -> list[int]:
    same = np.abs(ours - theirs) <= TOLERANCE * np.abs(theirs)
    return [] if np.count_nonzero(same) == len(same) else np.flatnonzero(~same).tolist()

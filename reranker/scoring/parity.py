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
_SUBNORMAL = 1.2e-38  # below this, float32 runs out of digits
_TF_ROUNDING = 2.5e-7  # Lucene takes the TF as 1 - 1 / (1 + c), so its error is absolute
_PARTS = ("", "the formula of ", "the idf of ", "the tf of ")
_PART_SLACKS = np.array([[_SUBNORMAL], [_SUBNORMAL], [0], [_TF_ROUNDING]])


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
    parts = terms.engine_parts()
    term_scores, idfs, _ = parts
    values = forest.evaluate(term_scores)
    slack = np.full(len(values), _SUBNORMAL)
    if terms.members:  # the engine rounds a phrase once, and we round each term's part of it
        slack += abs(forest.evaluate(term_scores + _TF_ROUNDING * terms.boost * idfs) - values)

    def fail(place: int, clause: str, ours: float, theirs: float, advice: str = "") -> ParityError:
        while nodes is not None and place >= forest.hits:
            place = int(nodes.parent[place - forest.hits])
        return ParityError(
            f"Cannot reproduce the score of {name_of(hits[place])}: {shortened(clause)} "
            f"comes to {ours:.8g}, but the engine says {theirs:.8g}.{advice}"
        )

    ours = parts[[0, 0, 1, 2]]
    for at in differing(ours, terms.claims, _PART_SLACKS):
        part, row = divmod(at, len(terms))
        if part > 1 or row not in terms.members:
            clause = f"{_PARTS[part]}{terms.descriptions[row]}"
            raise fail(int(terms.parent[row]), clause, ours[part, row], terms.claims[part, row])
    if nodes is not None:
        for i in reversed(differing(values[forest.hits :], nodes.value, slack[forest.hits :])):
            place = forest.hits + i
            raise fail(place, nodes.descriptions[i], values[place], nodes.value[i])
    pipeline = " If a pipeline or plugin changes scores after the query, search without it."
    for theirs, advice in (forest.roots, ""), (scores, pipeline):
        for place in differing(values[: forest.hits], theirs, slack[: forest.hits]):
            clause = hits[place]["_explanation"]["description"]
            raise fail(place, clause, values[place], theirs[place], advice)


def differing(ours: NDArray[Any], theirs: Floats, slack: Floats | float = _SUBNORMAL) -> list[int]:
    """The flat positions at which the two differ by more than float32 rounding."""
    same = np.abs(ours - theirs) <= TOLERANCE * np.abs(theirs) + slack
    return [] if same.all() else np.flatnonzero(~same).tolist()

"""An outside system's results: a TREC run, or each query's documents in a mapping."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

from reranker.errors import InputError
from reranker.inputs.files import TextFile

Ranks: TypeAlias = dict[str, dict[str, int]]  # by query and document, best first


def read_trec(file: TextFile) -> dict[str, Ranks]:
    """The runs in a file, by tag. Scores give the order, as for evaluators; ranks settle ties."""
    runs: dict[str, dict[str, dict[str, tuple[float, float]]]] = {}
    for line in file:
        if not line.strip():
            continue
        try:
            query, _, document, rank, score, tag = line.split()
            key = -float(score), float(rank)
            if math.isnan(key[0]):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{file.where()}: a TREC run has lines of `query Q0 document rank score tag`"
            ) from None
        keys = runs.setdefault(tag, {}).setdefault(query, {})
        if document in keys:
            raise InputError(f"{file.where()}: {document[:40]!r} is listed twice; keep one")
        keys[document] = key
    if not runs:
        raise InputError(f"{file.name} lists no results")
    return {
        tag: {query: _ranked(sorted(keys, key=keys.__getitem__)) for query, keys in run.items()}
        for tag, run in runs.items()
    }


def as_ranks(run: Any, where: str) -> Ranks:
    """From each query's ids, best first, or from their scores, as ranx and ir_measures have it."""

    def ordered(hits: Any) -> Sequence[Any]:
        if isinstance(hits, Mapping) and all(isinstance(score, Real) for score in hits.values()):
            return sorted(hits, key=lambda id_: -hits[id_])
        if isinstance(hits, list | tuple) and all(isinstance(id_, str | int) for id_ in hits):
            return hits
        raise InputError(
            f"{where}: a run maps each query's id to a list of ids, or to their scores"
        )

    queries = run if isinstance(run, Mapping) and run else {"": None}
    return {str(query): _ranked(ordered(hits)) for query, hits in queries.items()}


def _ranked(ids: Sequence[Any]) -> dict[str, int]:
    return {id_: rank for rank, id_ in enumerate(dict.fromkeys(map(str, ids)), 1)}

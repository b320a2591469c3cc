"""The IDF formulas, as functions of n (documents with the term) and N (with the field)."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reranker.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
IdfFunction: TypeAlias = Callable[[int, int], float]


def lucene(n: Floats, N: Floats) -> Floats:
    return np.log(1 + (N - n + 0.5) / (n + 0.5))


def raw(n: Floats, N: Floats) -> Floats:
    """The textbook's: negative for a term in over half the documents."""
    return np.log((N - n + 0.5) / (n + 0.5))


def floor(n: Floats, N: Floats, least: float = 0.0) -> Floats:
    return np.maximum(raw(n, N), least)


def epsilon(n: Floats, N: Floats, substitute: Floats | float) -> Floats:
    """rank_bm25's. The substitute is a share of the vocabulary's mean raw IDF."""
    return np.where(2 * n > N, substitute, raw(n, N))


def classic(n: Floats, N: Floats) -> Floats:
    return 1 + np.log(N / (n + 1))


def atire(n: Floats, N: Floats) -> Floats:
    return np.log(N / n)


def custom(function: IdfFunction, n: Floats, N: Floats) -> Floats:
    """A user's function, called with plain integers and once for each distinct pair."""
    pairs = list(zip(n.astype(int).tolist(), N.astype(int).tolist(), strict=True))
    values = {pair: _checked(function, *pair) for pair in set(pairs)}
    return np.array([values[pair] for pair in pairs], dtype=float)


def _checked(function: IdfFunction, n: int, N: int) -> float:
    where = f"The policy {getattr(function, '__name__', function)} at n = {n}, N = {N}"
    try:
        value = float(function(n, N))
    except Exception as error:
        raise InputError(f"{where} raised {error!r}.") from error
    if not np.isfinite(value):
        raise InputError(f"{where} gave {value}; an IDF must be finite.")
    return value

"""BM25's term score, and the length that Lucene stores."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = TypeVar("Array", bound=NDArray[Any])

EXACT_BELOW = 40  # shorter lengths survive Lucene's one byte


def term_score(weight: Array, freq: Any, length: Any, average: Any, k1: Any, b: Any) -> Array:
    """weight * freq / (freq + k1 * (1 - b + b * length / average))

    The steps are Lucene's, so float32 arrays give the engine's score to the bit.
    """
    with np.errstate(divide="ignore"):
        inverse_norm = 1 / (k1 * ((1 - b) + b * length / average))
    score: Array = weight - weight / (1 + freq * inverse_norm)
    return score


def stored_length(length: int) -> int:
    """Past 24, a length keeps its top four bits."""
    spare = max(length - 24, 0)
    return length - spare % (1 << max(spare.bit_length() - 4, 0))

"""Recovers a term's TF from its score, which also checks the statistics that it was scored with.

A TF is `f / (f + norm)`, with a whole frequency f and one of Lucene's 256 lengths. Those values
lie far apart in float32, so a score divided by the wrong IDF, or made with another mean length,
fits none of them.
"""

from array import array
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct

from reranker.scoring import tf
from reranker.scoring.bm25 import stored_length

TOLERANCE = 4e-7  # the engine's float32 steps, and the rounding of our boost

# Only likely frequencies, since fewer values make a chance fit rarer. A field without norms has
# the length 1 and any frequency.
_LENGTHS = sorted({stored_length(int(1.04**power)) for power in range(300)} | {*range(1, 41)})
_FREQ, _LENGTH = np.array(
    [
        (freq, length)
        for length in _LENGTHS
        for freq in range(1, 16 if length == 1 else min(length, 5 + length // 4, 128) + 1)
    ],
    dtype=np.float64,
).T


class Tfs(Struct, frozen=True):
    values: Sequence[float]  # in order
    between: Sequence[float]  # halfway from each to the next, so that bisecting finds the nearest


@lru_cache(maxsize=32)
def possible_tfs(k1: float, b: float, average: float) -> Tfs:
    values = np.unique(tf.bm25.of(_FREQ, _LENGTH, average, k1, b))
    return Tfs(array("d", values), array("d", (values[1:] + values[:-1]) / 2))

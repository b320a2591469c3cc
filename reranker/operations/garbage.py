"""Keeps Python's cycle collector from scanning a batch's replies over and over."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 200_000


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Replies are many small objects with no cycles.

    At the default threshold they set off full collections, each of which costs as much as the
    program's whole heap. A threshold that is already as high, or off, is left alone.
    """
    young, *older = gc.get_threshold()
    if raised := 0 < young < OBJECTS_BETWEEN_COLLECTIONS:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS, *older)
    try:
        yield
    finally:
        if raised:
            gc.set_threshold(young, *older)

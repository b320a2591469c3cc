"""Keeps Python's cycle collector from scanning a batch's replies over and over."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS = 200_000  # between collections


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Replies are many small objects with no cycles.

    At the default threshold they set off full collections, each of which costs as much as the
    program's whole heap. A threshold that is already as high, or off, is left alone.
    """
    young, *older = gc.get_threshold()
    if raised := 0 < young < _OBJECTS:
        gc.set_threshold(_OBJECTS, *older)
    try:
        yield
    finally:
        if raised:
            gc.set_threshold(young, *older)

"""Keeps the garbage collector from scanning, over and over, objects that are there to stay."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 200_000


@contextmanager
def collected_rarely() -> Iterator[None]:
    """For importing large libraries. By default a collection follows every 700 new objects."""
    before = gc.get_threshold()
    gc.set_threshold(_NEW_OBJECTS)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _NEW_OBJECTS:  # What was imported may have set its own.
            gc.set_threshold(*before)

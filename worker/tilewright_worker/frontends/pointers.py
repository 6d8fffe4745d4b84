"""Tells whoever builds a kernel that its arrays will reach compiled code as bare pointers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_seen: ContextVar[Event] = ContextVar("seen")


def note() -> None:
    if seen := _seen.get(None):
        seen.set()


@contextmanager
def watching() -> Iterator[Event]:
    """Gives a flag that is set once this thread compiles or loads such code."""
    token = _seen.set(seen := Event())
    try:
        yield seen
    finally:
        _seen.reset(token)

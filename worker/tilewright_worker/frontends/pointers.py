"""Tells whoever builds a kernel that its arrays will reach compiled code as bare pointers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_languages: ContextVar[set[str]] = ContextVar("languages")


def note(language: str) -> None:
    _languages.get(set()).add(language)


@contextmanager
def watching() -> Iterator[set[str]]:
    """Gives the languages that this thread has compiled or loaded meanwhile."""
    token = _languages.set(set())
    try:
        yield _languages.get()
    finally:
        _languages.reset(token)

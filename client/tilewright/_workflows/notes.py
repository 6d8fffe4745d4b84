"""Keeps the notes of work that fails, since they often say why."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilewright_core.errors import TilewrightError


@contextmanager
def told_on_error(notes: Sequence[str]) -> Iterator[None]:
    """Adds to an error's message the notes that the list holds by then, one a line."""
    try:
        yield
    except TilewrightError as error:
        error.args = ("\n".join(dict.fromkeys([str(error), *notes])),)
        raise

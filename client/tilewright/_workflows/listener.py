"""How a long workflow says what it is doing, while it does it."""

from collections.abc import Callable
from dataclasses import dataclass


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Listener:
    progress: Callable[[float, str], None] = _ignore
    """Takes the share that is done, and what is going on."""
    note: Callable[[str], None] = _ignore
    warning: Callable[[str], None] = _ignore

"""How a long workflow says what it is doing, while it does it."""

from collections.abc import Callable
from dataclasses import dataclass

from tilewright_core.progress import OnProgress, ignore


@dataclass(frozen=True)
class Listener:
    progress: OnProgress = ignore
    note: Callable[[str], None] = ignore
    warning: Callable[[str], None] = ignore

"""What code gets that times something on a GPU that is not here."""

from collections.abc import Callable
from typing import NoReturn

from tilewright_core.errors import InputError

Stopwatch = Callable[[], float]
"""Gives the milliseconds that something took."""


def refusing() -> NoReturn:
    raise InputError(
        "The kernel's code times something on the GPU, but it also runs where there is none, to "
        "compile. Leave timing to Tilewright, or move it under `if __name__ == '__main__':`."
    )

"""What code gets that times something on a GPU that is not here."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

from tilewright_core.errors import InputError

Stopwatch = Callable[[], float]
"""Gives the milliseconds that something took."""


def refusing() -> NoReturn:
    raise InputError(
        "The kernel's code times something on the GPU, but it also runs where there is none, to "
        "compile. Leave timing to Tilewright, or move it under `if __name__ == '__main__':`."
    )


class NoTime(float):
    """A NaN that a captured program may scale and print, but may decide nothing by."""

    def __new__(cls, *args: Any) -> "NoTime":
        return super().__new__(cls, math.nan)

    def _same(self, *others: Any) -> Any:
        return self if all(isinstance(other, int | float) for other in others) else NotImplemented

    def _refuse(self, *others: Any) -> NoReturn:
        raise InputError(
            "The program compares or counts with a time from the GPU, and under `capture --target` "
            "there is none. Skip that step, or capture on a GPU."
        )

    def __round__(self, digits: Any = None) -> Any:
        return self._refuse() if digits is None else self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _same
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _same
    __pow__ = __neg__ = __abs__ = _same
    __lt__ = __le__ = __gt__ = __ge__ = __int__ = __ceil__ = __floor__ = __trunc__ = _refuse

"""Memory that has addresses and takes no room, for arrays whose values nobody needs."""

import mmap
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError

_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0
"""Without it, Linux refuses one mapping that is larger than the host's memory."""
_FLOATS, _INTEGER_BYTES = 2**20, 2**24
_least = 0.0
_regions: dict[int, int] = {}


class UnknownValues(InputError):
    def __init__(self, reader: str) -> None:
        super().__init__(
            f"{reader} needs values that come from a large array, and where there is no GPU an "
            f"array of over {_FLOATS:,} floats or {_INTEGER_BYTES >> 20} MiB of integers has "
            "none. Work the figure out in inputs() or from the shape, and pass it as an argument."
        )


def is_large(elements: int, integer_bytes: int = 0) -> bool:
    """Integers, whose size is given, index memory and size grids, so more of them are kept."""
    return elements > max(_least, _INTEGER_BYTES // integer_bytes if integer_bytes else _FLOATS)


@contextmanager
def keeping(elements: float) -> Iterator[None]:
    """Meanwhile, no array of this many elements counts as large."""
    global _least
    before, _least = _least, elements
    try:
        yield
    finally:
        _least = before


def allocate(size: int) -> NDArray[np.uint8]:
    """Zeros at the start of a page, which the system provides only if they are written to."""
    region = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    memory = np.frombuffer(region, np.uint8, size)
    start = memory.ctypes.data
    _regions[start] = start + size
    weakref.finalize(region, _regions.pop, start, None)
    return memory


def contains(address: int) -> bool:
    return address in _regions or any(a <= address < b for a, b in _regions.copy().items())

"""Which batch sizes a table would capture though it was not tuned near them.

Both loaders take the nearest key however far it is, and a table cannot say "use the default".
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

REACH = 2
"""A key may serve sizes this many times smaller or larger: the widest step of the usual grid."""
LARGEST = 4096
"""The end of the usual grid. The loaders' own tables leave all larger batches to their last key."""


@dataclass(frozen=True)
class Gap:
    first: int
    last: int
    key: int
    """The size whose config those from `first` to `last` would get."""
    to_tune: tuple[int, ...]
    """Sizes that would close it."""

    def __str__(self) -> str:
        sizes = f"{self.first} to {self.last}" if self.first < self.last else self.first
        return f"{sizes} tokens would get the config for {self.key}"


def gaps(sizes: Iterable[int]) -> list[Gap]:
    keys = sorted(sizes)
    powers = [2**i for i in range(LARGEST.bit_length())]
    # A tie goes to the key that comes first in the file, which is the smaller.
    ends = [0, *((low + high) // 2 for low, high in pairwise(keys)), LARGEST]
    found = []
    for i, key in enumerate(keys):
        before, after = keys[i - 1] if i else 0, keys[i + 1] if keys[i + 1 :] else LARGEST + 1
        below = ends[i] + 1, (key - 1) // REACH, before, key
        above = key * REACH + 1, ends[i + 1], key, after
        for first, last, low, high in (below, above):
            if first <= (last := min(last, LARGEST)):
                found.append(Gap(first, last, key, tuple(p for p in powers if low < p < high)))
    return found

"""Each node's output as an array in a TPU's memory, read back from TpuGraphs' node features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

RANK = 6
LANES, SUBLANES = 128, 8
"""The most minor dimension is padded to the first, and the next to the second."""

_ELEMENT, _DIMENSIONS, _LAYOUT = slice(2, 21), slice(21, 27), slice(134, 140)
_ELEMENT_BYTES = np.array([0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 2, 8, 16, 0, 0, 0])

Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Tensors:
    sizes: Floats
    """(nodes, 6), with 1 past the rank."""
    ranks: Ints
    layouts: Ints
    """(nodes, 6), minor to major, with -1 past the rank."""
    element_bytes: Floats

    @classmethod
    def of(cls, features: NDArray[np.float32]) -> "Tensors":
        sizes = features[:, _DIMENSIONS].astype(np.float64)
        ranks = (sizes > 0).sum(1)
        places = np.arange(RANK)
        inside = places < ranks[:, None]
        given = np.where(inside, features[:, _LAYOUT].clip(-1, RANK), RANK).astype(np.int64)
        whole = ((np.sort(given, 1) == places) | ~inside).all(1)
        row_major = ranks[:, None] - 1 - places
        layouts = np.where(inside, np.where(whole[:, None], given, row_major), -1)
        element_bytes = (features[:, _ELEMENT] > 0) @ _ELEMENT_BYTES
        return cls(sizes.clip(1, 2.0**40), ranks, layouts, element_bytes.clip(1).astype(np.float64))

    @property
    def size_bytes(self) -> Floats:
        size: Floats = self.sizes.prod(1) * self.element_bytes
        return size


def padding(size: Floats, unit: Floats | int) -> Floats:
    """The logarithm of how much larger a dimension gets when it is rounded up to whole units."""
    growth: Floats = np.log2(np.ceil(size / unit) * unit / size)
    return growth

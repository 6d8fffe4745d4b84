"""Works through a result where it lies, a piece at a time, with NumPy, torch or JAX.

What is written with `library(array)` keeps to the calls that all three have in common.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from tilewright_worker.child.checking import arrays

PIECE = 2**22
"""Elements at a time: enough to keep a GPU busy while the next operation is launched."""
TILE = 16
_LEAST_TENSOR = 256
_LEAST_JAX_ARRAY = 2**20
"""JAX compiles each operation for each shape, which takes longer than fetching a smaller array."""

Place = tuple[slice, slice]
Block = tuple[int, int]


def count(array: Any) -> int:
    return math.prod(array.shape)


def library(array: Any) -> Any:
    if arrays.is_tensor(array):
        return sys.modules["torch"]
    return sys.modules["jax"].numpy if arrays.is_jax(array) else np


def comparable(value: Any) -> Any:
    """A NumPy array, unless the value is on an accelerator and is best compared there."""
    if arrays.is_on_device(value):
        tensor, kind = arrays.is_tensor(value), arrays.float_type(value)
        plain = not (kind and (kind.is_exponent or "complex" in kind.name))
        if plain and count(value) >= (_LEAST_TENSOR if tensor else _LEAST_JAX_ARRAY):
            return arrays.unpacked(value.detach()) if tensor else value
    return arrays.to_numpy(value)


def widened(piece: Any) -> Any:
    """As float32, unless it has more digits."""
    if isinstance(piece, np.ndarray | np.generic):
        return piece.astype(np.result_type(piece.dtype, np.float32), copy=False)
    if piece.dtype.itemsize == 8:
        return piece
    return piece.float() if arrays.is_tensor(piece) else piece.astype(np.float32)


def beside(values: Any, like: Any) -> Any:
    """NumPy's floats on the device of `like`, in the type that it is widened to."""
    values = values.astype(np.float64 if like.dtype.itemsize >= 8 else np.float32)
    if arrays.is_tensor(like):
        return sys.modules["torch"].from_numpy(values).to(like.device)
    return library(like).asarray(values)


def fetched(scalars: Sequence[Any]) -> list[float]:
    """With one wait for the device."""
    return [float(value) for value in arrays.to_numpy(library(scalars[0]).stack(list(scalars)))]


def anywhere(test: Callable[[Any], Any], array: Any) -> bool:
    return any(bool(test(array[at]).any()) for at in arrays.parts(array.shape, PIECE))


def is_void(result: Any) -> bool:
    """Whether it has nothing but NaN and infinity."""
    if not count(result) or not arrays.float_type(result):
        return False
    return not anywhere(lambda piece: library(piece).isfinite(widened(piece)), result)


def is_integer_poison(result: Any) -> bool:
    if not count(result) or "int" not in str(result.dtype):
        return False
    return not anywhere(lambda piece: widened(piece) != arrays.INTEGER_POISON, result)


def as_matrix(values: Any) -> Any:
    """Rows along the last axis that is longer than 1, with a complex number as two columns."""
    values = values.squeeze()
    values = values.reshape(-1, values.shape[-1] if values.ndim else 1)
    if isinstance(values, np.ndarray) and values.dtype.kind == "c":
        values = np.ascontiguousarray(values).view(values.real.dtype)
    return values


class Tiling:
    """Cuts a matrix into pieces that hold whole tiles, and joins what is summed in them."""

    def __init__(self, rows: int, columns: int) -> None:
        self.shape = rows, columns
        width = min(columns, _multiple(PIECE // min(rows, TILE), 4 * TILE))
        height = _multiple(PIECE // width, TILE)
        lefts = range(0, columns, width)
        self._across = len(lefts)
        self.places: list[Place] = [
            (slice(top, top + height), slice(left, left + width))
            for top, left in product(range(0, rows, height), lefts)
        ]

    def line(self, axis: int) -> Block:
        """A whole column for axis 0, and a whole row for 1."""
        return (1, self.shape[1]) if axis else (self.shape[0], 1)

    def areas(self, block: Block) -> Any:
        """The number of elements in each block."""
        sides = zip(self.shape, block, strict=True)
        return np.outer(*(np.minimum(side, n - np.arange(0, n, side)) for n, side in sides))

    def joined(self, parts: Sequence[Any], block: Block, how: str = "add") -> Any:
        """The matrix's figure for each block, from each piece's."""
        xp = library(parts[0])

        def join(some: Sequence[Any], axis: int) -> Any:
            if len(some) == 1 or block[axis] >= self.shape[axis]:
                return reduce(getattr(xp, how), some)
            return xp.concatenate(list(some), axis)

        starts = range(0, len(parts), self._across)
        return join([join(parts[i : i + self._across], 1) for i in starts], 0)


def block_sums(piece: Any, block: Block) -> Any:
    for axis, side in enumerate(block):
        rows, columns = piece.shape
        length = piece.shape[axis]
        if side == 1:
            continue
        if side >= length:
            piece = piece.sum(axis, keepdims=True)
            continue
        even = length // side * side
        if axis:
            sums, rest = piece[:, :even].reshape(rows, -1, side).sum(2), piece[:, even:]
        else:
            sums, rest = piece[:even].reshape(-1, side, columns).sum(1), piece[even:]
        if even < length:
            sums = library(piece).concatenate([sums, rest.sum(axis, keepdims=True)], axis)
        piece = sums
    return piece


def _multiple(number: int, unit: int) -> int:
    return max(number // unit, 1) * unit

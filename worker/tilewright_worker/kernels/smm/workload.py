"""The shapes that `smm` accepts, and the stack that it is checked and timed on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError, suggestion
from tilewright_core.values import Shape

MAX_SIZE = 128
"""Past this a product is no longer small: it needs the cache blocking of a BLAS."""
PRODUCTS = 2000
A_BLOCKS, B_BLOCKS, C_BLOCKS = 200, 200, 100

_KEYS = ("m", "n", "k", "dtype")
_ITEM_BYTES = {"float64": 8, "float32": 4}

Blocks = NDArray[np.floating[Any]]
Stack = NDArray[np.int32]
"""One product a row: the numbers of its A, B and C blocks."""


@dataclass(frozen=True)
class SmmShape:
    """A checked shape. A is m x k, B is k x n and C is m x n, all row-major."""

    m: int
    n: int
    k: int
    dtype: str

    @classmethod
    def of(cls, shape: Shape) -> "SmmShape":
        for key in shape:
            if key not in _KEYS:
                raise InputError(
                    f"smm has no shape key {key!r}; its keys are m, n, k and dtype."
                    + suggestion(key, _KEYS)
                )
        dtype = str(shape.get("dtype", "float64"))
        if dtype not in _ITEM_BYTES:
            raise InputError(f"smm takes dtype=float64 or dtype=float32, not {dtype!r}.")
        return cls(_size(shape, "m"), _size(shape, "n"), _size(shape, "k"), dtype)

    @property
    def item_bytes(self) -> int:
        return _ITEM_BYTES[self.dtype]


def _size(shape: Shape, key: str) -> int:
    if key not in shape:
        raise InputError(f"smm needs the shape key {key!r}, as in m=23,n=23,k=23.")
    size = shape[key]
    if type(size) is not int or not 1 <= size <= MAX_SIZE:
        raise InputError(f"smm takes a whole number from 1 to {MAX_SIZE} for {key}, not {size!r}.")
    return size


def inputs(shape: Shape, rng: np.random.Generator) -> tuple[Blocks, Blocks, Blocks, Stack, int]:
    p = SmmShape.of(shape)
    a = rng.standard_normal((A_BLOCKS, p.m, p.k)).astype(p.dtype)
    b = rng.standard_normal((B_BLOCKS, p.k, p.n)).astype(p.dtype)
    c = rng.standard_normal((C_BLOCKS, p.m, p.n)).astype(p.dtype)
    stack = rng.integers((A_BLOCKS, B_BLOCKS, C_BLOCKS), size=(PRODUCTS, 3)).astype(np.int32)
    return a, b, c, stack[np.argsort(stack[:, 2], kind="stable")], PRODUCTS


def reference(a: Blocks, b: Blocks, c: Blocks, stack: Stack, count: int) -> Blocks:
    """The new C, summed in float64."""
    total = c.astype(np.float64)
    for i, j, target in stack[:count].tolist():
        total[target] += np.matmul(a[i], b[j], dtype=np.float64)
    return total.astype(c.dtype)


def flops(shape: Shape) -> float:
    p = SmmShape.of(shape)
    return 2.0 * p.m * p.n * p.k * PRODUCTS

"""The stack that `smm` is timed on with a GPU, which has the sizes that DBCSR tunes with."""

from typing import Any

import numpy as np

from tilewright_core.values import Shape
from tilewright_worker.kernels.smm.workload import Blocks, SmmShape, Stack

PRODUCTS = 16_005
_OPERAND_BLOCKS, _C_BLOCKS = 10_000, 1000
_OPERAND_BYTES = 2**27
"""Large blocks are fewer, so that A and B each stay within this."""
_PRODUCTS_AT_ONCE = 1024


def _arrays(p: SmmShape) -> list[tuple[int, int, int]]:
    a, b = (
        (min(_OPERAND_BLOCKS, _OPERAND_BYTES // (rows * columns * p.item_bytes)), rows, columns)
        for rows, columns in ((p.m, p.k), (p.k, p.n))
    )
    return [a, b, (_C_BLOCKS, p.m, p.n)]


def inputs(shape: Shape, rng: np.random.Generator) -> tuple[Blocks, Blocks, Blocks, Stack, int]:
    p = SmmShape.of(shape)
    a, b, c = (rng.standard_normal(size).astype(p.dtype, copy=False) for size in _arrays(p))
    # Every block is used, so that the bytes moved are known.
    columns = [rng.permutation(PRODUCTS) % len(blocks) for blocks in (a, b, c)]
    stack = np.stack(columns, axis=1).astype(np.int32)
    return a, b, c, stack[np.argsort(stack[:, 2], kind="stable")], PRODUCTS


def reference(a: Any, b: Any, c: Any, stack: Any, count: int) -> Any:
    """The new C, summed in float64 where the tensors lie."""
    import torch

    a, b, c, stack = map(torch.as_tensor, (a, b, c, stack))
    total = c.to(torch.float64, copy=True)
    for part in stack[:count].long().split(_PRODUCTS_AT_ONCE):
        total.index_add_(0, part[:, 2], a[part[:, 0]].double() @ b[part[:, 1]].double())
    return total.to(c.dtype)


def flops(shape: Shape) -> float:
    p = SmmShape.of(shape)
    return 2.0 * p.m * p.n * p.k * PRODUCTS


def bytes_moved(shape: Shape) -> float:
    """Each block and the stack are read once, and C is written."""
    p = SmmShape.of(shape)
    a, b, c = (count * rows * columns for count, rows, columns in _arrays(p))
    return (a + b + 2 * c) * p.item_bytes + 12 * PRODUCTS

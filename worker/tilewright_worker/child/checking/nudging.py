"""Changes inputs in their last bit, to see how far that moves the right results."""

import sys
from typing import Any

import numpy as np

from tilewright_core.errors import InputError
from tilewright_worker.child.checking import arrays, pieces
from tilewright_worker.child.checking.cases import InputCase, Oracle


def nudged(oracle: Oracle, case: InputCase, epsilon: float) -> tuple[Any, ...] | None:
    """The right results once the inputs with this epsilon have moved by it, up or down.

    None if the oracle will not take such inputs, as when it demands a symmetric matrix.
    """
    rng = np.random.default_rng(0)
    try:
        with np.errstate(all="ignore"):
            moved = oracle.answer(case.inputs, lambda v: _nudge(v, epsilon, rng)).expected
    except InputError:
        return None
    return moved if len(moved) == len(case.expected) else None


def _nudge(value: Any, epsilon: float, rng: np.random.Generator) -> Any:
    """In place where that can be done. One piece's worth of directions serves all the pieces."""
    for array in arrays.fields(value) if arrays.is_array(value) else ():
        if not ((kind := arrays.float_type(array)) and kind.epsilon == epsilon):
            continue
        size = min(pieces.count(array), pieces.PIECE)
        signs = 2 * rng.integers(2, size=size, dtype=np.int8) - 1
        if arrays.is_tensor(array):
            factors = 1 + epsilon * arrays.to_tensor(signs).to(array.device).to(array.dtype)
        else:
            factors = (1 + epsilon * signs).astype(array.dtype)
        if arrays.is_jax(array):
            jax = sys.modules["jax"]
            if size < pieces.count(array):
                factors = jax.numpy.resize(factors, array.shape)
            return jax.device_put(array * factors.reshape(array.shape), array.format)
        array = arrays.distinct(array)
        for at in arrays.parts(array.shape, pieces.PIECE):
            part = array[at]
            arrays.assign(part, part * factors[: pieces.count(part)].reshape(part.shape))
    return value

"""Calls a kernel's `inputs()` for its arguments' layout, without drawing large arrays."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tilewright_core.values import Shape
from tilewright_worker.frontends.gpu import hollow

_SIZE_AT = {"standard_normal": 0, "random": 0, "normal": 2, "uniform": 2, "integers": 2}
_NEED_NO_VALUES = {
    *(np.shape, np.ndim, np.size, np.result_type, np.empty_like, np.zeros_like, np.iscomplexobj),
    *(np.reshape, np.transpose, np.swapaxes, np.moveaxis, np.expand_dims, np.squeeze, np.split),
    *(np.broadcast_to, np.clip, np.max, np.min, np.sum, np.mean, np.round),
    getattr(np, "astype", None),  # New in NumPy 2.
}
"""These only look at the layout, make views, or call methods that `_HollowArray` has."""


def outlined(inputs: Callable[[Shape, Any], Any], shape: Shape) -> Any:
    """What `inputs` returns. If it needs the values of large arrays, it is given more of them."""
    for elements in (0, 2**25):
        with suppress(hollow.UnknownValues), hollow.keeping(elements):
            return inputs(shape, _HollowGenerator(np.random.PCG64(0)))
    with hollow.keeping(math.inf):
        return inputs(shape, np.random.default_rng(0))


def _blank(shape: Sequence[int], dtype: Any, like: Any = None) -> Any:
    """With its axes in the order that `like` has them in memory, as NumPy's own results are."""
    order = list(range(len(shape)))
    if like is not None:
        order.sort(key=lambda axis: -abs(like.strides[axis]))
    memory = hollow.allocate(math.prod(shape) * np.dtype(dtype).itemsize)
    array = np.ndarray([shape[axis] for axis in order], dtype, memory)
    return array.transpose(np.argsort(order)).view(_HollowArray)


class _HollowArray(np.ndarray[Any, Any]):
    """Its arithmetic works out only the result's type and layout."""

    def astype(self, dtype: Any, order: Any = "K", *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("copy") is False and dtype == self.dtype and order == "K":
            return self
        if order == "F":
            return _blank(self.shape[::-1], dtype).T
        return _blank(self.shape, dtype, None if order == "C" else self)

    def copy(self, order: Any = "C") -> Any:
        return self.astype(self.dtype, order)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **kwargs: Any) -> Any:
        if ufunc.signature or ufunc.nout > 1 or method not in ("__call__", "reduce"):
            raise hollow.UnknownValues(f"NumPy's {ufunc.__name__}")
        if out := kwargs.pop("out", None):
            if not isinstance(out[0], _HollowArray):
                raise hollow.UnknownValues(f"NumPy's {ufunc.__name__}")
            return out[0]
        ones = [np.ones([1] * x.ndim, x.dtype) if np.ndim(x) else x for x in map(_array, operands)]
        dtype = getattr(ufunc, method)(*ones, **kwargs).dtype
        if method == "__call__":
            shape = np.broadcast_shapes(*map(np.shape, operands))
            return _blank(shape, dtype, self if self.shape == shape else None)
        if dtype.kind in "biu":
            raise hollow.UnknownValues(f"NumPy's {ufunc.__name__}")
        axis = kwargs.get("axis", 0)
        axes = range(self.ndim) if axis is None else np.atleast_1d(axis) % (self.ndim or 1)
        left = [size for i, size in enumerate(self.shape) if i not in axes]
        if kwargs.get("keepdims"):
            left = [1 if i in axes else size for i, size in enumerate(self.shape)]
        return _blank(left, dtype) if left else dtype.type(1)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _NEED_NO_VALUES:
            return super().__array_function__(function, types, args, kwargs)
        if function not in (np.stack, np.concatenate):
            raise hollow.UnknownValues(f"NumPy's {function.__name__}")
        # Elements of no bytes let NumPy itself work out the shape.
        nothings = [np.empty(np.shape(part), []) for part in args[0]]
        shape = function(nothings, args[1] if args[1:] else kwargs.get("axis", 0)).shape
        return _blank(shape, kwargs.get("dtype") or np.result_type(*args[0]))


def _array(operand: Any) -> Any:
    if isinstance(operand, _HollowArray) or np.ndim(operand):
        return np.asarray(operand)
    return operand


class _HollowGenerator(np.random.Generator):
    pass


def _sparing(name: str, at: int) -> Callable[..., Any]:
    draw = getattr(np.random.Generator, name)

    def method(self: _HollowGenerator, *args: Any, **kwargs: Any) -> Any:
        size = args[at] if len(args) > at else kwargs.get("size")
        shape = [] if size is None else np.atleast_1d(size).tolist()
        others = {key: value for key, value in kwargs.items() if key != "size"}
        plain = not any(map(np.ndim, [*args[:at], *others.values()]))
        if plain and hollow.is_large(math.prod(shape)):
            nothing = (*args[:at], 0, *args[at + 1 :]) if len(args) > at else args
            dtype = draw(self, *nothing, **others, **{} if len(args) > at else {"size": 0}).dtype
            if dtype.kind == "f" or hollow.is_large(math.prod(shape), dtype.itemsize):
                return _blank(shape, dtype)
        return draw(self, *args, **kwargs)

    return method


for _name, _at in _SIZE_AT.items():
    setattr(_HollowGenerator, _name, _sparing(_name, _at))

"""Holds a program's arguments to those of `inputs`, for kernels that see only pointers.

Neither C nor CUDA C++ can tell a transposed array from the one that it was checked on.
"""

import inspect
import math
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from tilewright._runtime import hooks
from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel
from tilewright_core.values import Shape
from tilewright_core.wording import count
from tilewright_worker.child.blame import CheckedShape
from tilewright_worker.child.checking.arrays import fits_torch, is_tensor
from tilewright_worker.child.checking.cases import as_tuple
from tilewright_worker.frontends.c import CFunction
from tilewright_worker.frontends.gpu.drawing import outlined


class _Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[float, ...]
    """In elements."""

    @classmethod
    def of(cls, dtype: Any, shape: Any, strides: Any, unit: int) -> "_Array":
        steps = tuple(step / unit if step % unit else step // unit for step in strides)
        return cls(str(dtype).removeprefix("torch."), tuple(shape), steps)

    def is_dense(self, direction: int = -1) -> bool:
        """In C order, or with a direction of 1 in Fortran order."""
        sizes = self.shape[::direction]
        return self.has_strides(tuple(math.prod(sizes[:i]) for i in range(len(sizes)))[::direction])

    def has_strides(self, strides: tuple[float, ...]) -> bool:
        axes = zip(self.shape, self.strides, strides, strict=False)
        alike = len(strides) == len(self.shape) and all(n == 1 or a == b for n, a, b in axes)
        return alike or 0 in self.shape

    def __str__(self) -> str:
        order = "C order" if self.is_dense() else "Fortran order" if self.is_dense(1) else ""
        layout = f"in {order}" if order else f"with strides of {self.strides} elements"
        return f"{self.dtype} of shape {self.shape} {layout}"


def _outline(value: Any) -> tuple[Any, Any, Any, int] | None:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, value.itemsize or 1
    if is_tensor(value) and value.layout == sys.modules["torch"].strided:
        return value.dtype, value.shape, value.stride(), 1
    return None


@lru_cache(maxsize=4096)
def _suits(wanted: _Array, outline: tuple[Any, Any, Any, int], bare: bool, sized: bool) -> bool:
    """A `bare` C function was built for the length of the rows; if `sized`, for their number."""
    given = _Array.of(*outline)
    spare = math.prod(given.shape) - math.prod(wanted.shape)
    if given.dtype != wanted.dtype or (sized and spare < 0):
        return False
    if given.has_strides(wanted.strides):
        return True
    if bare and min(len(given.shape), len(wanted.shape)) > 1:
        is_reshaped = len(given.shape) != len(wanted.shape) and not spare
        inner = slice(1, None) if wanted.is_dense() else slice(-1)  # The axes that set the strides.
        if not is_reshaped and given.shape[inner] != wanted.shape[inner]:
            return False
    return given.is_dense() if wanted.is_dense() else wanted.is_dense(1) and given.is_dense(1)


class Guarded:
    """A kernel's callable, which refuses arguments of another type or layout."""

    def __init__(self, function: Any, kernel: Kernel, shape: Shape, is_c: bool) -> None:
        self._function, self._kernel, self._shape, self._is_c = function, kernel, shape, is_c
        self._wanted: list[Any] | None = None
        self._bare = self._sized = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._check(args, kwargs)
        return self._function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_function"), name)
        if name != "bind":
            return found

        def bind(*args: Any) -> Any:
            self._check(args, {})
            return found(*args)

        return bind

    def _check(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        wanted = self._learn() if self._wanted is None else self._wanted
        if kwargs:
            with suppress(TypeError, ValueError):  # The call itself will say what is wrong.
                args = inspect.signature(self._function).bind(*args, **kwargs).args
        elif self._bare and len(args) != len(wanted):
            takes = count(len(wanted), "argument")
            raise InputError(f"{self._kernel.name} takes {takes}, not {len(args)}.")
        for position, (one, value) in enumerate(zip(wanted, args, strict=False)):
            if fault := self._fault(one, value):
                raise InputError(
                    f"Argument {position} of {self._kernel.name} has {fault[0]}, but the kernel is "
                    f"checked on {fault[1]}, as its inputs() gives, and compiled code may misread "
                    "it. Convert the argument, or make the difference part of the shape."
                )

    def _fault(self, wanted: Any, value: Any) -> tuple[object, object] | None:
        """What is given and what is wanted, if they differ."""
        if type(wanted) is _Array:
            if not (outline := _outline(value)):
                return (_number(value), wanted) if self._bare and _number(value) else None
            if not _suits(wanted, outline, self._bare, self._sized):
                return _Array.of(*outline), wanted
        elif type(wanted) is str:
            if self._bare and (outline := _outline(value)):
                return _Array.of(*outline), wanted
            if (number := _number(value)) and number != wanted:
                return number, wanted
        elif type(wanted) is dict and isinstance(value, list | tuple | dict):
            for key, item in _items(value):
                if fault := self._fault(wanted.get(key), item):
                    return fault
        return None

    def _learn(self) -> list[Any]:
        """At the first call, when the program has opened its GPU if it has one."""
        cuda = getattr(sys.modules.get("torch"), "cuda", None)
        if cuda and cuda.is_initialized() and cuda.is_current_stream_capturing():
            return []  # The graph would replay inputs() too.
        try:
            with _random_state_kept():
                made = as_tuple(outlined(self._kernel.inputs, CheckedShape(self._shape)))
            wanted = [self._described(value) for value in made]
        except Exception as error:
            hooks.say(
                f"{self._kernel.name}'s arguments are not checked, since its inputs() failed: "
                f"{type(error).__name__}: {error}"
            )
            wanted = []
        if wanted and isinstance(self._function, CFunction):
            # Counts and indices may tell the code how much there is, as smm's do.
            read = [one for i, one in enumerate(wanted) if i not in self._kernel.outputs]
            kinds = [str(getattr(one, "dtype", one)) for one in read]
            self._bare = True
            self._sized = not any(kind.endswith(("an int", "int32", "int64")) for kind in kinds)
        self._wanted = wanted
        return wanted

    def _described(self, value: Any) -> Any:
        if not self._is_c and isinstance(value, np.ndarray) and not fits_torch(value):
            value = np.empty_like(value, value.dtype.newbyteorder("="))  # As a GPU gets it.
        if outline := _outline(value):
            return _Array.of(*outline)
        if isinstance(value, list | tuple | dict):
            return {key: self._described(item) for key, item in _items(value)}
        # A CUDA launch converts numbers to the types that the kernel declares.
        return _number(value) if self._is_c else None


def _items(value: Any) -> Any:
    return value.items() if isinstance(value, dict) else enumerate(value)


def _number(value: Any) -> str | None:
    if isinstance(value, float):  # Far quicker than the checks below.
        return "a float"
    if isinstance(value, (int, Integral)):
        return "an int"
    return "a float" if isinstance(value, Real) else None


@contextmanager
def _random_state_kept() -> Iterator[None]:
    """`inputs` may draw from the global generators, which are the program's.

    With other threads they are left to run on, or one of those might get its numbers twice.
    """
    if threading.active_count() > 1:
        yield
        return
    with ExitStack() as undo:
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                undo.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state())
        yield

"""Finds arguments that share memory, and makes copies that share it in the same way."""

import sys
from collections.abc import Callable, Collection, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.exceptions import TooHardError
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_worker.child.checking import arrays

_WIDEST_ELEMENT = 16


def groups(values: Sequence[Any]) -> list[list[int]]:
    """The indices of each set of two or more arrays that overlap, directly or through others."""
    mutable = [i for i, v in enumerate(values) if arrays.is_array(v) and not arrays.is_jax(v)]
    extents = {i: _extent(values[i]) for i in mutable if all(values[i].shape)}
    found: dict[int, set[int]] = {}
    open_: list[int] = []
    for i in sorted(extents, key=extents.__getitem__):
        open_ = [j for j in open_ if extents[j][1] > extents[i][0]]
        for j in open_:
            if _overlap(values[i], values[j]):
                group = found.get(i, {i}) | found.get(j, {j})
                found.update(dict.fromkeys(group, group))
        open_.append(i)
    return [sorted(group) for i, group in sorted(found.items()) if i == min(group)]


def offsets(group: Sequence[Any]) -> list[int]:
    """Where each array starts, in bytes from the start of the memory that they share."""
    start = min(_extent(array)[0] for array in group)
    start -= start % min(max(array.itemsize for array in group), _WIDEST_ELEMENT)
    return [_address(array) - start for array in group]


def span(array: Any) -> int:
    """The bytes from an array's start to the end of its farthest element."""
    return _extent(array)[1] - _address(array)


def buffers(group: Sequence[Any], likes: Sequence[Any] | None = None) -> list[arrays.Buffer]:
    """Copies that overlap as the group does, with the type, device and values of `likes`."""
    likes, starts = likes or group, offsets(group)
    size = max(at + span(a) for a, at in zip(group, starts, strict=True))
    memory: Any
    if _device(likes[0]) == "cpu":
        memory, fences = arrays.fenced(size)
    else:
        lead = arrays.lead(group[starts.index(min(starts))])
        lead -= lead % min(max(array.itemsize for array in group), _WIDEST_ELEMENT)
        memory, fences = arrays.fenced_on(likes[0].device, size, lead)
    made: dict[int, arrays.Buffer] = {}
    for array, like, start in zip(group, likes, starts, strict=True):
        if id(array) not in made:
            view = _view(memory, start, _strides(array), like)
            made[id(array)] = arrays.Buffer(like, view, fences)
    return [made[id(array)] for array in group]


def placed(
    values: Sequence[Any], place: Callable[[Any], Any], written: Collection[int] = ()
) -> list[Any]:
    """The values on their device, where those that overlapped still do.

    Views that no tensor can express become copies, which is harmless unless one is `written`.
    """
    moved = [place(value) for value in values]
    for group in groups(values):
        sources, likes = [values[i] for i in group], [moved[i] for i in group]
        unmoved = all(like is source for like, source in zip(likes, sources, strict=True))
        if unmoved or any(map(arrays.is_jax, likes)):
            continue
        if all(map(arrays.fits_torch, sources)):
            for i, buffer in zip(group, buffers(sources, likes), strict=True):
                moved[i] = buffer.array
        elif len(set(map(id, sources))) == 1:
            for i in group:
                moved[i] = likes[0]
        elif any(i in written for i in group):
            raise InputError(
                "inputs() gives overlapping arrays, of which the kernel writes one, and one has "
                "negative or unaligned strides. Tensors on a GPU cannot overlap in that way."
            )
    return moved


def _view(memory: Any, start: int, strides: Sequence[int], like: Any) -> Any:
    if not arrays.is_tensor(like):
        return np.ndarray(like.shape, like.dtype, memory, start, strides)
    steps = [stride // like.itemsize for stride in strides]
    return arrays.tensor_in(sys.modules["torch"].as_tensor(memory), start, steps, like)


def _overlap(one: Any, other: Any) -> bool:
    if _device(one) != _device(other):
        return False
    try:
        return bool(np.shares_memory(_outline(one), _outline(other), max_work=10_000))  # type: ignore[arg-type]
    except TooHardError:
        return True


def _outline(array: Any) -> NDArray[Any]:
    """A NumPy array at the same addresses, even a GPU's. It must never be read."""
    interface = {
        "version": 3,
        "data": (_address(array), True),
        "shape": tuple(array.shape),
        "strides": _strides(array),
        "typestr": f"|V{array.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _extent(array: Any) -> tuple[int, int]:
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, _strides(array), strict=True)]
    low = _address(array) + sum(reach for reach in reaches if reach < 0)
    return low, low + sum(map(abs, reaches)) + array.itemsize


def _address(array: Any) -> int:
    return int(array.data_ptr() if arrays.is_tensor(array) else array.ctypes.data)


def _strides(array: Any) -> tuple[int, ...]:
    if arrays.is_tensor(array):
        return tuple(stride * array.itemsize for stride in array.stride())
    return tuple(array.strides)


def _device(array: Any) -> str:
    return str(array.device) if arrays.is_tensor(array) else "cpu"

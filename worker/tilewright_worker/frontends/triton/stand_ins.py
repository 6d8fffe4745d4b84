"""Arguments on the host that Triton specialises exactly as it will the real ones."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from tilewright_core.values import Shape
from tilewright_worker.child.blame import CheckedShape, on_the_kernel
from tilewright_worker.child.checking import aliases
from tilewright_worker.child.checking.arguments import each_leaf, leaves_of
from tilewright_worker.child.checking.arrays import Buffer, is_array

_Inputs = Callable[[Shape, Any], Any]
_SMALL_BYTES = 2**20


def stand_ins(inputs: _Inputs, shape: Shape) -> tuple[Any, ...]:
    """Fresh for each call, since a launch function may write to them."""
    arguments, overlaps = _outline(inputs, tuple(shape.items()))
    leaves = leaves_of(arguments)
    shared: dict[int, torch.Tensor] = {}
    for group, offsets in overlaps:
        shared.update(zip(group, _overlapping([leaves[i] for i in group], offsets), strict=True))
    filled = (shared[i] if i in shared else _fill(leaf) for i, leaf in enumerate(leaves))
    return tuple(each_leaf(lambda _: next(filled), arguments))


@lru_cache(maxsize=16)
def _outline(
    inputs: _Inputs, shape: tuple[tuple[str, Any], ...]
) -> tuple[tuple[Any, ...], list[tuple[list[int], list[int]]]]:
    """The arguments, and for each set of leaves that overlap, their indices and offsets."""
    with on_the_kernel("The kernel's inputs()"):
        made = inputs(CheckedShape(shape), np.random.default_rng(0))
    many = isinstance(made, tuple) or (isinstance(made, list) and any(map(is_array, made)))
    leaves = leaves_of(arguments := tuple(made) if many else (made,))
    overlaps = [(g, aliases.offsets([leaves[i] for i in g])) for g in aliases.groups(leaves)]
    return tuple(each_leaf(_hollow, arguments)), overlaps


def _hollow(value: Any) -> Any:
    """Drops the values of large float arrays. Counts and offsets may size a grid, so they stay."""
    if not is_array(value):
        return value
    tensor = torch.as_tensor(value)
    if tensor.is_floating_point() and tensor.nbytes > _SMALL_BYTES:
        return _blank(tensor, "meta")
    return tensor


def _fill(value: Any) -> Any:
    if not is_array(value):
        return value
    # Like the timing process's copies: the same strides, at the aligned start of an allocation.
    return _blank(value, "cpu") if value.is_meta else Buffer(value).array


def _overlapping(group: list[torch.Tensor], offsets: list[int]) -> list[torch.Tensor]:
    """Like the timing process's copies of a group: only the memory that they share is aligned."""
    size = max(at + aliases.span(tensor) for tensor, at in zip(group, offsets, strict=True))
    storage = torch.empty(size, dtype=torch.uint8).untyped_storage()
    views = []
    for like, offset in zip(group, offsets, strict=True):
        view = torch.empty(0, dtype=like.dtype)
        view.set_(storage, offset // like.itemsize, like.shape, like.stride())
        views.append(view if like.is_meta else Buffer(like, view).array)
    return views


def _blank(like: torch.Tensor, device: str) -> torch.Tensor:
    return torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=device)

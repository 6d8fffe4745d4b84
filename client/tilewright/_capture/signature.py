"""Tells a launch from those seen before, quickly, and without touching a device."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from tilewright._runtime.keys import spelt

Signature = tuple[tuple[Any, ...], tuple[int, ...]]
"""All but a launch's integers that are no constexprs, and then those."""


def signature(
    grid: Any, names: Iterable[str], args: Any, kwargs: dict[str, Any], variables: frozenset[str]
) -> Signature:
    """`variables` are the arguments whose floats can change without making another launch."""
    torch: Any = sys.modules.get("torch")
    layout: list[Any] = [*kwargs]
    numbers: list[int] = []
    storages: dict[int, tuple[int, int]] = {}
    tensor_type = torch.Tensor if torch else ()

    def add(name: str, value: Any) -> None:
        kind = type(value)
        if kind is int:
            (numbers if name in variables else layout).append(value)
        elif isinstance(value, tensor_type):
            offset = value.storage_offset() * value.itemsize
            storage = value.untyped_storage()
            first, start = storages.setdefault(storage._cdata, (len(layout), offset))
            address = value.data_ptr() if kind is tensor_type else offset
            place = first, offset - start, address % 16
            layout.append((value.dtype, value.shape, value.stride(), place))
        elif value is None or kind is str:
            layout.append(value)
        elif isinstance(value, float):
            layout.append(float if name in variables else repr(value))
        elif kind is bool:
            layout.append((value,))  # Or True would be 1.
        elif isinstance(value, tuple):
            layout.append((kind, len(value)))
            for item in value:
                add(name, item)
        elif isinstance(getattr(value, "base", None), tensor_type):
            add(name, value.base)
            layout.append(spelt(value))
        else:
            layout.append(getattr(value, "fn", None) or spelt(value, name not in variables))

    with torch._C.DisableTorchFunction() if torch else nullcontext():
        for name, value in zip(names, args, strict=False):
            add(name, value)
        for name, value in kwargs.items():
            add(name, value)
    if not callable(grid):
        return tuple(layout), (*numbers, *map(int, grid))
    # Calling it might be noticed. What it has besides the arguments is in its closure.
    layout.append(getattr(grid, "__code__", None))
    for cell in getattr(grid, "__closure__", None) or ():
        try:
            if type(cell.cell_contents) is int:
                numbers.append(cell.cell_contents)
        except ValueError:
            continue
    return tuple(layout), tuple(numbers)

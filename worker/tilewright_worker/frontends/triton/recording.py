"""A kernel's launches, taken out of the function that made them so that they can be timed alone.

Each runs again on memory that holds what it held at the launch. The function's unchanged inputs,
such as weights, are shared with it. The rest is copied, a whole storage at a time, so strides,
offsets and aliasing stay as they were.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tilewright_worker.child.checking.arguments import each_leaf, leaves_of
from tilewright_worker.frontends.triton.enclosing import Start

_Memory = dict[int, torch.Tensor]
"""The bytes of storages, by the address that each had at the launch."""


@dataclass(frozen=True)
class _TensorPlace:
    """Where a tensor lay."""

    address: int
    dtype: torch.dtype
    layout: tuple[Any, ...]


@dataclass(frozen=True)
class _RecordedLaunch:
    grid: Any
    arguments: tuple[Sequence[Any], dict[str, Any]]
    before: _Memory
    written: frozenset[int]


class RecordedLaunches:
    """A `TimedPart`."""

    result: Any = None
    """The function's, kept since a kernel may reach it through a tensor of addresses."""

    def __init__(self, start: Start, launches: Sequence[_RecordedLaunch], apart: bool) -> None:
        """With `apart`, what is only read is copied too."""
        self._start, self._launches = start, launches
        self._calls: list[tuple[Any, Sequence[Any], dict[str, Any]]] = []
        self._resets: list[tuple[torch.Tensor, torch.Tensor]] = []
        read = {id(held): held for one in launches for held in one.before.values()}
        self.nbytes = sum(held.nbytes for held in read.values())
        if apart:
            read = {key: held.clone() for key, held in read.items()}
        for one in launches:
            memory = {at: read[id(held)] for at, held in one.before.items()}
            memory |= {at: one.before[at].clone() for at in one.written}
            self._resets += ((memory[at], one.before[at]) for at in one.written)
            self._calls.append((one.grid, *_moved(one.arguments, memory)))

    def __call__(self) -> None:
        for call in self._calls:
            self._start(*call)

    def reset(self) -> None:
        for memory, before in self._resets:
            memory.copy_(before)

    def copy(self) -> "RecordedLaunches":
        return RecordedLaunches(self._start, self._launches, apart=True)


def record(
    start: Start, run: Callable[[Start], Any], inputs: Sequence[Any], reload: Callable[[], Any]
) -> RecordedLaunches:
    """`run` calls the function, and makes the kernel's launches through what it is given.

    `reload` gives the function's inputs the contents that they will have while it is timed.
    """
    launches: list[_RecordedLaunch] = []
    live: _Memory = {}  # Holding these also keeps an address from being used again.
    saved: _Memory = {}

    def watched(grid: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if grid is None:
            return start(grid, args, kwargs)
        now: _Memory = {}

        def note(tensor: torch.Tensor) -> _TensorPlace:
            at = tensor.untyped_storage().data_ptr()
            now[at] = _view(tensor, torch.uint8)
            return _TensorPlace(
                at, tensor.dtype, (tensor.storage_offset(), tensor.shape, tensor.stride())
            )

        arguments = _each_tensor(note, (args, kwargs))
        for at, memory in now.items():
            if at not in saved or not torch.equal(saved[at], memory):
                saved[at] = memory.clone()
        # A grid function may read variables that the launcher goes on to change.
        grids = []

        def noted(meta: Any) -> Any:
            grids.append(tuple(grid(meta) if callable(grid) else grid))
            return grids[-1]

        launched = start(noted, args, kwargs)
        written = frozenset(at for at in now if not torch.equal(saved[at], now[at]))
        launches.append(
            _RecordedLaunch(grids[-1], arguments, {at: saved[at] for at in now}, written)
        )
        live.update(now)
        return launched

    result = run(watched)
    reload()
    given = [leaf for leaf in leaves_of(list(inputs)) if isinstance(leaf, torch.Tensor)]
    own = saved.keys() & {tensor.untyped_storage().data_ptr() for tensor in given}
    same = {id(saved[at]): live[at] for at in own if torch.equal(saved[at], live[at])}
    for one in launches:
        one.before.update({at: same.get(id(held), held) for at, held in one.before.items()})
    recorded = RecordedLaunches(start, launches, apart=False)
    recorded.result = result
    return recorded


def _moved(arguments: Any, memory: _Memory) -> Any:
    return _each_tensor(lambda one: _view(memory[one.address], one.dtype, *one.layout), arguments)


def _each_tensor(change: Callable[[Any], Any], value: Any) -> Any:
    def visit(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor | _TensorPlace):
            return change(leaf)
        if not isinstance(getattr(leaf, "base", None), torch.Tensor | _TensorPlace):
            return leaf
        # A descriptor, whose block a hook may set again, or a `triton.reinterpret`.
        wrapper = copy.copy(leaf)
        vars(wrapper).update(each_leaf(visit, vars(leaf)))
        return wrapper

    return each_leaf(visit, value)


def _view(tensor: torch.Tensor, dtype: torch.dtype, *layout: Any) -> torch.Tensor:
    """Of the tensor's storage: all of it, unless an offset, sizes and strides are given."""
    return tensor.new_empty(0, dtype=dtype).set_(tensor.untyped_storage(), *layout)

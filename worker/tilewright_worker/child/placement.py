"""Moves buffers and code about in memory, so that no one lucky placement decides a comparison."""

import mmap
import random
from functools import cached_property
from typing import Any

import numpy as np

from tilewright_worker.child.checking import arrays, cases
from tilewright_worker.child.checking.arguments import Arguments
from tilewright_worker.child.checking.workload import TIMED, Workload

_MAX_HEAP_BYTES = 32 * 2**20
"""Anything larger gets a mapping of its own, at the same offset in its page in every program."""

_random = random.SystemRandom()
_gaps: list[mmap.mmap] = []


def shift_mappings() -> None:
    """A fork would load each library at the address where its siblings did."""
    _gaps.extend(mmap.mmap(-1, _random.randint(1, 64) * mmap.PAGESIZE) for _ in range(4))


class MovableWorkload(Workload):
    @cached_property
    def _spares(self) -> list[Arguments]:
        return []

    def spares(self, count: int) -> list[Arguments]:
        """Further copies of the timed arguments. They are made once, and shared by all configs."""
        while len(self._spares) < count:
            self._spares.append(Arguments(self._cases[TIMED].inputs, self._kernel.outputs))
        return self._spares[:count]

    @property
    def written(self) -> list[Any]:
        """The timed arguments that hold results."""
        return cases.written_by(self._kernel, self._arguments[TIMED].given)

    def spoil(self) -> None:
        """Leaves the timed arguments with other values. Integers may be indices, so stay valid."""
        self._loaded = None
        self._arguments[1 - TIMED].load()
        for buffer in self._arguments[TIMED].buffers:
            if arrays.float_type(buffer.array):
                arrays.poison(buffer.array)

    def move(self) -> None:
        """Copies the arguments to new buffers, at random distances. Callables must bind again."""
        sizes = [int(buffer.array.nbytes) for buffer in self._arguments[TIMED].buffers]
        # The allocator gives each buffer the hole that fits it best. A spacer of random size lies
        # before each hole, and is too large to be put away in some small one.
        spacers, holes = [], []
        for size in (min(size, _MAX_HEAP_BYTES) for size in sizes):
            spacers.append(np.empty(size + _random.randint(8192, 8192 + 4096), np.uint8))
            holes.append(arrays.fenced(size) if size < _MAX_HEAP_BYTES else None)
        holes.clear()
        first, second = self._cases[:2]
        shared = Arguments(first.inputs, self._kernel.outputs)
        self._arguments = shared, Arguments(second.inputs, self._kernel.outputs, shared)
        self._loaded = None

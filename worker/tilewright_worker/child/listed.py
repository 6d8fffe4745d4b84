"""Turns a config's plain values back into those that the space lists, such as an enum's members."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from tilewright_core.kernel import Kernel
from tilewright_core.space import MAX_VALUES
from tilewright_core.target import Target
from tilewright_core.values import Config, Shape, canonical, check_value
from tilewright_worker.child.blame import CheckedShape

_PLAIN_MODULES = ("builtins", "numpy")
"""NumPy's scalars stay Python's own numbers, which is what compilers and `range` take."""


class ListedValues:
    def __init__(self, kernel: Kernel, target: Target) -> None:
        self._kernel, self._target = kernel, target
        self._shape: str | None = None
        self._listed: dict[str, Any] = {}

    def of(self, shape: Shape, config: Config) -> Config:
        if (key := canonical(shape)) != self._shape:
            self._shape, self._listed = key, {}
            # A space that asks the device cannot be read in a builder, which has none.
            with suppress(Exception):
                self._listed = self._read(shape)
        return {name: self._listed.get(canonical([name, v]), v) for name, v in config.items()}

    def _read(self, shape: Shape) -> dict[str, Any]:
        space = self._kernel.space
        listed: dict[str, Any] = {}
        for name, values in (
            space(CheckedShape(shape), self._target) if callable(space) else space
        ).items():
            if isinstance(values, Iterator) and not callable(space):
                continue  # Reading it would use it up.
            for value in islice(values, MAX_VALUES):
                if type(value).__module__ not in _PLAIN_MODULES:
                    listed.setdefault(canonical([name, check_value(value, name)]), value)
        return listed

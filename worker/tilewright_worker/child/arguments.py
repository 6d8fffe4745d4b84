"""The arguments that a kernel is called with: the harness's own copies of one case's inputs."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tilewright_worker.child import arrays


def is_pytree(value: Any) -> bool:
    """Whether JAX is in use and looks inside this value."""
    jax = sys.modules.get("jax")
    return jax is not None and not jax.tree_util.all_leaves([value])


def each_leaf(change: Callable[[Any], Any], value: Any) -> Any:
    """Applies `change` to everything inside nested lists, tuples, dicts and JAX's pytrees."""
    if type(value) in (list, tuple):
        return type(value)(each_leaf(change, item) for item in value)
    if type(value) is dict:
        return {key: each_leaf(change, item) for key, item in value.items()}
    return sys.modules["jax"].tree.map(change, value) if is_pytree(value) else change(value)


class Arguments:
    def __init__(
        self, inputs: Sequence[Any], outputs: Sequence[int], other: "Arguments | None" = None
    ) -> None:
        """Takes over those buffers of `other` that suit the array in the same place here."""
        self.buffers: list[arrays.Buffer | arrays.JaxBuffer] = []
        self._sources: list[Any] = []
        self._positions: list[int] = []
        self._originals, self._outputs = inputs, outputs
        spare = other.buffers if other else []

        def copy(value: Any) -> Any:
            if not arrays.is_array(value):
                return value
            i = len(self.buffers)
            reuse = i < len(spare) and spare[i].suits(value)
            kind = arrays.JaxBuffer if arrays.is_jax(value) else arrays.Buffer
            self.buffers.append(spare[i] if reuse else kind(value))
            self._sources.append(value)
            self._positions.append(len(self.given))
            return self.buffers[i].array

        self.given: list[Any] = []
        for value in inputs:
            self.given.append(each_leaf(copy, value))

    def _inputs(self) -> list[int]:
        return [i for i, position in enumerate(self._positions) if position not in self._outputs]

    def load(self) -> None:
        """Fills the inputs with their values, and the outputs with poison."""
        self.restore(self._inputs())
        for position in self._outputs:
            arrays.poison(self.given[position])

    def restore(self, changed: Iterable[int]) -> None:
        for i in changed:
            if i < len(self.buffers):
                buffer = self.buffers[i]
                before = buffer.array
                buffer.restore(self._sources[i])
                if buffer.array is not before:
                    self._replace(self._positions[i], before, buffer.array)

    def _replace(self, position: int, old: Any, new: Any) -> None:
        self.given[position] = each_leaf(lambda v: new if v is old else v, self.given[position])

    def lasting(self) -> list[Any]:
        """Arguments that stay valid when another config donates the ones in `given`."""
        return list(self._originals) if self.immutable else self.given

    @property
    def immutable(self) -> bool:
        return any(map(arrays.is_jax, self._sources))

    @property
    def used_up(self) -> bool:
        """Whether one of the `lasting` arguments was donated."""
        return any(arrays.is_jax(source) and source.is_deleted() for source in self._sources)

    def changed(self) -> set[int]:
        return {i for i in self._inputs() if self.buffers[i].differs(self._sources[i])}

    def undeclared(self, changed: set[int], written: Sequence[int]) -> set[int]:
        """The positions of those buffers that are neither `written` nor donated."""
        kept = (i for i, s in enumerate(self._sources) if i in changed and not arrays.is_jax(s))
        return {self._positions[i] for i in kept} - set(written)

    def overrun(self) -> int | None:
        """The position of an argument that was written just outside of."""
        return next(
            (p for p, b in zip(self._positions, self.buffers, strict=True) if b.overrun), None
        )

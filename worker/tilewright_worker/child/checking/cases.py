"""One set of a kernel's inputs, with the right results for it."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel
from tilewright_core.values import Shape
from tilewright_worker.backends import Backend
from tilewright_worker.child.blame import on_the_kernel
from tilewright_worker.child.checking import aliases, arrays, pieces, trees
from tilewright_worker.child.checking.arguments import each_leaf, leaves_of

Change = Callable[[Any], Any]


@dataclass(frozen=True)
class InputCase:
    inputs: tuple[Any, ...]
    tree: tuple[Any, ...]
    """The right results."""
    results: tuple[Any, ...]
    """Its leaves."""
    expected: tuple[Any, ...]
    """Those as they are compared: NumPy arrays, or arrays on the accelerator."""
    bare: bool
    """Whether there is one result, and not a tuple or a list of them."""

    @classmethod
    def of(
        cls, inputs: tuple[Any, ...], tree: tuple[Any, ...], bare: bool, backend: Backend
    ) -> "InputCase":
        if any(getattr(result, "requires_grad", False) for result in trees.leaves(tree)):
            # Its graph would keep the copies of the inputs that it was computed from.
            tree = each_leaf(lambda leaf: leaf.detach() if arrays.is_tensor(leaf) else leaf, tree)
        results = tuple(trees.leaves(tree))
        on_device = any(map(arrays.is_on_device, leaves_of(inputs)))
        moved = (_on_device(result, backend) if on_device else result for result in results)
        return cls(inputs, tree, results, tuple(map(pieces.comparable, moved)), bare)

    @property
    def nbytes(self) -> int:
        held = [*filter(arrays.is_array, leaves_of(self.inputs)), *self.expected]
        return sum(int(array.nbytes) for array in held)

    def poison_free_memory(self, kernel: Kernel) -> None:
        """Spoils the memory that a callable would get for the results that it returns."""
        returned = self.tree[len(kernel.outputs) + len(kernel.inplace) :]
        for result in trees.leaves(returned):
            if kernel.backend == "jax":
                arrays.poison_free_jax_memory(result)
            else:
                arrays.poison_free_memory(result)
        for record in filter(arrays.field_names, returned):
            arrays.poison_free_memory(record)


def _on_device(result: Any, backend: Backend) -> Any:
    """A reference may compute on the host. Configs' results then need not follow it there."""
    if arrays.is_array(result):
        with suppress(InputError, TypeError):  # The device lacks its type.
            return backend.place(result)
    return result


class Oracle(Protocol):
    def answer(self, inputs: tuple[Any, ...], change: Change | None = None) -> InputCase:
        """Leaves the inputs alone. `change` is applied to the copy of each one that is read."""

    def vet(self, draws: Sequence[InputCase]) -> None:
        """Raises `InputError` if such answers can check nothing."""


def draw(kernel: Kernel, shape: Shape, backend: Backend, oracle: Oracle, seed: int) -> InputCase:
    with on_the_kernel("The kernel's inputs()"):
        made = seeded(kernel.inputs, shape, seed)
        positions = [i for i, value in enumerate(made) for _ in leaves_of(value)]
        written = [n for n, i in enumerate(positions) if i in (*kernel.outputs, *kernel.inplace)]
        placed = iter(aliases.placed(leaves_of(made), backend.place, written))
        inputs = each_leaf(lambda _: next(placed), made)
    del made
    for i in (*kernel.outputs, *kernel.inplace):
        if i >= len(inputs) or not any(map(arrays.is_array, leaves_of(inputs[i]))):
            raise InputError(f"The kernel writes argument {i}, but inputs() gives no such array.")
    return oracle.answer(inputs)


def seeded(inputs: Callable[..., Any], shape: Shape, seed: int) -> tuple[Any, ...]:
    """Calls `inputs`, which may draw from NumPy's or torch's global generators as well."""
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
    made = as_tuple(inputs(shape, np.random.default_rng(seed)))
    if not torch and sys.modules.get("torch"):  # It has only now been imported.
        del made
        return seeded(inputs, shape, seed)
    return made


def read_by(kernel: Kernel, inputs: Sequence[Any]) -> list[Any]:
    return [value for i, value in enumerate(inputs) if i not in kernel.outputs]


def written_by(kernel: Kernel, inputs: Sequence[Any]) -> list[Any]:
    return [inputs[i] for i in (*kernel.outputs, *kernel.inplace)]


def as_tuple(value: Any) -> tuple[Any, ...]:
    many = isinstance(value, tuple) or (
        isinstance(value, list) and any(map(arrays.is_array, value))
    )
    return tuple(value) if many else (value,)

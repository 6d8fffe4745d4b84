"""One set of a kernel's inputs, with the reference's results for it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel
from tilewright_core.values import Shape
from tilewright_worker.backends import Backend
from tilewright_worker.child.blame import on_the_kernel
from tilewright_worker.child.checking import aliases, arrays, trees
from tilewright_worker.child.checking.arguments import each_leaf, leaves_of
from tilewright_worker.sandbox.faults import Fault


@dataclass(frozen=True)
class InputCase:
    inputs: tuple[Any, ...]
    tree: tuple[Any, ...]
    """What the reference returned."""
    results: tuple[Any, ...]
    """Its leaves."""
    expected: tuple[NDArray[Any], ...]
    bare: bool
    """Whether the reference returned one value, and not a tuple or a list of results."""

    @property
    def nbytes(self) -> int:
        held = [*filter(arrays.is_array, leaves_of(self.inputs)), *self.expected]
        return sum(int(array.nbytes) for array in held)


def draw(kernel: Kernel, shape: Shape, backend: Backend, seed: int) -> InputCase:
    with on_the_kernel("The kernel's inputs()"):
        made = as_tuple(kernel.inputs(shape, np.random.default_rng(seed)))
        placed = iter(aliases.placed(leaves_of(made), backend.place))
        inputs = each_leaf(lambda _: next(placed), made)
    for i in (*kernel.outputs, *kernel.inplace):
        if i >= len(inputs) or not any(map(arrays.is_array, leaves_of(inputs[i]))):
            raise InputError(f"The kernel writes argument {i}, but inputs() gives no such array.")
    case = _answered(kernel, inputs, _copied(read_by(kernel, inputs)))
    if any(r.size and r.dtype.kind in "fc" and not np.isfinite(r).any() for r in case.expected):
        raise InputError("reference() returns only NaN or infinity, so nothing can be checked.")
    return case


def read_by(kernel: Kernel, inputs: Sequence[Any]) -> list[Any]:
    return [value for i, value in enumerate(inputs) if i not in kernel.outputs]


def written_by(kernel: Kernel, inputs: Sequence[Any]) -> list[Any]:
    return [inputs[i] for i in (*kernel.outputs, *kernel.inplace)]


def nudged(kernel: Kernel, case: InputCase, epsilon: float) -> tuple[NDArray[Any], ...] | None:
    """The reference's results once the inputs with this epsilon have moved by it, up or down.

    None if the reference will not take such inputs, as when it demands a symmetric matrix.
    """
    rng = np.random.default_rng(0)
    given = _copied(read_by(kernel, case.inputs))
    try:
        with on_the_kernel("The kernel's reference()"), np.errstate(all="ignore"):
            given = each_leaf(lambda value: arrays.nudge(value, epsilon, rng), given)
            moved = _answered(kernel, case.inputs, given).expected
    except InputError:
        return None
    return moved if len(moved) == len(case.expected) else None


def _copied(values: list[Any]) -> list[Any]:
    leaves = leaves_of(values)
    copies: dict[int, Any] = {}
    for group in aliases.groups(leaves):
        sources = [leaves[i] for i in group]
        for source, buffer in zip(sources, aliases.buffers(sources), strict=True):
            copies[id(source)] = buffer.array
    return [copy.deepcopy(value, dict(copies)) for value in values]


def _answered(kernel: Kernel, inputs: tuple[Any, ...], given: list[Any]) -> InputCase:
    written = written_by(kernel, inputs)
    with on_the_kernel("The kernel's reference()"):
        assert kernel.reference
        returned = kernel.reference(*given)
        tree = _for_arguments(returned, written) if written else as_tuple(returned)
        results = tuple(trees.leaves(tree))
        expected = tuple(map(arrays.to_numpy, results))
    if not expected or any(result.dtype.kind in "OSUV" for result in expected):
        pairs = zip(trees.matched(tree, tree), expected, strict=True)
        odd = [f" {name} is none." for (name, _), r in pairs if r.dtype.kind in "OSUV"]
        raise InputError(
            "reference() must return a number, an array, or a tuple or dict of them."
            + "".join(odd[:1] if len(expected) > 1 else ())
        )
    if written:
        if len(tree) != len(written):
            raise InputError(
                f"The kernel writes {len(written)} of its arguments, "
                f"but reference() returns {len(tree)} results."
            )
        try:
            trees.matched(written, tree)
        except Fault as fault:
            raise InputError(
                f"reference() does not match the arguments that the kernel writes. {fault.message}"
            ) from None
    return InputCase(inputs, tree, results, expected, tree[0] is returned)


def _for_arguments(returned: Any, written: list[Any]) -> tuple[Any, ...]:
    """One result for each written argument, which may itself be a list of arrays."""
    if len(written) > 1:
        return tuple(returned) if isinstance(returned, list) else as_tuple(returned)
    if not arrays.is_array(written[0]) and _depth(returned) <= _depth(written[0]):
        return (returned,)
    wrapped = isinstance(returned, list) and not arrays.is_array(written[0])
    return tuple(returned) if wrapped else as_tuple(returned)


def _depth(value: Any) -> int:
    parts = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, parts), default=0) if isinstance(value, list | tuple | dict) else 0


def as_tuple(value: Any) -> tuple[Any, ...]:
    many = isinstance(value, tuple) or (
        isinstance(value, list) and any(map(arrays.is_array, value))
    )
    return tuple(value) if many else (value,)

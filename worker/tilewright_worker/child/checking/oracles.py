"""Where right answers come from: the kernel's reference or, failing that, its default config.

What the default leaves unwritten in an output must stay unwritten. It cannot serve if it leaves a
whole result unwritten or NaN, changes none of its `inplace` arguments, or disagrees with itself.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel
from tilewright_core.wording import count
from tilewright_worker.backends import Backend
from tilewright_worker.child.blame import on_the_kernel
from tilewright_worker.child.checking import aliases, arrays, pieces, trees
from tilewright_worker.child.checking.arguments import Arguments, each_leaf, leaves_of
from tilewright_worker.child.checking.cases import (
    Change,
    InputCase,
    as_tuple,
    read_by,
    written_by,
)
from tilewright_worker.sandbox.faults import Fault

NO_REFERENCE = "With no reference=, results are checked against the default config, which"


class ReferenceOracle:
    def __init__(self, kernel: Kernel, backend: Backend) -> None:
        self._kernel, self._backend = kernel, backend

    def answer(self, inputs: tuple[Any, ...], change: Change | None = None) -> InputCase:
        written = written_by(self._kernel, inputs)
        given = _copied(read_by(self._kernel, inputs))
        with on_the_kernel("The kernel's reference()"):
            assert self._kernel.reference
            returned = self._kernel.reference(*(each_leaf(change, given) if change else given))
            tree = _for_arguments(returned, written) if written else as_tuple(returned)
            case = InputCase.of(inputs, tree, tree[0] is returned, self._backend)
        if (odd := _no_numbers(case)) is not None:
            raise InputError(
                f"reference() must return a number, an array, or a tuple or dict of them.{odd}"
            )
        if written:
            if len(tree) != len(written):
                raise InputError(
                    f"The kernel writes {len(written)} of its arguments, "
                    f"but reference() returns {count(len(tree), 'result')}."
                )
            try:
                trees.matched(written, tree)
            except Fault as fault:
                raise InputError(
                    "reference() does not match the arguments that the kernel writes. "
                    + fault.message
                ) from None
        return case

    def vet(self, draws: Sequence[InputCase]) -> None:
        if any(pieces.is_void(result) for draw in draws for result in draw.expected):
            raise InputError("reference() returns only NaN or infinity, so nothing can be checked.")
        if len({len(draw.expected) for draw in draws}) > 1:
            raise InputError("reference() must return as many results for all inputs of a shape.")


class DefaultOracle:
    """Its results are the arguments that it writes, and then any other arrays that it returns."""

    def __init__(self, kernel: Kernel, backend: Backend, build: Callable[[], Any]) -> None:
        self._kernel, self._backend = kernel, backend
        with on_the_kernel(NO_REFERENCE):
            self.function = build()
        if not callable(self.function):
            raise InputError(
                f"The kernel function must return the callable to time, not {self.function!r:.60}."
            )
        self._last: InputCase | None = None

    def answer(self, inputs: tuple[Any, ...], change: Change | None = None) -> InputCase:
        if not self._last and not written_by(self._kernel, inputs):
            self._last = self._run(inputs, None)  # To learn which free memory to poison.
        self._last = self._run(inputs, change)
        return self._last

    def _run(self, inputs: tuple[Any, ...], change: Change | None) -> InputCase:
        arguments = Arguments(inputs, self._kernel.outputs)
        arguments.load()
        if change:
            arguments.alter(change)
        if self._last:
            self._last.poison_free_memory(self._kernel)
        with on_the_kernel(NO_REFERENCE):
            call = arguments.bind(self.function, once=True)
            self._backend.finish(None)
            returned = call()
            self._backend.finish(returned)
        if (position := arguments.overrun()) is not None:
            raise InputError(f"{NO_REFERENCE} writes outside the bounds of argument {position}.")
        if written := written_by(self._kernel, arguments.given):
            tree = (*written, *map(_snapshot, besides(returned, written)))
            bare = len(tree) == 1
        elif returned is None:
            changed = sorted(arguments.undeclared(arguments.changed(), ()))
            raise InputError(
                f"{NO_REFERENCE} returns nothing. Declare the arguments that it writes with "
                f"outputs={changed or '[...]'} or inplace={changed or '[...]'}."
            )
        else:
            tree, bare = _snapshot(as_tuple(returned)), as_tuple(returned)[0] is returned
        with on_the_kernel(NO_REFERENCE):
            case = InputCase.of(inputs, tree, bare, self._backend)
        if (odd := _no_numbers(case)) is not None:
            raise InputError(
                f"{NO_REFERENCE} must return a number, an array, or a tuple or dict of them, or "
                f"else write to arguments that outputs= or inplace= lists.{odd}"
            )
        return case

    def vet(self, draws: Sequence[InputCase]) -> None:
        if len({len(draw.expected) for draw in draws}) > 1:
            raise InputError(f"{NO_REFERENCE} must give as many results for all inputs of a shape.")
        first = draws[0]
        for i, (name, _) in enumerate(trees.matched(first.tree, first.tree)):
            if any(pieces.is_void(draw.expected[i]) for draw in draws) or all(
                pieces.is_integer_poison(draw.expected[i]) for draw in draws
            ):
                raise InputError(
                    f"{NO_REFERENCE} never writes {name[0].lower()}{name[1:]}, or fills it with "
                    "NaN or infinity. An argument that it adds to belongs in inplace=."
                )
        if self._kernel.inplace and all(map(self._is_idle, draws)):
            raise InputError(
                f"{NO_REFERENCE} leaves the inplace= arguments as they were, so a config that does "
                "nothing would pass."
            )

    def _is_idle(self, case: InputCase) -> bool:
        before = trees.leaves(written_by(self._kernel, case.inputs))
        return len(before) == len(case.results) and all(
            arrays.same(a, b)
            for a, b in zip(before, case.results, strict=True)
            if arrays.is_array(a)
        )


def besides(returned: Any, written: Sequence[Any]) -> list[Any]:
    """The arrays that a callable returns and that are no part of the arguments that it writes."""
    own = leaves_of(list(written))
    return [
        leaf
        for leaf in leaves_of(returned)
        if arrays.is_array(leaf) and not any(aliases.groups([leaf, each]) for each in own)
    ]


def _snapshot(value: Any) -> Any:
    """A callable may return the same workspace every time."""
    return each_leaf(arrays.copy_of, value)


def _no_numbers(case: InputCase) -> str | None:
    """None if all results are numbers, and otherwise any words that say which is not."""
    pairs = zip(trees.matched(case.tree, case.tree), case.expected, strict=True)
    odd = [name for (name, _), r in pairs if isinstance(r, np.ndarray) and r.dtype.kind in "OSUV"]
    if case.expected and not odd:
        return None
    return f" {odd[0]} is none." if len(case.expected) > 1 else ""


def _copied(values: list[Any]) -> list[Any]:
    leaves = leaves_of(values)
    copies: dict[int, Any] = {}
    for group in aliases.groups(leaves):
        sources = [leaves[i] for i in group]
        for source, buffer in zip(sources, aliases.buffers(sources), strict=True):
            copies[id(source)] = buffer.array
    # A deep copy of a view would copy all of the tensor that it is a view of.
    for leaf in leaves:
        if arrays.is_tensor(leaf) and arrays.is_on_device(leaf) and id(leaf) not in copies:
            copies[id(leaf)] = arrays.Buffer(leaf).array
    return [copy.deepcopy(value, dict(copies)) for value in values]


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

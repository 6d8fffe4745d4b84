"""One shape's arguments and right answers, and the check of a config against them."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel
from tilewright_core.trial import Status
from tilewright_core.values import Shape
from tilewright_worker.backends import Backend, Call
from tilewright_worker.child import arrays, compare, trees
from tilewright_worker.child.arguments import Arguments, each_leaf
from tilewright_worker.child.blame import on_the_kernel
from tilewright_worker.faults import Fault

TIMED = 1
"""The case that is timed."""
_FEW_ELEMENTS = 32
_EXTRA_DRAWS = 14


@dataclass(frozen=True)
class _Case:
    inputs: tuple[Any, ...]
    tree: tuple[Any, ...]
    """What the reference returned."""
    results: tuple[Any, ...]
    """Its leaves."""
    expected: tuple[NDArray[Any], ...]
    bare: bool
    """Whether the reference returned one value, and not a tuple or a list of results."""


class Workload:
    """Two cases share their buffers, so a stale or cached result is wrong for one of them."""

    def __init__(self, kernel: Kernel, shape: Shape, backend: Backend) -> None:
        self._kernel, self._shape, self._backend = kernel, shape, backend
        self._written = [*kernel.outputs, *kernel.inplace]
        if self._written and kernel.backend == "jax":
            raise InputError(
                "JAX arrays cannot be written to, so a JAX kernel returns its results and has no "
                "outputs= or inplace=. To reuse an argument's memory, donate it."
            )
        started = time.perf_counter()
        self._cases = first, second = self._draw(0), self._draw(1)
        quick = time.perf_counter() - started < 0.2
        shared = Arguments(first.inputs, kernel.outputs)
        self._arguments = shared, Arguments(second.inputs, kernel.outputs, shared)
        self._loaded: int | None = None
        draws = [first, second]
        if quick and min(result.size for result in first.expected) < _FEW_ELEMENTS:
            # A few sums may all fall near zero by chance, and so understate the scale.
            draws += [self._draw(2 + i) for i in range(_EXTRA_DRAWS)]
        self._scales = [compare.scale_of(r) for r in zip(*(d.expected for d in draws), strict=True)]
        coarsest = [arrays.epsilon(buffer.array) for buffer in shared.buffers]
        self._tolerances = [
            kernel.tolerance
            if kernel.tolerance is not None
            else compare.tolerance_for(arrays.epsilon(result), coarsest)
            for result in first.results
        ]

    @property
    def nbytes(self) -> int:
        return sum(int(buffer.array.nbytes) for buffer in self._arguments[TIMED].buffers)

    def _draw(self, seed: int) -> _Case:
        with on_the_kernel("The kernel's inputs()"):
            made = self._kernel.inputs(self._shape, np.random.default_rng(seed))
            inputs = each_leaf(self._backend.place, _as_tuple(made))
        for i in self._written:
            if i >= len(inputs) or not arrays.is_array(inputs[i]):
                raise InputError(
                    f"The kernel writes argument {i}, but inputs() gives no such array."
                )
        given = [copy.deepcopy(v) for i, v in enumerate(inputs) if i not in self._kernel.outputs]
        with on_the_kernel("The kernel's reference()"):
            returned = self._kernel.reference(*given)
            tree = _as_tuple(returned)
            results = tree if self._written else tuple(trees.leaves(tree))
            expected = tuple(map(arrays.to_numpy, results))
        if not expected or any(result.dtype.kind in "OSU" for result in expected):
            raise InputError(
                "reference() must return a number, an array, or a tuple or dict of them."
            )
        if self._written and len(expected) != len(self._written):
            raise InputError(
                f"The kernel writes {len(self._written)} of its arguments, "
                f"but reference() returns {len(expected)} results."
            )
        if any(r.size and r.dtype.kind in "fc" and not np.isfinite(r).any() for r in expected):
            raise InputError("reference() returns only NaN or infinity, so nothing can be checked.")
        return _Case(inputs, tree, results, expected, tree[0] is returned)

    def bind(self, function: Callable[..., Any], case: int) -> Call:
        arguments = self._arguments[case]
        if bind := getattr(function, "bind", None):
            call: Call = bind(*arguments.lasting())
            return call
        given = arguments.given
        # A donated array is replaced in that list, so it is read at each call.
        return (lambda: function(*given)) if arguments.immutable else partial(function, *given)

    def for_timing(self, changes: set[int]) -> Call | None:
        """Loads the timed case, and returns what undoes a call that changes these buffers."""
        arguments = self._arguments[TIMED]
        if self._loaded != TIMED:
            arguments.load()
            self._loaded = TIMED
        return partial(arguments.restore, changes) if changes else None

    def check(self, call: Call, case: int) -> tuple[float, set[int]]:
        """Runs one case. Returns the call's duration, and the input buffers that it changes."""
        arguments, self._loaded = self._arguments[case], None
        arguments.load()
        if not self._written:
            on_jax = self._kernel.backend == "jax"
            for result in self._cases[case].results:
                (arrays.poison_free_jax_memory if on_jax else arrays.poison_free_memory)(result)
        started = time.perf_counter()
        returned = call()
        self._backend.finish(returned)
        duration_s = time.perf_counter() - started

        if arguments.used_up:
            raise InputError(
                "The callable donates an argument that its bind() was given, so it can run only "
                "once. Leave out bind(), and donated arguments are replaced after each call."
            )
        if (position := arguments.overrun()) is not None:
            raise Fault(Status.WRONG_RESULT, f"Wrote outside the bounds of argument {position}.")
        written = [arguments.given[i] for i in self._written]
        drawn = self._cases[case]
        results = trees.named(written) or trees.matched(_returned(returned, drawn), drawn.tree)
        self._compare(results, drawn.expected)
        changes = arguments.changed()
        arguments.restore(changes)
        self._loaded = case
        return duration_s, changes

    def undeclared(self, changes: set[int]) -> set[int]:
        """The positions of the arguments among `changes` that the kernel does not say it writes."""
        return {
            position
            for arguments in self._arguments
            for position in arguments.undeclared(changes, self._written)
        }

    def _compare(self, results: trees.Named, expected: tuple[NDArray[Any], ...]) -> None:
        for i, (name, result) in enumerate(results):
            wrong = compare.mismatch(
                arrays.to_numpy(result), expected[i], self._scales[i], self._tolerances[i]
            )
            if wrong:
                raise Fault(Status.WRONG_RESULT, f"{name} {wrong}.")


def _returned(returned: Any, case: _Case) -> list[Any]:
    if returned is None:
        raise Fault(
            Status.WRONG_RESULT,
            "Returned nothing. A kernel that writes into an argument declares it with "
            "outputs=[...] or inplace=[...].",
        )
    single, wanted = case.bare and not isinstance(returned, tuple), len(case.tree)
    got = [returned] if single else list(_as_tuple(returned))
    if len(got) != wanted:
        raise Fault(Status.WRONG_RESULT, f"Returned {len(got)} results, not {wanted}.")
    return got


def _as_tuple(value: Any) -> tuple[Any, ...]:
    many = isinstance(value, tuple) or (
        isinstance(value, list) and any(map(arrays.is_array, value))
    )
    return tuple(value) if many else (value,)

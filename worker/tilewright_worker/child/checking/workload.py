"""One shape's arguments and right answers, and the check of a config against them."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel
from tilewright_core.trial import Status
from tilewright_core.values import Shape
from tilewright_core.wording import count
from tilewright_worker.backends import Backend
from tilewright_worker.child.blame import on_the_kernel
from tilewright_worker.child.checking import arrays, cases, compare, oracles, pieces, rules, trees
from tilewright_worker.child.checking.arguments import Arguments
from tilewright_worker.child.checking.cases import InputCase
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import Call

TIMED = 1
"""The case that is timed."""
_FEW_ELEMENTS = 32
"""Fewer than this may all fall near zero by chance, and so understate their scale."""
_DRAWS_FOR_SCALE = 16
_ENOUGH_ELEMENTS = 256
"""With fewer than this, a fault of 1% or 2% looks like rounding to 16 bits."""
_MAX_DRAWS = 64
_PROBED_DRAWS = 6
_EXTRA_S = 1.0
_EXTRA_BYTES = 2**28


@contextmanager
def _explaining_a_full_device() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, InputError) as error:
        torch = sys.modules.get("torch")
        cause = error.__context__ if isinstance(error, InputError) else error
        if not torch or not isinstance(cause, torch.OutOfMemoryError):
            raise
        raise InputError(
            "The device has too little memory to check this shape. That takes three copies of the "
            "arguments (two sets of inputs, and the kernel's own), three of the results, and what "
            f"the reference needs. {str(cause)[:300]}"
        ) from None


class Workload:
    """Two cases share their buffers, so a stale or cached result is wrong for one of them."""

    def __init__(
        self,
        kernel: Kernel,
        shape: Shape,
        backend: Backend,
        default: Callable[[], Any] | None = None,
        epsilon: float = 0.0,
    ) -> None:
        """`default` builds the default config's callable, for a kernel with no reference.

        `epsilon` is that of a type which the kernel is known to compute in, such as TF32.
        """
        self._kernel, self._backend, self._epsilon = kernel, backend, epsilon
        self._written = [*kernel.outputs, *kernel.inplace]
        if self._written and kernel.backend == "jax":
            raise InputError(
                "JAX arrays cannot be written to, so a JAX kernel returns its results and has no "
                "outputs= or inplace=. To reuse an argument's memory, donate it."
            )
        if kernel.reference:
            self._prepare(shape, oracles.ReferenceOracle(kernel, backend))
            return
        assert default
        oracle = oracles.DefaultOracle(kernel, backend, default)
        self._prepare(shape, oracle)
        with on_the_kernel(oracles.NO_REFERENCE):
            self._refuse_unsteady(oracle.function)

    def _refuse_unsteady(self, function: Callable[..., Any]) -> None:
        try:
            self.check(self.bind(function, 0), 0)
        except Fault as fault:
            raise InputError(
                f"{oracles.NO_REFERENCE} disagrees with itself from one run to the next. Give it a "
                f"reference=, or a tolerance= if it is meant to vary. {fault.message}"
            ) from None

    @_explaining_a_full_device()
    def _prepare(self, shape: Shape, oracle: cases.Oracle) -> None:
        kernel = self._kernel
        draw = partial(cases.draw, kernel, shape, self._backend, oracle)
        first = draw(0)
        started = time.perf_counter()
        draws = [first, draw(1)]
        affordable = min(
            _EXTRA_S / (time.perf_counter() - started), _EXTRA_BYTES / (first.nbytes + 1)
        )
        declared = rules.declared(kernel, first)
        wanted = max(map(_draws_for, declared, map(pieces.count, first.expected)))
        draws += map(draw, range(2, min(wanted, 2 + int(affordable))))
        oracle.vet(draws)
        probes = draws[: _PROBED_DRAWS if wanted > 2 else 1]
        self._rules = [
            replace(rule, input_epsilon=max(rule.input_epsilon, self._epsilon))
            for rule in rules.probed(kernel, oracle, declared, probes)
        ]
        self._expected = [
            [self._expect(draws, case, i) for i in range(len(declared))] for case in (0, 1)
        ]
        self._stacks = {
            i: compare.stacked([each.expected[i] for each in draws], rule)
            for i, rule in enumerate(self._rules)
            if _is_in_doubt(rule, pieces.count(first.expected[i]))
            and len({each.expected[i].shape for each in draws}) == 1
        }
        self._cases = draws if self._stacks else draws[:2]
        shared = Arguments(first.inputs, kernel.outputs)
        self._arguments = shared, Arguments(draws[1].inputs, kernel.outputs, shared)
        self._functions: WeakKeyDictionary[Call, Callable[..., Any]] = WeakKeyDictionary()
        self._loaded: int | None = None

    def _expect(self, draws: list[InputCase], case: int, i: int) -> compare.Expected:
        want = draws[case].expected[i]
        others = [each.expected[i] for each in draws if each is not draws[case]]
        small = pieces.count(want) < _ENOUGH_ELEMENTS
        return compare.Expected(want, self._rules[i], others if small else ())

    @property
    def nbytes(self) -> int:
        return sum(int(buffer.array.nbytes) for buffer in self._arguments[TIMED].buffers)

    def bind(self, function: Callable[..., Any], case: int) -> Call:
        call = self._arguments[case].bind(function)
        if self._stacks:
            with suppress(TypeError):  # A built-in callable may take no weak reference.
                self._functions[call] = function
        return call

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
        duration_s, results = self._run(call, arguments, self._cases[case])
        with _explaining_a_full_device():
            for (name, result), expected in zip(results, self._expected[case], strict=True):
                if wrong := expected.mismatch(result):
                    raise Fault(Status.WRONG_RESULT, f"{name} {wrong}.")
            changes = arguments.changed()
        wants = self._cases[case].expected
        unsure = any(
            not np.array_equal(arrays.to_numpy(results[i][1]).ravel(), wants[i].ravel())
            for i in self._stacks
        )
        if unsure and call in self._functions and duration_s * len(self._cases) < _EXTRA_S:
            self._check_all_draws(self._functions[call])
            arguments.load()
        else:
            arguments.restore(changes)
        self._loaded = case
        return duration_s, changes

    def run(self, call: Call, case: int) -> tuple[float, set[int]]:
        """As `check`, whatever the results."""
        arguments, self._loaded = self._arguments[case], None
        arguments.load()
        self._backend.finish(None)
        started = time.perf_counter()
        self._backend.finish(call())
        return time.perf_counter() - started, arguments.changed()

    def _check_all_draws(self, function: Callable[..., Any]) -> None:
        """Judges each small result by its errors over many sets of inputs."""
        rows: dict[int, list[Any]] = {i: [] for i in self._stacks}
        for drawn in self._cases:
            arguments = Arguments(drawn.inputs, self._kernel.outputs, self._arguments[0])
            _, results = self._run(arguments.bind(function), arguments, drawn)
            for i, row in rows.items():
                got, want = arrays.to_numpy(results[i][1]), drawn.expected[i]
                if got.size != want.size:
                    raise Fault(Status.WRONG_RESULT, f"{results[i][0]} changes its size.")
                row.append(got.reshape(want.shape).copy())
        for i, stack in self._stacks.items():
            name, result = results[i]
            if wrong := stack.compare(np.stack(rows[i]), arrays.float_type(result)):
                raise Fault(
                    Status.WRONG_RESULT,
                    f"{name}, stacked over {len(self._cases)} sets of inputs, {wrong}.",
                )

    def _run(self, call: Call, arguments: Arguments, drawn: InputCase) -> tuple[float, trees.Named]:
        arguments.load()
        drawn.poison_free_memory(self._kernel)
        self._backend.finish(None)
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
            raise Fault(
                Status.WRONG_RESULT, f"Wrote outside the bounds of {self._argument(position)}."
            )
        got = cases.written_by(self._kernel, arguments.given) or _returned(returned, drawn)
        if self._written and len(got) < len(drawn.tree):
            got += oracles.besides(returned, got)
        if len(got) != len(drawn.tree):
            raise Fault(
                Status.WRONG_RESULT, f"Returned {count(len(got), 'result')}, not {len(drawn.tree)}."
            )
        return duration_s, trees.matched(got, drawn.tree)

    def _argument(self, position: int) -> str:
        return f"argument {position}"

    def undeclared(self, changes: set[int]) -> set[int]:
        """The positions of the arguments among `changes` that the kernel does not say it writes."""
        return {
            position
            for arguments in self._arguments
            for position in arguments.undeclared(changes, self._written)
        }


def _is_in_doubt(rule: compare.ResultRule, size: int) -> bool:
    """Whether one set of inputs is too little to tell this result's rounding from a fault."""
    if not rule.reference or rule.reference.is_exponent or rule.tolerance is not None:
        return False
    epsilon = max(rule.precision(kind).epsilon for kind in (None, *rule.stores))
    return 0 < size < _ENOUGH_ELEMENTS and epsilon > 1e-4


def _draws_for(rule: compare.ResultRule, size: int) -> int:
    needed = _DRAWS_FOR_SCALE if rule.reference and 0 < size < _FEW_ELEMENTS else 2
    if _is_in_doubt(rule, size):
        return max(needed, min(_MAX_DRAWS, math.ceil(2 * _ENOUGH_ELEMENTS / size)))
    return needed


def _returned(returned: Any, case: InputCase) -> list[Any]:
    if returned is None:
        raise Fault(
            Status.WRONG_RESULT,
            "Returned nothing. A kernel that writes into an argument declares it with "
            "outputs=[...] or inplace=[...].",
        )
    single = case.bare and not isinstance(returned, tuple)
    return [returned] if single else list(cases.as_tuple(returned))

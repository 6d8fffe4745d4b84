"""What the supervisor can ask of a child."""

import base64
import math
import os
import random
import statistics
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from tilewright_core.codec import from_data, to_data
from tilewright_core.errors import InputError
from tilewright_core.kernel import default_for, space_for
from tilewright_core.target import Target
from tilewright_core.trial import Description, Status
from tilewright_core.values import Config, Shape, canonical
from tilewright_worker.backends import Backend, open_backend
from tilewright_worker.child import loading, stopping, usage
from tilewright_worker.child.blame import CheckedConfig, CheckedShape, on_the_config, on_the_kernel
from tilewright_worker.child.candidate import Candidate
from tilewright_worker.child.forking import SLOW_IMPORTS
from tilewright_worker.child.imports import ImportLog
from tilewright_worker.child.listed import ListedValues
from tilewright_worker.child.placement import MovableWorkload
from tilewright_worker.child.watched_config import WatchedConfig
from tilewright_worker.frontends.triton.interpreter import refuse_interpreter
from tilewright_worker.sandbox.faults import Fault, NeedsCores
from tilewright_worker.timers import open_timer, timing_mode

_MAX_BINARY_BYTES = 64 * 2**20
_RECHECK_S = 0.1
"""A config slower than this is checked again after timing only if it becomes a finalist."""


class Operations:
    """Called in the order load, then describe or prepare, then the rest. All results are JSON."""

    def __init__(self, marker: int, imports: ImportLog) -> None:
        self._marker, self._imports = marker, imports
        self._backend: Backend | None = None
        self._candidates: dict[str, Candidate] = {}
        self._order = random.Random()
        self._openmp = usage.OpenMp()

    def load(
        self, path: str, entry: str, version: str, target: dict[str, str], refuses_threads: bool
    ) -> str:
        self._order.seed()  # A fork would otherwise repeat its siblings' order.
        self._target, self._refuses_threads = from_data(Target, target), refuses_threads
        before = set(os.environ.items())
        if path:
            self._kernel, self._version = loading.load_file(Path(path), entry), version
        else:
            self._kernel, self._version = loading.load_built_in(entry)
        self._exported = dict(set(os.environ.items()) - before)
        self._timing = timing_mode(self._kernel, self._target)
        self._listed = ListedValues(self._kernel, self._target)
        return self._version

    def slow_imports(self) -> dict[str, Any]:
        """What forks could inherit, and the variables that the kernel may have set for it."""
        modules = [name for name in SLOW_IMPORTS if name in sys.modules]
        exported = self._exported if set(modules) - {"tilewright"} else {}
        return {"modules": modules, "environment": exported}

    def describe(self, shapes: list[Shape], programs: bool, libraries: list[str]) -> Any:
        kernel, here = self._kernel, self._target.kind in self._kernel.devices
        described = loading.describe_shapes(kernel, shapes, self._target, programs) if here else ()
        return to_data(
            Description(
                name=kernel.name,
                version=self._version,
                device_kinds=kernel.devices,
                compiles=kernel.compile is not None,
                target=self._target,
                timing=self._timing,
                shape_defaults=dict(kernel.shape_defaults),
                shapes=described,
                installed=self._imports.look_up(libraries),
                fixed_space=not any(
                    map(callable, (kernel.space, kernel.constraints, kernel.default))
                ),
            )
        )

    def ping(self) -> None:
        pass

    def self_test(self) -> None:
        with on_the_config(Status.CRASH):
            self._open_device().self_test()

    def _open_device(self) -> Backend:
        backend = open_backend(self._kernel, self._target)
        self._backend, self._timer = backend, open_timer(self._timing)
        return backend

    def prepare(self, shape: Shape) -> int:
        """Returns the size of the arguments."""
        self._candidates.clear()
        vars(self).pop("_workload", None)
        backend = self._backend or self._open_device()
        self._shape = shape
        with on_the_kernel("Preparing the inputs"):
            self._workload = MovableWorkload(self._kernel, CheckedShape(shape), backend)
        self._best = 0.0
        return self._workload.nbytes

    def compile(self, shape: Shape, config: Config) -> str:
        assert self._kernel.compile
        config = self._listed.of(shape, config)
        with on_the_config(Status.COMPILE_ERROR):
            binary = self._kernel.compile(CheckedShape(shape), CheckedConfig(config), self._target)
        if not isinstance(binary, bytes):
            raise InputError(f"compile= must return bytes, not {type(binary).__name__}.")
        if len(binary) > _MAX_BINARY_BYTES:
            raise Fault(Status.INVALID, f"Its binary is over {_MAX_BINARY_BYTES >> 20} MiB.")
        return base64.b64encode(binary).decode()

    def build(self, config: Config, binary: str | None) -> dict[str, float]:
        key, config = canonical(config), self._listed.of(self._shape, config)
        started, on_cpu = time.perf_counter(), self._target.kind == "cpu"
        self._threads = threading.active_count()
        self._reads: set[str] = set()
        content = [] if binary is None else [base64.b64decode(binary)]
        make = partial(self._make, self._shape, config, self._reads, *content)
        self._candidates[key] = Candidate(make, self._workload, self._timer, on_cpu)
        return {"build_s": time.perf_counter() - started}

    def _make(self, shape: Shape, config: Config, reads: set[str], *binary: bytes) -> Any:
        function = self._kernel.build(CheckedShape(shape), WatchedConfig(config, reads), *binary)
        if self._refuses_threads:
            self._openmp.reveal()
        return function

    def check(self, config: Config) -> dict[str, float]:
        started = time.perf_counter()
        sample_s = self._candidates[canonical(config)].qualify()
        refuse_interpreter()
        return {"check_s": time.perf_counter() - started, "sample_s": sample_s}

    def time_paired(self, configs: list[Config], budget_s: float) -> dict[str, Any]:
        """Times a candidate in pairs with the reference config, if any, and then forgets it."""
        candidate, *others = field = self._field(configs)
        self._candidates = dict(zip(map(canonical, configs[1:]), others, strict=True))
        samples: list[list[float]] = [[] for _ in field]
        ratios: list[float] = []
        self._refuse_clobbering(0, configs, field)
        started, order = time.perf_counter(), list(range(len(field)))
        while True:
            # A first build may be slow only for what it imports, so the reference's is the guide.
            guides = field if others and ratios else others
            length = max((candidate.run_length for candidate in guides), default=1)
            for i in order:
                with _as_reference() if i else nullcontext():
                    samples[i] += [field[i].sample() for _ in range(length)]
                if not i and length > 1:
                    _check_if_quick(candidate)  # While its settings are still in force.
            order.reverse()  # Neither gains from following the other.
            beside = samples[1] if others else [1.0] * len(samples[0])
            ratios = [math.log(a / b) for a, b in zip(samples[0], beside, strict=True)]
            leak = candidate.leak()
            best = self._best if others else math.inf
            if leak or stopping.is_enough(ratios, best, time.perf_counter() - started, budget_s):
                break
        if leak and others and not others[0].leak():
            raise Fault(Status.CRASH, leak)
        if length == 1:
            _check_if_quick(candidate)
        self._refuse_clobbering(0, configs, field)
        self._refuse_threads(candidate)
        for reference in others:
            with _as_reference():
                reference.renew()
                reference.check(1)
            self._best = min(self._best, statistics.median(ratios))
        untidy = bool(leak) or threading.active_count() > self._threads
        return {
            "samples": samples,
            "note": leak or "",
            "untidy": untidy,
            "reads": sorted(self._reads),
        }

    def move(self, configs: list[Config]) -> None:
        """Gives these configs new buffers, and forgets the others."""
        keys = set(map(canonical, configs))
        self._candidates = {key: one for key, one in self._candidates.items() if key in keys}
        with on_the_kernel("Copying the inputs"):
            self._workload.move()

    def block(self, configs: list[Config], turns: int) -> list[list[float]]:
        """Times each config `turns` times, in a new order each turn."""
        field = self._field(configs)
        samples: list[list[float]] = [[] for _ in field]
        for _, candidate in self._shuffled(field):
            candidate.renew()
        for _ in range(turns):
            for i, candidate in self._shuffled(field):
                samples[i].append(candidate.sample())
        return samples

    def verify(self, configs: list[Config]) -> None:
        for _, candidate in self._shuffled(self._field(configs)):
            candidate.check(0)
            candidate.check(1)

    def compare(self, configs: list[Config], leaks: bool) -> None:
        """Fails a config for side effects that its rivals do not have."""
        field = self._field(configs)
        # A leak that all of them have is the kernel's, and decides nothing between them.
        leaks = leaks and not all(candidate.leak() for candidate in field)
        for i, candidate in self._shuffled(field):
            self._refuse_clobbering(i, configs, field)
            if leaks and (leak := candidate.leak()):
                raise Fault(Status.CRASH, leak, harmless=True)

    def _refuse_clobbering(self, i: int, configs: list[Config], field: list[Candidate]) -> None:
        """Callers rely on the inputs that the default, or failing that any rival, leaves alone."""
        if not (changed := field[i].clobbers):
            return
        with on_the_kernel("Reading the kernel's space"):
            shape = CheckedShape(self._shape)
            space = space_for(self._kernel, shape, self._target)
            default = canonical(default_for(self._kernel, shape, self._target, space))
        models = [one for c, one in zip(configs, field, strict=True) if canonical(c) == default]
        if changed := changed - set.intersection(*(one.clobbers for one in models or field)):
            raise Fault(
                Status.WRONG_RESULT,
                f"Changed argument {min(changed)}, which "
                f"{'the default' if models else 'another config'} leaves alone. "
                "If callers expect that, declare it with inplace=[...].",
                harmless=True,
            )

    def _refuse_threads(self, candidate: Candidate) -> None:
        # JAX hands every call to a thread of its own, and sizes its pool by the cores that it has.
        suspect = self._refuses_threads and candidate.is_threaded and "jax" not in sys.modules
        if suspect and usage.threads_come_to_rest():
            raise NeedsCores(
                "The kernel runs on several threads, and its worker has one core. Say how many "
                "cores it will have with --cores N (cores=N in Python; with a server, on "
                "`tilewright workers`). --cores 1 tunes it for one."
            )

    def _field(self, configs: list[Config]) -> list[Candidate]:
        return [self._candidates[canonical(config)] for config in configs]

    def _shuffled(self, field: Sequence[Candidate]) -> Iterator[tuple[int, Candidate]]:
        """Leaves a mark of whose turn it is, by which the supervisor can blame a crash."""
        for i in self._order.sample(range(len(field)), len(field)):
            os.pwrite(self._marker, bytes([i]), 0)
            yield i, field[i]


def _check_if_quick(candidate: Candidate) -> None:
    if candidate.call_s < _RECHECK_S:
        candidate.check(0)


@contextmanager
def _as_reference() -> Iterator[None]:
    """The reference config worked before the candidate ran, so its failure is the candidate's."""
    try:
        yield
    except Fault as fault:
        raise fault.of_the_reference() from None

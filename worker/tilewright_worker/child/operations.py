"""What the supervisor can ask of a child."""

import base64
import math
import os
import random
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from tilewright_core.codec import from_data, to_data
from tilewright_core.errors import InputError
from tilewright_core.target import Target
from tilewright_core.trial import Description, Status
from tilewright_core.values import Config, Shape, canonical
from tilewright_worker.backends import Backend, open_backend, refuse_interpreter, timing_mode
from tilewright_worker.child import loading, stopping
from tilewright_worker.child.blame import CheckedConfig, CheckedShape, on_the_config, on_the_kernel
from tilewright_worker.child.contender import Contender
from tilewright_worker.child.watched_config import WatchedConfig
from tilewright_worker.child.workload import Workload
from tilewright_worker.faults import Fault

_MAX_BINARY_BYTES = 64 * 2**20
_RECHECK_S = 0.1
"""A config slower than this is checked again after timing only if it becomes a finalist."""


class Operations:
    """Called in the order load, then describe or prepare, then the rest. All results are JSON."""

    def __init__(self, marker: int) -> None:
        self._marker = marker
        self._backend: Backend | None = None
        self._contenders: dict[str, Contender] = {}
        self._order = random.Random(0)

    def load(self, path: str, entry: str, version: str, target: dict[str, str]) -> str:
        self._target = from_data(Target, target)
        if path:
            self._kernel, self._version = loading.load_file(Path(path), entry), version
        else:
            self._kernel, self._version = loading.load_built_in(entry)
        return self._version

    def describe(self, shapes: list[Shape], programs: bool = False) -> Any:
        kernel, here = self._kernel, self._target.kind in self._kernel.devices
        described = loading.describe_shapes(kernel, shapes, self._target, programs) if here else ()
        return to_data(
            Description(
                name=kernel.name,
                version=self._version,
                device_kinds=kernel.devices,
                compiles=kernel.compile is not None,
                target=self._target,
                timing=timing_mode(kernel, self._target),
                shape_defaults=dict(kernel.shape_defaults),
                shapes=described,
                fixed_space=not any(
                    map(callable, (kernel.space, kernel.constraints, kernel.default))
                ),
            )
        )

    def ping(self) -> None:
        pass

    def self_test(self) -> None:
        with on_the_config(Status.CRASH):
            self._backend = open_backend(self._kernel, self._target)
            self._backend.self_test()

    def prepare(self, shape: Shape) -> int:
        """Returns the size of the arguments."""
        self._contenders.clear()
        vars(self).pop("_workload", None)
        self._backend = self._backend or open_backend(self._kernel, self._target)
        self._shape = shape
        with on_the_kernel("Preparing the inputs"):
            self._workload = Workload(self._kernel, CheckedShape(shape), self._backend)
        self._best = 0.0
        return self._workload.nbytes

    def compile(self, shape: Shape, config: Config) -> str:
        assert self._kernel.compile
        with on_the_config(Status.COMPILE_ERROR):
            binary = self._kernel.compile(CheckedShape(shape), CheckedConfig(config), self._target)
        if not isinstance(binary, bytes):
            raise InputError(f"compile= must return bytes, not {type(binary).__name__}.")
        if len(binary) > _MAX_BINARY_BYTES:
            raise Fault(Status.INVALID, f"Its binary is over {_MAX_BINARY_BYTES >> 20} MiB.")
        return base64.b64encode(binary).decode()

    def build(self, config: Config, binary: str | None) -> dict[str, float]:
        assert self._backend
        started, key = time.perf_counter(), canonical(config)
        self._threads = threading.active_count()
        self._reads: set[str] = set()
        content = [] if binary is None else [base64.b64decode(binary)]
        make = partial(self._make, self._shape, config, self._reads, *content)
        self._contenders[key] = Contender(make, self._workload, self._backend)
        return {"build_s": time.perf_counter() - started}

    def _make(self, shape: Shape, config: Config, reads: set[str], *binary: bytes) -> Any:
        return self._kernel.build(CheckedShape(shape), WatchedConfig(config, reads), *binary)

    def check(self, config: Config) -> dict[str, float]:
        started = time.perf_counter()
        sample_s = self._contenders[canonical(config)].qualify()
        refuse_interpreter()
        return {"check_s": time.perf_counter() - started, "sample_s": sample_s}

    def race(self, configs: list[Config], budget_s: float) -> dict[str, Any]:
        """Times a candidate in pairs with the reference config, if any, and then forgets it."""
        candidate, *others = field = self._field(configs)
        self._contenders = dict(zip(map(canonical, configs[1:]), others, strict=True))
        samples: list[list[float]] = [[] for _ in field]
        ratios: list[float] = []
        started = time.perf_counter()
        while True:
            # Each goes first in every other turn, so neither gains from following the other.
            for i in range(len(field))[:: -1 if len(ratios) % 2 else 1]:
                with _as_witness() if i else nullcontext():
                    samples[i].append(field[i].sample())
            ratios.append(math.log(samples[0][-1] / (samples[1][-1] if others else 1.0)))
            leak = candidate.leak()
            best = self._best if others else math.inf
            if leak or stopping.is_enough(ratios, best, time.perf_counter() - started, budget_s):
                break
        if leak and others and not others[0].leak():
            raise Fault(Status.CRASH, leak)
        if candidate.call_s < _RECHECK_S:
            candidate.check(0)
        for reference in others:
            with _as_witness():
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

    def block(self, configs: list[Config], turns: int) -> list[list[float]]:
        """Times each config `turns` times, in a new order each turn."""
        field = self._field(configs)
        samples: list[list[float]] = [[] for _ in field]
        for _, contender in self._shuffled(field):
            contender.renew()
        for _ in range(turns):
            for i, contender in self._shuffled(field):
                samples[i].append(contender.sample())
        # A leak that all of them have is the kernel's, and decides nothing between them.
        if not all(contender.leak() for contender in field):
            for _, contender in self._shuffled(field):
                if leak := contender.leak():
                    raise Fault(Status.CRASH, leak, harmless=True)
        return samples

    def verify(self, configs: list[Config]) -> None:
        for _, contender in self._shuffled(self._field(configs)):
            contender.check(0)
            contender.check(1)

    def _field(self, configs: list[Config]) -> list[Contender]:
        return [self._contenders[canonical(config)] for config in configs]

    def _shuffled(self, field: Sequence[Contender]) -> Iterator[tuple[int, Contender]]:
        """Leaves a mark of whose turn it is, by which the supervisor can blame a crash."""
        for i in self._order.sample(range(len(field)), len(field)):
            os.pwrite(self._marker, bytes([i]), 0)
            yield i, field[i]


@contextmanager
def _as_witness() -> Iterator[None]:
    """The reference config worked before the candidate ran, so its failure is the candidate's."""
    try:
        yield
    except Fault as fault:
        raise fault.of_a_witness() from None

"""One config, built for one shape: checked, sampled and watched for leaks."""

import gc
import math
import os
import time
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import psutil

from tilewright_core.errors import InputError
from tilewright_core.trial import Status
from tilewright_worker.child.blame import on_the_config
from tilewright_worker.child.checking.workload import TIMED, Workload
from tilewright_worker.child.usage import Usage
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import Timer

SAMPLE_S = 0.0005
"""Calls are batched to last this long: well above the clock's grain, and below a time slice."""
_MAX_REPEATS = 10_000
_CHEAP_S = 0.01
_MAX_RUN = 8
_RETAKES = 8
"""In hand at most. Clean samples earn them back, so a kernel that is always preempted runs out."""
_RETAKE_S = 1.0
"""What the retakes of one sample may take."""
_LEAKS = ((4, 8 * 2**20), (16, 2**20))
"""Steady growth is a leak once it has lasted this many samples and come to this many bytes."""

_process = cache(psutil.Process)


def _resident_bytes() -> int:
    return int(_process(os.getpid()).memory_info().rss)  # This may be a fork of the importer.


class Candidate:
    _built_last: ClassVar[object] = None

    def __init__(
        self,
        make: Callable[[], Any],
        workload: Workload,
        timer: Timer,
        on_cpu: bool = True,
        judged: bool = True,
    ) -> None:
        """A baseline is not `judged`: it has a precision, and a way to give results, of its own."""
        self._run = workload.check if judged else workload.run
        self._make, self._workload, self._timer = make, workload, timer
        self._changes: set[int] = set()
        self._growth: list[int] = []
        self._repeats = 1
        self._on_cpu, self._retakes, self._threaded = on_cpu, _RETAKES, 0
        self._make_s = math.inf
        self.call_s = 0.0
        started = time.perf_counter()
        self._build()
        self._build_s = time.perf_counter() - started

    def _run_make(self) -> Any:
        started = time.perf_counter()
        with on_the_config(Status.COMPILE_ERROR):
            function = self._make()
        self._make_s = min(self._make_s, time.perf_counter() - started)
        Candidate._built_last = self._make
        return function

    def _build(self) -> None:
        self._function = function = self._run_make()
        if not callable(function):
            raise InputError(
                f"The kernel function must return the callable to time, not {function!r:.60}."
            )
        self._bind()

    def _bind(self) -> None:
        with on_the_config(Status.COMPILE_ERROR):
            self._calls = [self._workload.bind(self._function, case) for case in (0, 1)]

    def _take_the_stage(self) -> None:
        """Runs the kernel function again, for any process-wide setting that it makes.

        Otherwise a thread count or a library's switch would stay as the config built last left it.
        """
        if Candidate._built_last is not self._make:
            self._run_make()

    @property
    def run_length(self) -> int:
        """How many samples to take on end, so that taking the stage is not most of the work."""
        if self._make_s < _CHEAP_S:
            return 1
        return min(_MAX_RUN, math.ceil(self._make_s / max(self.call_s, SAMPLE_S)))

    @property
    def clobbers(self) -> set[int]:
        """The positions of the arguments that it changes, and that are declared only as inputs."""
        return self._workload.undeclared(self._changes)

    @property
    def is_threaded(self) -> bool:
        """Whether other threads worked during most of its samples."""
        return self._threaded > 0

    def check(self, case: int) -> float:
        self._take_the_stage()
        with on_the_config(Status.CRASH):
            duration_s, changed = self._run(self._calls[case], case)
        self._changes |= changed
        return duration_s

    def qualify(self) -> float:
        """Checks both cases and sizes the batch. Returns what one sample will take."""
        first_s = self.check(0)
        self.call_s = each_s = self.check(1)
        # A first call that compiles is part of what a rebuild would cost.
        self._build_s += max(0.0, first_s - 1.5 * self.call_s)
        if self.call_s < SAMPLE_S:
            started = time.perf_counter()
            self._time(3)
            each_s = (time.perf_counter() - started) / 3
        self._repeats = min(_MAX_REPEATS, math.ceil(SAMPLE_S / max(each_s, 1e-9)))
        return each_s * (self._repeats + (self._repeats > 1))

    def renew(self) -> None:
        """Takes up the workload's present buffers, and builds again where that is cheap.

        One lucky placement in memory then does not last.
        """
        if self._build_s < _CHEAP_S:
            self._build()
        else:
            self._take_the_stage()
            self._bind()
        if self.call_s < _CHEAP_S:
            self._time(1)

    def sample(self) -> float:
        """One that was preempted is taken again. If they all are, the shortest is the least off."""
        self._take_the_stage()
        deadline, shortest_ns = time.perf_counter() + _RETAKE_S, math.inf
        while True:
            time_ns, usage = self._sample()
            if not (self._on_cpu and usage.preempted):
                self._retakes = min(_RETAKES, self._retakes + 2)
                return time_ns
            shortest_ns = min(shortest_ns, time_ns)
            if not self._retakes or time.perf_counter() + usage.own_s > deadline:
                return shortest_ns
            self._retakes -= 1

    def _sample(self) -> tuple[float, Usage]:
        before = _resident_bytes()
        if self._repeats > 1:
            self._time(1)  # The config before this one has had the caches and branch predictors.
        start = Usage.now()
        time_ns = self._time(self._repeats)
        usage = start.since()
        self._growth.append(_resident_bytes() - before)
        self._threaded += 1 if usage.threaded else -1
        if not 0 < time_ns < math.inf:
            raise Fault(Status.CRASH, f"The timer read {time_ns} ns, which is not a time.")
        return time_ns, usage

    def _time(self, repeats: int) -> float:
        reset = self._workload.for_timing(self._changes)
        with on_the_config(Status.CRASH):
            return self._timer.time_ns(self._calls[TIMED], repeats, reset)

    def leak(self) -> str | None:
        """Says how much is leaking, when nearly every recent sample has grown the process."""
        growth = self._growth[-128:]
        steady = sum(grown > 0 for grown in growth) >= 0.8 * len(growth)
        if not (steady and any(len(growth) >= n and sum(growth) >= size for n, size in _LEAKS)):
            return None
        before = _resident_bytes()
        gc.collect()
        if before - _resident_bytes() > sum(growth) / 4:
            self._growth.clear()
            return None
        calls = len(growth) * (self._repeats + (self._repeats > 1))
        return f"Leaks memory: {sum(growth) / 2**20:,.0f} MiB in {calls:,} calls."

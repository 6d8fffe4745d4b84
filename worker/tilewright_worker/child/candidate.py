"""One config, built for one shape: checked, sampled and watched for leaks."""

import gc
import math
import os
import statistics
import time
import timeit
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import psutil

from tilewright_core.errors import InputError
from tilewright_core.target import Target
from tilewright_core.trial import Status
from tilewright_worker.child import streams
from tilewright_worker.child.blame import on_the_config
from tilewright_worker.child.checking.workload import TIMED, Workload
from tilewright_worker.child.placement import MovableWorkload
from tilewright_worker.child.replays import CapturedCalls
from tilewright_worker.child.timed_part import PartTimer
from tilewright_worker.child.usage import Usage
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import Timer
from tilewright_worker.timers.events_cold_l2 import ColdEventTimer
from tilewright_worker.timers.events_warm import WarmEventTimer
from tilewright_worker.timers.graphs import GraphTimer

SAMPLE_S = 0.0005
"""Calls are batched to last this long: well above the clock's grain, and below a time slice."""
_FULL, _MOST_GROWTH = 0.8, 8
"""A batch grows, by at most so many times in a step, until it lasts this share of `SAMPLE_S`."""
_CHEAP_S = 0.01
_MAX_RUN = 8
_RETAKES = 8
"""In hand at most. Clean samples earn them back, so a kernel that is always preempted runs out."""
_RETAKE_S = 1.0
"""What the retakes of one sample may take."""
_LEAKS = ((4, 8 * 2**20), (16, 2**20))
"""Steady growth is a leak once it has lasted this many samples and come to this many bytes."""
_PROBES = 3
_CPU = Target("cpu")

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
        target: Target = _CPU,
        judged: bool = True,
    ) -> None:
        """A baseline is not `judged`: it has a precision, and a way to give results, of its own."""
        self._run, self._judged = workload.check if judged else workload.run, judged
        self._make, self._workload, self._timer = make, workload, timer
        self._changes: set[int] = set()
        self._growth: list[int] = []
        self._repeats = 1
        self._target, self._retakes, self._threaded = target, _RETAKES, 0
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
        self._captured: CapturedCalls | None = None
        vars(self).pop("_part", None)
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
        if not changed <= self._changes:
            self._changes, self._captured = self._changes | changed, None
        return duration_s

    def check_replay(self) -> None:
        """In a graph mode, checks the very graph that is timed."""
        with on_the_config(Status.CRASH):
            if captured := self._graph():
                captured.check(self._judged)

    def check_streams(self) -> None:
        """A graph's check does this too, since it holds only what is in its stream's order."""
        if self._judged and isinstance(self._timer, ColdEventTimer | WarmEventTimer):
            assert isinstance(self._workload, MovableWorkload)
            with on_the_config(Status.CRASH):
                streams.check_order(self._calls[TIMED], self._workload)

    def qualify(self) -> float:
        """Checks both cases and sizes the batch. Returns what one sample will take.

        That rests on no single reading. A confirmation is planned from it, and one stall of the
        host would cost it most of its calls.
        """
        first_s = self.check(0)
        self.call_s = each_s = min(first_s, self.check(1))
        # A first call that compiles is part of what a rebuild would cost.
        self._build_s += max(0.0, first_s - 1.5 * self.call_s)
        if not self._timer.plain:
            return self._size_by_reading()
        if self.call_s < SAMPLE_S:
            each_s = self._batch_s(_PROBES) / _PROBES
        self._size_batch(each_s)
        return each_s * self._calls_per_sample

    def _size_by_reading(self) -> float:
        """The host's time for a call says little of the device's, or of a sample's."""
        self._repeats = min(_PROBES if self.call_s < _CHEAP_S else 1, self._timer.most_repeats)
        probed, started = self._repeats, time.perf_counter()
        self._size_batch(self._time(probed) / 1e9)
        sample_s = time.perf_counter() - started
        self.check_replay()
        if self._repeats == probed == 1 and sample_s < 2 * self.call_s:
            return sample_s
        return self._batch_s(self._repeats)

    def _batch_s(self, repeats: int) -> float:
        timed = partial(self._time, repeats)
        return min(timeit.repeat(timed, timer=time.perf_counter, repeat=2, number=1))

    def _size_batch(self, each_s: float) -> None:
        self._repeats = min(self._timer.most_repeats, math.ceil(SAMPLE_S / max(each_s, 1e-9)))
        self._captured = None

    @property
    def _calls_per_sample(self) -> int:
        return self._repeats + (self._repeats > 1)

    def renew(self) -> None:
        """Takes up the workload's present buffers, and builds again where that is cheap.

        One lucky placement in memory then does not last.
        """
        if self._build_s < _CHEAP_S:
            self._build()
        else:
            self._take_the_stage()
            self._bind()
        if self.call_s < _CHEAP_S and self._timer.plain:
            self._time(1)
        else:
            with on_the_config(Status.CRASH):
                if self._part:
                    self._part.prepare(self._repeats)
                self._graph()

    def sample(self) -> float:
        """One that was preempted is taken again. If they all are, the shortest is the least off."""
        self._take_the_stage()
        if self._target.kind != "cpu":
            from tilewright_worker.devices.monitor import undisturbed

            return undisturbed(self._target, self._sample)[0]
        deadline, shortest_ns = time.perf_counter() + _RETAKE_S, math.inf
        while True:
            time_ns, usage = self._sample()
            if self._grows(usage.wall_s):
                continue
            if not usage.preempted:
                self._retakes = min(_RETAKES, self._retakes + 2)
                return time_ns
            shortest_ns = min(shortest_ns, time_ns)
            if not self._retakes or time.perf_counter() + usage.own_s > deadline:
                return shortest_ns
            self._retakes -= 1

    def _grows(self, took_s: float) -> bool:
        """Enlarges a batch that has turned out too short, and says whether it did.

        It was sized from its first calls, and a process's very first are the slowest. The config
        that is built first would otherwise spread a sample's fixed cost over the fewest calls, and
        lose to its equal.
        """
        can_grow = self._timer.plain and self._repeats < self._timer.most_repeats
        if not (can_grow and self.call_s and took_s < _FULL * SAMPLE_S):
            return False
        each_s = took_s / self._repeats
        self.call_s = min(self.call_s, each_s)
        self._size_batch(max(each_s, SAMPLE_S / (_MOST_GROWTH * self._repeats)))
        return True

    def _sample(self) -> tuple[float, Usage]:
        before = _resident_bytes()
        if self._repeats > 1 and self._timer.plain:
            self._time(1)  # The config before this one has had the caches and branch predictors.
        start = Usage.now()
        time_ns = self._time(self._repeats)
        usage = self._timer.usage or start.since()
        self._growth.append(_resident_bytes() - before)
        self._threaded += 1 if usage.threaded else -1
        if not 0 < time_ns < math.inf:
            raise Fault(Status.CRASH, f"The timer read {time_ns} ns, which is not a time.")
        return time_ns, usage

    def _time(self, repeats: int) -> float:
        with on_the_config(Status.CRASH):
            if self._part:
                return self._part.time_ns(repeats)
            if captured := self._graph():
                return self._timer.time_ns(captured.replay, repeats, captured.for_timing())
            reset = self._workload.for_timing(self._changes)
            return self._timer.time_ns(self._calls[TIMED], repeats, reset)

    @cached_property
    def _part(self) -> PartTimer | None:
        return PartTimer.of(self._function, self._workload, self._timer)

    def _graph(self) -> CapturedCalls | None:
        if isinstance(self._timer, GraphTimer) and not self._captured and not self._part:
            assert isinstance(self._workload, MovableWorkload)
            self._captured = CapturedCalls(
                self._function, self._workload, self._timer, self._changes, self._repeats
            )
        return self._captured

    @property
    def is_growing(self) -> bool:
        """Whether it may be leaking, which takes more samples to tell."""
        return 0 < len(self._growth) < _LEAKS[-1][0] and self._growth_per_sample() >= 2**20

    def _growth_per_sample(self, last: int = 128) -> float:
        return statistics.median(self._growth[-last:])

    def leaks_like(self, other: Any) -> bool:
        """Whether fresh samples grow the process nearly as fast as those of one that leaks.

        Its own `leak` would not do: two configs reach that threshold at different times.
        """
        for _ in range(_PROBES):
            self.sample()
        mine = self._growth_per_sample(_PROBES) / self._calls_per_sample
        return bool(mine >= other._growth_per_sample() / other._calls_per_sample / 4)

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
        calls = len(growth) * self._calls_per_sample
        return f"Leaks memory: {sum(growth) / 2**20:,.0f} MiB in {calls:,} calls."

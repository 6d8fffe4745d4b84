"""How calls are timed: a timer for each mode of `tilewright_core.timing_modes`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from tilewright_core.kernel import Kernel
from tilewright_core.registry import Registry
from tilewright_core.target import Target
from tilewright_core.timing_modes import chosen_mode
from tilewright_worker.backends import backend_name
from tilewright_worker.child.usage import Usage

Call = Callable[[], Any]


class Timer(ABC):
    """Made with no arguments, once its backend is open. One serves all the configs of a process."""

    plain = True
    """Whether a sample lasts as long as its calls. If not, the timer does its own warming up, and
    batches are sized by what it reads."""
    most_repeats = 10_000
    usage: Usage | None = None
    """That of the last sample's timed calls, where they are a small part of it."""

    @abstractmethod
    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        """The time of one call, from about `repeats`. `reset` undoes each, and is not timed."""


TIMERS = Registry(
    "timing mode",
    {
        "wall": "tilewright_worker.timers.wall:WallTimer",
        "wall-cold": "tilewright_worker.timers.wall_cold:ColdWallTimer",
        "events-cold-l2": "tilewright_worker.timers.events_cold_l2:ColdEventTimer",
        "events-warm": "tilewright_worker.timers.events_warm:WarmEventTimer",
        "graph-warm": "tilewright_worker.timers.graphs:GraphTimer",
        "graph-cold": "tilewright_worker.timers.graphs:ColdGraphTimer",
        "wall-awaited": "tilewright_worker.timers.wall_awaited:AwaitedWallTimer",
        "profiler": "tilewright_worker.timers.profiler:ProfilerTimer",
    },
)


def timing_mode(kernel: Kernel, target: Target, wanted: str = "") -> str:
    return chosen_mode(backend_name(kernel, target), wanted or kernel.timing).name


def open_timer(mode: str) -> Timer:
    timer: Timer = TIMERS.load(mode)()
    return timer

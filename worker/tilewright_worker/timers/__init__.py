"""How calls are timed: one module for each mode of `tilewright_core.timing_modes`."""

from collections.abc import Callable
from typing import Any, Protocol

from tilewright_core.kernel import Kernel
from tilewright_core.registry import Registry
from tilewright_core.target import Target
from tilewright_core.timing_modes import chosen_mode
from tilewright_worker.backends import backend_name

Call = Callable[[], Any]


class Timer(Protocol):
    """Made with no arguments, once its backend is open. One serves all the configs of a process."""

    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        """The time of one call, from `repeats` of them. `reset` follows each, and is not timed."""


TIMERS = Registry(
    "timing mode",
    {
        "wall": "tilewright_worker.timers.wall:WallTimer",
        "events-cold-l2": "tilewright_worker.timers.events_cold_l2:ColdEventTimer",
        "wall-awaited": "tilewright_worker.timers.wall_awaited:AwaitedWallTimer",
    },
)


def timing_mode(kernel: Kernel, target: Target, wanted: str = "") -> str:
    return chosen_mode(backend_name(kernel, target), wanted or kernel.timing).name


def open_timer(mode: str) -> Timer:
    timer: Timer = TIMERS.load(mode)()
    return timer

"""A GPU's events around calls that run back to back, on data that the last one left cached."""

import math

from tilewright_worker.timers import Call, Timer
from tilewright_worker.timers.events import EventClock

_BATCH = 32
"""More calls of several launches each would fill the driver's queue before the first may start."""


class WarmEventTimer(Timer):
    plain, most_repeats = False, 256

    def __init__(self) -> None:
        self._clock = EventClock()

    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        if repeats > 1:
            call()  # The config before this one has had the cache.
        if reset is None:
            count = math.ceil(repeats / _BATCH)
            return self._clock.mean_ns(call, count, batch=min(repeats, _BATCH))
        time_ns = self._clock.mean_ns(call, repeats, reset)
        reset()
        return time_ns

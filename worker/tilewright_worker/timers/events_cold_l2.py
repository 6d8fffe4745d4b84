"""A GPU's events around each call, with the L2 cache flushed before it."""

from tilewright_worker.timers import Call, Timer
from tilewright_worker.timers.events import EventClock, L2Flush


class ColdEventTimer(Timer):
    plain, most_repeats = False, 128

    def __init__(self) -> None:
        self._clock, self._flush = EventClock(), L2Flush()

    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        time_ns = self._clock.mean_ns(call, repeats, reset, self._flush)
        if reset:
            reset()
        return time_ns

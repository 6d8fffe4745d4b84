"""Reads a GPU's events around queued work. Every mode for a GPU is built on this."""

import random
import statistics
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from tilewright_worker.timers import Call

_TICK_NS = 1024
_DITHER_CYCLES = 4096
"""A few ticks. Without it a steady loop meets the clock at one phase, and rounds one way."""
_LEAD_CYCLES = 10_000, 20_000_000
_EASING = 0.98
_MOST_LATE = 8
"""A call that is late this often in a row waits for the GPU, so no lead can be long enough."""
_LONG_MS = 20
"""A longer reading is kept even if it was late: it is dear, and a launch is little of it."""


class EventClock:
    def __init__(self) -> None:
        import torch

        self._cuda: Any = torch.cuda
        self._lead = 10.0 * _LEAD_CYCLES[0]
        self._waiting: WeakSet[Call] = WeakSet()
        self._dither = random.Random(0)

    def mean_ns(self, call: Call, count: int, *steps: Call | None, batch: int = 1) -> float:
        """One call's time, from `count` readings of `batch` calls. The `steps` precede each.

        The GPU is held up until a reading's work is all queued, or the host's time to launch would
        be taken for the kernel's. A reading that was not queued in time is taken again.
        """
        pairs: list[tuple[Any, Any]] = []
        late, usual, waits = 0, self._lead, call in self._waiting
        while len(pairs) < count:
            start, end = (self._cuda.Event(enable_timing=True) for _ in range(2))
            for step in filter(None, steps):
                step()
            lead = 0 if waits else int(self._lead)
            self._cuda._sleep(lead + self._dither.randrange(_DITHER_CYCLES))
            start.record()
            for _ in range(batch):
                call()
            end.record()
            if waits:
                pairs.append((start, end))
            elif not start.query():
                pairs.append((start, end))
                late, usual = 0, max(self._lead * _EASING, _LEAD_CYCLES[0])
                self._lead = usual
            elif self._is_long(start, end):
                pairs.append((start, end))
            elif (late := late + 1) < _MOST_LATE:
                self._lead = min(self._lead * 3, _LEAD_CYCLES[1])
            else:
                waits, self._lead = True, usual
                with suppress(TypeError):  # A built-in callable may take no weak reference.
                    self._waiting.add(call)
        self._cuda.synchronize()
        return _steady_mean([start.elapsed_time(end) * 1e6 for start, end in pairs]) / batch

    @staticmethod
    def _is_long(start: Any, end: Any) -> bool:
        end.synchronize()
        return bool(start.elapsed_time(end) > _LONG_MS)


def _steady_mean(readings_ns: list[float]) -> float:
    """A median would keep the clock's steps. Only readings that were held up are left out."""
    limit = 1.25 * statistics.median(readings_ns) + 2 * _TICK_NS
    return statistics.fmean(reading for reading in readings_ns if reading <= limit)


class L2Flush:
    def __init__(self) -> None:
        import torch

        cuda: Any = torch.cuda
        self.l2_bytes: int = cuda.get_device_properties(cuda.current_device()).L2_cache_size
        # Twice its size, as eviction is not in strict order. AMD's Instinct GPUs report one
        # chiplet's L2, and have up to 256 MiB of cache behind it.
        self.size = 512 * 2**20 if torch.version.hip else 2 * self.l2_bytes
        self._buffer: Any = None

    def __call__(self) -> None:
        if self._buffer is None:
            import torch

            self._buffer = torch.empty(self.size // 4, dtype=torch.int32, device="cuda")
        self._buffer.zero_()

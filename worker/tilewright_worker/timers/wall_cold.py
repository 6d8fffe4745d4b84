"""The monotonic clock around single calls, with the CPU's caches emptied before each."""

import os
import statistics
from pathlib import Path

import numpy as np

from tilewright_worker.child.usage import Usage
from tilewright_worker.timers import Call, Timer
from tilewright_worker.timers.wall import WallTimer

_CPUS = Path("/sys/devices/system/cpu")
_UNKNOWN_CACHE_BYTES = 32 * 2**20
_MOST_BYTES = 256 * 2**20
"""Reading this much takes tens of milliseconds, before every call."""
_BYTES_PER_SAMPLE = 192 * 2**20
_LINE_BYTES = 64


def eviction_bytes(core: int, cpus: Path = _CPUS) -> int:
    """Twice the caches that the core reads through, as eviction is not in strict order."""
    sizes = [
        int(size.read_text().strip().removesuffix("K")) * 1024
        for size in cpus.glob(f"cpu{core}/cache/index*/size")
    ]
    return min(2 * (sum(sizes) or _UNKNOWN_CACHE_BYTES), _MOST_BYTES)


class ColdWallTimer(Timer):
    plain = False

    def __init__(self) -> None:
        core = min(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
        size = eviction_bytes(core)
        # Written once, or every page would be the one page of zeros. It is then only read, which
        # leaves the kernel no dirty lines to write back.
        self._lines = np.ones(size // 8, np.uint64)[:: _LINE_BYTES // 8]
        self._clock = WallTimer()
        self.most_repeats = max(1, min(9, _BYTES_PER_SAMPLE // size))

    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        taken = []
        for _ in range(repeats):
            self._lines.sum()
            self._clock.time_ns(int, 1, None)  # Brings back the code that does the timing.
            start = Usage.now()
            taken.append((self._clock.time_ns(call, 1, None), start.since()))
            if reset:
                reset()
        # Beside the eviction, which may lose its core at no cost, a call's loss would not show.
        kept = [one for one in taken if not one[1].preempted] or [min(taken)]
        time_ns, self.usage = statistics.median_low(kept)
        return time_ns

"""A GPU's events around each call, with the L2 cache flushed before it."""

import math
from typing import Any

import numpy as np

from tilewright_worker.timers import Call


class ColdEventTimer:
    _FLUSH_BYTES = 256 * 2**20
    """Several times any L2. Writing it also keeps the GPU busy while the launch is queued."""
    _MOST_FLUSHES = 8
    """A call that waits for the GPU is never queued in time, however many go before it."""
    _EASING = 1 / 64
    """Each call that is queued in time takes this much of a flush off the next one's lead."""

    def __init__(self) -> None:
        import torch

        self._torch: Any = torch
        self._flush = torch.empty(self._FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
        self._flushes = 1.0

    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        event = self._torch.cuda.Event
        pairs = [(event(enable_timing=True), event(enable_timing=True)) for _ in range(repeats)]
        # A head start, so that the host's time to launch is not taken for the kernel's.
        self._flush.zero_()
        for start, end in pairs:
            for _ in range(math.ceil(self._flushes)):
                self._flush.zero_()
            start.record()
            call()
            end.record()
            # If the clock started before the call was all queued, the GPU may have sat idle in it.
            change = 1 if start.query() else -self._EASING
            self._flushes = min(max(self._flushes + change, 1), self._MOST_FLUSHES)
            if reset:
                reset()
        self._torch.cuda.synchronize()
        return float(np.median([start.elapsed_time(end) for start, end in pairs])) * 1e6

"""Kernels that run on the calling core, timed by the monotonic clock."""

import gc
import time
from typing import Any

import numpy as np

from tilewright_core.target import Target
from tilewright_worker.backends import Call


class Cpu:
    def __init__(self, target: Target) -> None:
        pass

    def self_test(self) -> None:
        if not (np.ones((16, 16)) @ np.ones((16, 16)) == 16).all():
            raise RuntimeError("a small matrix product came out wrong")

    def place(self, value: Any) -> Any:
        return value

    def finish(self, result: Any) -> None:
        pass

    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        clock, total = time.perf_counter_ns, 0
        gc.disable()
        try:
            if reset is None:
                start = clock()
                for _ in range(repeats):
                    call()
                return (clock() - start) / repeats
            for _ in range(repeats):
                start = clock()
                call()
                total += clock() - start
                reset()
            return total / repeats
        finally:
            gc.enable()

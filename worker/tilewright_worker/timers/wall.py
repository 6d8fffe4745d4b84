"""The monotonic clock around a batch of calls, with warm caches."""

import gc
import time

from tilewright_worker.timers import Call, Timer


class WallTimer(Timer):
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

"""What the scheduler, and this process's other threads, did while a kernel ran."""

import ctypes
import os
import resource
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from tilewright_worker.frontends import c

_OPENMP_RUNTIMES = ("libgomp.so.1", "libomp.so", "libomp.so.5", "libiomp5.so")


class Usage(NamedTuple):
    wall_s: float
    own_s: float
    """The calling thread's time on a core."""
    others_s: float
    """That of the process's other threads."""
    preemptions: int

    @classmethod
    def now(cls) -> "Usage":
        switches = 0
        if sys.platform == "linux":
            switches = resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
        own_s = time.thread_time()
        return cls(time.perf_counter(), own_s, time.process_time() - own_s, switches)

    def since(self) -> "Usage":
        return Usage._make(after - before for after, before in zip(Usage.now(), self, strict=True))

    @property
    def preempted(self) -> bool:
        """Every long call loses a few microseconds to the system's own threads."""
        return self.preemptions > 0 and self.wall_s - self.own_s > 0.002 * self.wall_s

    @property
    def threaded(self) -> bool:
        return self.others_s > max(0.2 * self.own_s, 20e-6)


def threads_come_to_rest() -> bool:
    """Threads that work for a call stop soon after it. One that was left running does not."""
    for _ in range(15):
        before = Usage.now()
        time.sleep(0.02)
        if before.since().others_s < 0.001:
            return True
    return False


def _openmp_runtimes() -> list[ctypes.CDLL]:
    loaded = []
    for name in _OPENMP_RUNTIMES:
        with suppress(OSError):
            loaded.append(ctypes.CDLL(name, os.RTLD_NOLOAD))
    return loaded


class OpenMp:
    """On one core, a parallel region runs on the calling thread and so would go unnoticed."""

    def __init__(self) -> None:
        self._came_with_numpy = bool(_openmp_runtimes())

    def reveal(self) -> None:
        """Gives the kernel's own regions a second thread. NumPy's and torch's keep to one."""
        if c.has_loaded_openmp() or not (self._came_with_numpy or "torch" in sys.modules):
            for runtime in _openmp_runtimes():
                runtime.omp_set_num_threads(max(2, runtime.omp_get_max_threads()))

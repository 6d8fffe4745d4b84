"""A known number of calls, marked so that a profiler can leave out all that came before."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from timeit import timeit

from tilewright_worker.backends import Backend
from tilewright_worker.timers import Call

RANGE = "tilewright"
"""The name of the NVTX range round each call."""
_DEVICE_CALLS = 10
_CPU_S = 3.0
"""A sampling profiler sees the set-up too, so the calls must outweigh it."""


def usual_calls(on_cpu: bool, repeat_unmarked: Callable[[int], None]) -> int:
    if not on_cpu:
        return _DEVICE_CALLS
    calls = 1
    while (spent_s := timeit(partial(repeat_unmarked, calls), number=1)) < _CPU_S / 100:
        calls *= 4
    return math.ceil(calls * _CPU_S / spent_s)


def repeat(
    call: Call, reset: Call | None, backend: Backend, calls: int, marked: bool = False
) -> None:
    """`marked` calls lie between cudaProfilerStart and Stop, each in a range without its reset."""
    with _profiled() if marked else nullcontext():
        for _ in range(calls):
            with _in_range() if marked else nullcontext():
                result = call()
            backend.finish(result)
            if reset:
                reset()


@contextmanager
def _profiled() -> Iterator[None]:
    import torch

    torch.cuda.synchronize()
    with torch.cuda.profiler.profile():
        yield
        torch.cuda.synchronize()


def _in_range() -> AbstractContextManager[object]:
    import torch

    return torch.cuda.nvtx.range(RANGE)

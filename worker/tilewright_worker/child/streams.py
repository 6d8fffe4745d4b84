"""Finds work on other streams than the current one, which events would leave out of its time.

Only finalists get this check, and a baseline does not. In a graph mode, checking what the graph
computes serves for all of them.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from tilewright_core.trial import Status
from tilewright_worker.child.checking import arrays
from tilewright_worker.child.checking.arguments import leaves_of
from tilewright_worker.child.checking.workload import TIMED
from tilewright_worker.child.placement import MovableWorkload
from tilewright_worker.frontends.gpu.swapping import swap
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import Call

_HOLD_CYCLES = 20_000_000
"""About 10 ms, which is longer than the host needs to queue a call."""
_FORK_CYCLES, _MOST_FORKS = _HOLD_CYCLES // 5, 3
"""A stream's holds add up to less than the first, or it would seem to have waited for that."""
_UNORDERED = (
    "It is right only when the whole GPU is waited for, so its time cannot be read. A stream of "
    "its own must first wait for torch.cuda.current_stream(), which must wait for it at the end."
)


def check_order(call: Call, workload: MovableWorkload) -> None:
    """For a call that has just passed the usual check."""
    try:
        workload.check(partial(_held_up, call, workload), TIMED)
    except Fault as fault:
        raise Fault(fault.status, f"{_UNORDERED} {fault.message}".strip()) from None


def _held_up(call: Call, workload: MovableWorkload) -> Any:
    """The inputs arrive late on the current stream, and the results are read from it at once."""
    import torch

    cuda: Any = torch.cuda
    workload.spoil()
    cuda.synchronize()
    cuda._sleep(_HOLD_CYCLES)
    workload.for_timing(set())
    with _slow_forks(cuda):
        returned = call()
    leaves = leaves_of([returned, workload.written])
    results = [leaf for leaf in leaves if arrays.is_tensor(leaf) and arrays.is_on_device(leaf)]
    early = list(map(arrays.copy_of, results))
    cuda.synchronize()
    if not all(map(arrays.same, results, early)):
        raise Fault(Status.WRONG_RESULT, "")
    return returned


@contextmanager
def _slow_forks(cuda: Any) -> Iterator[None]:
    """Holds up each other stream after it waits. A short kernel there would outrun the reading.

    Waits outside `torch.cuda` are not seen, so there only a longer kernel is found.
    """
    main, wait, waits = cuda.current_stream(), cuda.Event.wait, Counter[Any]()

    def wait_longer(event: Any, stream: Any = None) -> None:
        wait(event, stream)
        stream = stream or cuda.current_stream()
        waits[stream] += 1
        if stream != main and waits[stream] <= _MOST_FORKS:
            with cuda.stream(stream):
                cuda._sleep(_FORK_CYCLES)

    with ExitStack() as undo:
        swap(undo, cuda.Event, wait=wait_longer)
        yield

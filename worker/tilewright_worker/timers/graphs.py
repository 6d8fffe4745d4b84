"""A GPU's events around the replay of a CUDA graph, which is how servers launch their kernels."""

import gc
import math
from collections.abc import Sequence
from typing import Any

from tilewright_core.trial import Status
from tilewright_worker.child.blame import explain
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import Call, Timer
from tilewright_worker.timers.events import EventClock, L2Flush

_MOST_COPIES = 32
_COPIES_IN_L2S = 32
"""What the copies of the arguments may take, in sizes of the L2."""


class Replay:
    """Calling it runs all the captured calls, and returns the result of the last."""

    def __init__(self, graph: Any, calls: Sequence[Call], result: Any) -> None:
        # A graph holds only addresses, so what the calls own must outlive it.
        self._graph, self.calls, self.result = graph, calls, result

    def __call__(self) -> Any:
        self._graph.replay()
        return self.result


class GraphTimer(Timer):
    """Its `time_ns` takes a `Replay`, and counts `repeats` in captured calls."""

    plain, most_repeats = False, 256

    def __init__(self) -> None:
        import torch

        self._cuda: Any = torch.cuda
        self._clock, self._flush = EventClock(), L2Flush()
        self._stream = self._cuda.Stream()
        self._forget_workspaces: Call = torch._C._cuda_clearCublasWorkspaces

    def copies(self, nbytes: int, changes: bool) -> int | None:
        """How many sets of arguments a graph may have, one for each call. None if one serves all.

        A call that changes its inputs cannot be undone inside the graph without timing that too.
        """
        return self._fitting(self._flush.l2_bytes // 2, nbytes) if changes else None

    def _fitting(self, room: int, nbytes: int) -> int:
        return max(1, min(_MOST_COPIES, room // max(nbytes, 1)))

    def warm_up(self, call: Call) -> Any:
        """Libraries set themselves up for each stream, which they cannot do in a capture."""
        self._cuda.synchronize()
        with self._cuda.stream(self._stream):
            result = call()
        self._cuda.synchronize()
        return result

    def capture(self, calls: Sequence[Call]) -> Replay:
        graph, result, cause = self._cuda.CUDAGraph(), None, None
        # The end of any graph frees its stream's cuBLAS workspace, though other graphs may hold the
        # address. One that is made during the capture lies in this graph's own memory instead.
        self._forget_workspaces()
        gc.disable()  # Collecting another graph would spoil this capture.
        try:
            # torch leaves the stream current when a capture fails, so it is set here as well.
            with self._cuda.stream(self._stream), self._cuda.graph(graph, stream=self._stream):
                try:
                    for call in calls:
                        result = None
                        result = call()
                except Exception as error:
                    cause = error  # Ending the capture then fails too, and says less.
        except RuntimeError as error:
            cause = cause or error
        finally:
            gc.enable()
        if cause:
            # Not harmless: torch's allocator and generators may still think that they capture.
            raise Fault(
                Status.INVALID,
                "Cannot be captured in a CUDA graph. A captured call may not wait for the GPU or "
                "read from it (.item(), .cpu(), a size that depends on data): move that out of "
                f"the callable, or use --timing cold or warm. The capture met {explain(cause)}",
            )
        self._forget_workspaces()
        return Replay(graph, calls, result)

    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        assert isinstance(call, Replay)
        count = math.ceil(repeats / len(call.calls))
        time_ns = self._read(call, count, reset)
        if reset:
            reset()
        return time_ns / len(call.calls)

    def _read(self, replay: Replay, count: int, reset: Call | None) -> float:
        replay()  # The config before this one has had the cache, and a first replay uploads.
        return self._clock.mean_ns(replay, count, reset)


class ColdGraphTimer(GraphTimer):
    """Each call has a copy of the arguments to itself, and the L2 is flushed before each replay.

    Going round copies that add up to the L2 would need thousands of them for small arguments, and
    would leave warm a kernel that reads a small part of large ones.
    """

    most_repeats = 128

    def copies(self, nbytes: int, changes: bool) -> int:
        free = self._cuda.mem_get_info()[0]
        return self._fitting(min(_COPIES_IN_L2S * self._flush.l2_bytes, free // 2), nbytes)

    def _read(self, replay: Replay, count: int, reset: Call | None) -> float:
        return self._clock.mean_ns(replay, count, reset, self._flush)

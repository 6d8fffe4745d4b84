"""One config's calls as a CUDA graph: on which arguments they run, and whether it does the work."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tilewright_core.trial import Status
from tilewright_worker.child.checking import arrays
from tilewright_worker.child.checking.arguments import Arguments, leaves_of
from tilewright_worker.child.checking.workload import TIMED
from tilewright_worker.child.placement import MovableWorkload
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import Call
from tilewright_worker.timers.graphs import GraphTimer

_ESCAPED = (
    "Replayed from a CUDA graph, it does not do what it does when called. A graph holds only what "
    "is launched on torch.cuda.current_stream(), or on streams that wait for it: launch there, "
    "and compute nothing on the host, or use --timing cold or warm."
)


class CapturedCalls:
    def __init__(
        self,
        function: Callable[..., Any],
        workload: MovableWorkload,
        timer: GraphTimer,
        changes: set[int],
        repeats: int,
    ) -> None:
        """Captures `repeats` calls, or as many as there is room for copies of the arguments."""
        self._workload, self._changes = workload, changes
        own = workload.bind(function, TIMED)
        self._copies: list[Arguments] = []
        if most := timer.copies(workload.nbytes, bool(changes)):
            self._copies = workload.spares(min(most, repeats) - 1)
            calls = [*(copy.bind(function) for copy in self._copies), own]
        else:
            calls = [own] * repeats
        workload.for_timing(changes)
        eager = _tensors(timer.warm_up(own))
        # Work that escapes the capture runs at once. It must not leave the right answer behind.
        workload.spoil()
        self.replay = timer.capture(calls)
        for copy in self._copies:
            copy.restore(changes)
        lasting = {_memory(tensor) for tensor in eager}
        self._fresh = [t for t in _tensors(self.replay.result) if _memory(t) not in lasting]

    def for_timing(self) -> Call | None:
        """As the workload's, for the copies too. Configs share those, so each must reset them."""
        reset = self._workload.for_timing(self._changes)
        return reset and partial(self._reset, reset)

    def _reset(self, reset: Call) -> None:
        for copy in self._copies:
            copy.restore(self._changes)
        reset()

    def check(self, judged: bool) -> None:
        """The graph's last call has the workload's own arguments, and is held to its results."""
        reset = self.for_timing()
        for tensor in self._fresh:
            arrays.poison(tensor)
        try:
            _, changed = (self._workload.check if judged else self._workload.run)(
                self.replay, TIMED
            )
        except Fault as fault:
            raise Fault(fault.status, f"{_ESCAPED} {fault.message}") from None
        if not judged:
            unwritten = self._fresh and all(map(_is_poison, self._fresh))
            if unwritten or (self._changes and not changed):
                raise Fault(Status.WRONG_RESULT, _ESCAPED)
        if reset:
            reset()


def _tensors(result: Any) -> list[Any]:
    return [leaf for leaf in leaves_of(result) if arrays.is_tensor(leaf) and arrays.is_array(leaf)]


def _memory(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _is_poison(tensor: Any) -> bool:
    poisoned = arrays.copy_of(tensor)
    arrays.poison(poisoned)
    return arrays.same(tensor, poisoned)

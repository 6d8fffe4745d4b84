"""Times a part of a callable's work, while the whole of it is what is checked."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from tilewright_worker.child.checking.workload import TIMED, Workload
from tilewright_worker.child.placement import MovableWorkload
from tilewright_worker.timers import Timer
from tilewright_worker.timers.graphs import GraphTimer, Replay

_ATTRIBUTE = "_tilewright_timed_part"


class TimedPart(Protocol):
    """Calling it does the work again. It writes only to memory of its own."""

    nbytes: int

    def __call__(self) -> None: ...

    def reset(self) -> None:
        """Undoes a call."""

    def copy(self) -> "TimedPart":
        """The same work, with no memory in common."""


def with_timed_part(
    function: Callable[..., Any], record: Callable[..., TimedPart | None]
) -> Callable[..., Any]:
    """`record` takes a function that loads the arguments afresh, and then those arguments.

    Where it returns None, the whole is timed.
    """
    setattr(function, _ATTRIBUTE, record)
    return function


class PartTimer:
    """Every call is followed by a reset, even one that seemed to change nothing.

    What a call seems to change depends on what its memory last held, and configs that were timed
    in different ways could not be compared.
    """

    def __init__(self, part: TimedPart, workload: Workload, timer: Timer) -> None:
        self._parts, self._workload, self._timer = [part], workload, timer
        self._replay: Replay | None = None
        self._captured_for = 0

    @classmethod
    def of(
        cls, function: Callable[..., Any], workload: Workload, timer: Timer
    ) -> "PartTimer | None":
        if not (record := getattr(function, _ATTRIBUTE, None)):
            return None
        assert isinstance(workload, MovableWorkload)

        def reload() -> None:
            workload.spoil()
            workload.for_timing(set())

        workload.for_timing(set())
        part = workload.bind(partial(record, reload), TIMED)()
        return None if part is None else cls(part, workload, timer)

    def prepare(self, repeats: int) -> None:
        """In a graph mode, captures as many calls as there is room for copies of the memory."""
        self._workload.for_timing(set())  # The part may read the workload's own arguments.
        if isinstance(self._timer, GraphTimer) and repeats != self._captured_for:
            self._replay, self._parts = None, self._parts[:1]
            [part] = self._parts
            count = min(repeats, self._timer.copies(part.nbytes, changes=True) or 1)
            self._parts += (part.copy() for _ in range(count - 1))
            self._timer.warm_up(part)
            self._reset()
            self._replay, self._captured_for = self._timer.capture(self._parts), repeats

    def time_ns(self, repeats: int) -> float:
        self.prepare(repeats)
        return self._timer.time_ns(self._replay or self._parts[0], repeats, self._reset)

    def _reset(self) -> None:
        for part in self._parts:
            part.reset()

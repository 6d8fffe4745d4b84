"""A shape that stands for several calls, as one key of an autotuner covers many launches.

A config is checked on all of them. It is timed on a few, each by itself, and a sample is their
weighted sum.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel, parts_of
from tilewright_core.target import Target
from tilewright_core.trial import Status
from tilewright_core.values import Shape
from tilewright_worker.backends import Backend
from tilewright_worker.child.blame import on_the_config
from tilewright_worker.child.candidate import Candidate
from tilewright_worker.child.placement import MovableWorkload
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import Timer

_KEPT_BYTES = 2**30
"""Of the arguments of calls that are only checked. Any more are drawn again for each config."""

Make = Callable[[], Any]
T = TypeVar("T")


class NotRunnable(InputError):
    """The kernel may be sound, and too little is known of its call to run it."""


@dataclass(frozen=True)
class ShapePart:
    name: str
    weight: float
    """Zero for one that is only checked."""
    workload: Callable[[Backend, Make], MovableWorkload]
    """Takes what builds the default config's callable."""


@contextmanager
def _within(part: ShapePart) -> Iterator[None]:
    try:
        yield
    except (Fault, InputError) as error:
        if part.name and isinstance(error, Fault):
            error.message = f"In {part.name}: {error.message}"
        elif part.name:
            error.args = (f"In {part.name}: {error}",)
        raise


class Parts:
    def __init__(self, parts: Sequence[ShapePart], backend: Backend, default: Make) -> None:
        self.timed: list[tuple[ShapePart, MovableWorkload]] = []
        self._others: list[tuple[ShapePart, Callable[[], MovableWorkload]]] = []
        self.nbytes, room = 0, _KEPT_BYTES
        for part in sorted(parts, key=lambda part: -part.weight):
            make = partial(part.workload, backend, default)
            with _within(part):
                workload = make()
            if part.weight:
                self.timed.append((part, workload))
            elif workload.nbytes <= room:
                room -= workload.nbytes
                self._others.append((part, _kept(workload)))
            else:
                self._others.append((part, make))
                del workload
                continue
            self.nbytes += workload.nbytes

    def move(self) -> None:
        for _, workload in self.timed:
            workload.move()

    def check(self, function: Callable[..., Any], case: int, timed_too: bool = True) -> None:
        timed = [(part, _kept(workload)) for part, workload in self.timed if timed_too]
        for part, make in (*timed, *self._others):
            with _within(part):
                workload = make()
                workload.check(workload.bind(function, case), case)
            del workload


def _kept(workload: MovableWorkload) -> Callable[[], MovableWorkload]:
    return lambda: workload


class PartsCandidate:
    """What a `Candidate` is to a workload. The weightiest part is the one watched for leaks."""

    def __init__(self, make: Make, parts: Parts, timer: Timer, target: Target) -> None:
        self._make, self._parts = make, parts
        self._timed = [(part, Candidate(make, load, timer, target)) for part, load in parts.timed]
        self._first = first = self._timed[0][1]
        self.leak = first.leak
        self.run_length, self.is_growing, self.is_threaded = 1, False, False
        self.clobbers: set[int] = set()

    def _each(self, method: Callable[[Candidate], T]) -> Iterator[T]:
        for part, candidate in self._timed:
            with _within(part):
                result = method(candidate)
            yield result

    @property
    def call_s(self) -> float:
        return sum(candidate.call_s for _, candidate in self._timed)

    def qualify(self) -> float:
        sample_s = sum(self._each(Candidate.qualify))
        with on_the_config(Status.CRASH):
            self._parts.check(self._make(), 0, timed_too=False)
        return sample_s

    def check(self, case: int) -> float:
        return sum(self._each(lambda candidate: candidate.check(case)))

    def check_replay(self) -> None:
        list(self._each(Candidate.check_replay))

    def renew(self) -> None:
        list(self._each(Candidate.renew))

    def sample(self) -> float:
        times = self._each(Candidate.sample)
        return sum(part.weight * ns for (part, _), ns in zip(self._timed, times, strict=True))

    def leaks_like(self, other: Any) -> bool:
        return self._first.leaks_like(other._first)


def workload_for(
    kernel: Kernel, shape: Shape, backend: Backend, default: Make | None
) -> MovableWorkload | Parts:
    if not (parts := parts_of(kernel)):
        return MovableWorkload(kernel, shape, backend, default)
    assert default
    return Parts(parts(shape), backend, default)

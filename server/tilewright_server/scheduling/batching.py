"""Lets callers who arrive together share one transaction."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from tilewright_core.errors import UnreachableError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Batcher(Generic[Item, Outcome]):
    """Whoever gets the turn does the work of all who are waiting, so a lone caller never waits.

    The busier it is, the larger the batches and the less each item costs.
    """

    def __init__(self, work: Callable[[Sequence[Item]], Sequence[Outcome]]) -> None:
        """`work` does all of a batch or none of it."""
        self._work = work
        self._waiting: list[tuple[Item, Future[Outcome]]] = []
        self._changed = threading.Condition()
        self._busy = False

    def __call__(self, item: Item) -> Outcome:
        outcome: Future[Outcome] = Future()
        with self._changed:
            self._waiting.append((item, outcome))
            self._changed.wait_for(lambda: outcome.done() or not self._busy)
            if outcome.done():
                return outcome.result()
            batch, self._waiting, self._busy = self._waiting, [], True
        try:
            self._do(batch)
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
        return outcome.result()

    def _do(self, batch: list[tuple[Item, Future[Outcome]]]) -> None:
        try:
            outcomes = self._work([item for item, _ in batch])
        except Exception as error:
            for one in batch:
                if len(batch) == 1 or isinstance(error, UnreachableError):
                    one[1].set_exception(error)
                else:  # One bad item must not take the others with it.
                    self._do([one])
        else:
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                future.set_result(outcome)

"""Asks whether a binary has been timed already, without holding up the device for the answer."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_REMEMBERED = 1024


class DuplicateBinaries:
    """One for each worker. Its lanes ask before their turn on the device, and report after it."""

    def __init__(self) -> None:
        self._reported: dict[str, threading.Event] = {}
        """By hash, the binaries that have lately had the device. Only a turn's holder uses it."""

    @contextmanager
    def trial(self, ask: Callable[[str], bool], asked: str) -> Iterator[Callable[[str], bool]]:
        """Gives the `match` for a trial's turn. The trial is to be reported before this ends.

        `asked` is a hash that the coordinator did not know before the turn. Asking again is only
        worth it if another lane has timed that binary, and only once its result has arrived.
        """
        done = threading.Event()

        def match(binary: str) -> bool:
            earlier = self._reported.pop(binary, None)
            self._reported[binary] = done
            if len(self._reported) > _REMEMBERED:
                del self._reported[next(iter(self._reported))]
            if earlier and earlier is not done:
                earlier.wait()
            return (earlier is not None or binary != asked) and ask(binary)

        try:
            yield match
        finally:
            done.set()

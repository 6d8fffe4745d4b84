"""The order to stop, on its way from the command down to each worker."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable

GRACE_S = 3.0
"""After a drain's deadline, the time that a worker has to give its trials back."""


class Shutdown:
    """It can be given again, to bring the deadline forward."""

    def __init__(self) -> None:
        self.given = threading.Event()
        self._deadline = math.inf
        self._followers: list[Callable[[float], object]] = []
        self._lock = threading.Lock()

    @property
    def left_s(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def give(self, within_s: float) -> None:
        with self._lock:
            self._deadline = min(self._deadline, time.monotonic() + within_s)
            self.given.set()
            for follower in self._followers:
                follower(self.left_s)

    def follow(self, follower: Callable[[float], object]) -> None:
        """It is called with the seconds left, at once if the order came before it."""
        with self._lock:
            self._followers.append(follower)
            if self.given.is_set():
                follower(self.left_s)

    def take_from(self, lines: Iterable[bytes]) -> None:
        """Each line is a number of seconds."""

        def listen() -> None:
            for line in lines:
                self.give(float(line))

        threading.Thread(target=listen, daemon=True).start()

    def take_from_sigterm(self, within_s: float) -> None:
        """For schedulers that signal every process of a job."""

        def handle(*_: object) -> None:
            # In a thread, as the interrupted code may hold the lock.
            threading.Thread(target=self.give, args=[within_s], daemon=True).start()

        signal.signal(signal.SIGTERM, handle)

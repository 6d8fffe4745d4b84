"""Lets a worker's lanes onto its device one at a time."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from tilewright_worker.devices.lock import holding, holding_on_host, is_wanted
from tilewright_worker.devices.slot import Slot

_MAX_STREAK = 64
"""A shape may jump the queue this many times in a row, so that no other waits for ever."""
_TPU_REST_S = 2.0
"""An idle child gives up its chip this soon if another process waits for it."""


class DeviceQueue:
    def __init__(self, slot: Slot, close_child: Callable[[], None]) -> None:
        self._slot, self._close_child = slot, close_child
        # A process owns a TPU chip until it exits, so the host's lock lasts as long as the child.
        self._keeps_lock = slot.target.kind == "tpu"
        self._lock: ExitStack | None = None
        self._changed = threading.Condition()
        self._waiting: list[tuple[str, object]] = []
        self._busy, self._shape, self._streak = False, "", 0
        self._used_at = time.monotonic()

    @contextmanager
    def turn(self, shape: str, abandoned: threading.Event | None = None) -> Iterator[None]:
        """The shape that the child already holds goes first, since a change of shape is dear."""
        ticket = (shape, object())
        with self._changed:
            self._waiting.append(ticket)
            self._changed.wait_for(lambda: not self._busy and self._next() is ticket)
            self._waiting.remove(ticket)
            self._streak = self._streak + 1 if shape == self._shape else 0
            self._busy, self._shape = True, shape
        try:
            if self._lock is None:
                self._lock = self._take_lock(abandoned)
            yield
        finally:
            if not self._keeps_lock:
                self._release()
            with self._changed:
                self._busy, self._used_at = False, time.monotonic()
                self._changed.notify_all()

    def rest(self, idle_s: float) -> None:
        """Ends the child if the device has had no work for this long."""
        with self._changed:
            if self._keeps_lock and self._lock and is_wanted(self._slot.locks):
                idle_s = min(idle_s, _TPU_REST_S)
            if not self._busy and time.monotonic() - self._used_at >= idle_s:
                self._close_child()
                self._release()

    def _take_lock(self, abandoned: threading.Event | None) -> ExitStack:
        slot = self._slot
        with ExitStack() as locks:
            locks.enter_context(holding(slot.locks, abandoned=abandoned))
            if slot.host_file:
                locks.enter_context(holding_on_host(slot.host_file, slot.lock, abandoned))
            return locks.pop_all()

    def _next(self) -> tuple[str, object]:
        same = [t for t in self._waiting if t[0] == self._shape and self._streak < _MAX_STREAK]
        return (same or self._waiting)[0]

    def _release(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None

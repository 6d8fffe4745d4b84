"""Lets a long write give way to other writers, since a SQLite file has only one at a time.

A writer says that it is waiting by a shared flock on the file's write-ahead log. SQLite keeps no
lock of its own there, which closing another handle on the store itself would drop.
"""

import fcntl
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import sqlalchemy as sa

from tilewright_db.engine.failures import advice_on_lock, code_of

log = logging.getLogger(__name__)

TURN_S = 0.25
"""How long each side has the store. It is well above the 0.1 s at which a SQLite writer polls."""
_PATIENCE_S = 60.0
_SILENT_S = 5.0


@contextmanager
def waiting(store: str) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(_flock(store, fcntl.LOCK_SH))
        yield


def _is_wanted(store: str) -> bool:
    """Where no writer could say so, as in a store with no log, one is taken to be waiting."""
    try:
        with _flock(store, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except OSError:
        return True


@contextmanager
def _flock(store: str, mode: int) -> Iterator[None]:
    wal = os.open(f"{os.path.realpath(store)}-wal", os.O_RDONLY)
    try:
        try:
            fcntl.flock(wal, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if mode & fcntl.LOCK_NB:
                raise
            _wait_for_lock(store, wal, mode)
        yield
    finally:
        fcntl.flock(wal, fcntl.LOCK_UN)  # A child that was forked meanwhile would keep it.
        os.close(wal)


def _wait_for_lock(store: str, wal: int, mode: int) -> None:
    """The wait has no limit, so a long one is explained."""
    text = "Waiting for another command to finish writing to %s.%s"
    notice = threading.Timer(_SILENT_S, lambda: log.warning(text, store, advice_on_lock(store)))
    notice.start()
    try:
        fcntl.flock(wal, mode)
    finally:
        notice.cancel()


class Turns:
    """A long write's hold on a store. It is one transaction unless another writer has to wait."""

    def __init__(self, connection: sa.Connection, store: str) -> None:
        self.connection, self._store = connection, store
        self.is_shared = connection.dialect.name == "sqlite"
        """On PostgreSQL other writers go on beside it, so it never gives way."""
        self.has_committed = False
        self._since = 0.0

    def begin(self) -> None:
        """Until this is called, it may write only to temporary tables."""
        if not self.is_shared:
            return
        self.connection.commit()
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            try:
                self.connection.exec_driver_sql("BEGIN IMMEDIATE")
                break
            except sa.exc.OperationalError as error:
                is_busy = code_of(error.orig) == sqlite3.SQLITE_BUSY
                # A first turn that cannot be had fails as any other write does.
                if not (is_busy and self.has_committed and time.monotonic() < deadline):
                    raise
        self._since = time.monotonic()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """For a write that cannot give way. Other writers wait for its end, and do not time out."""
        with ExitStack() as stack:
            with suppress(OSError):
                if self.is_shared:
                    stack.enter_context(_flock(self._store, fcntl.LOCK_EX))
            self.begin()
            yield
            if self.is_shared:
                self.connection.commit()

    def offer(self) -> bool:
        """For places where all that is written so far may be seen. Says whether it gave way."""
        if not self.is_shared or time.monotonic() - self._since < TURN_S:
            return False
        if not _is_wanted(self._store):
            return False
        self.connection.commit()
        self.has_committed = True
        self._stand_back()
        self.begin()
        return True

    def _stand_back(self) -> None:
        time.sleep(TURN_S)

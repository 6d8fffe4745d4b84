"""Turns a database's errors into messages that name the cause."""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import sqlalchemy as sa

from tilewright_core.errors import InputError, UnreachableError

_NO_RIGHTS = ("42501", "3F000")
"""PostgreSQL's codes for a privilege that is lacking, and for no schema that may be used."""
_LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, "55P03")
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
"""What SQLite says of a full disk, depending on the file that it needed."""
_WRITE_LOCK = 120
"""The byte of the log's index that a SQLite writer locks."""


class DiskError(UnreachableError):
    """A SQLite store's disk failed it, as a rule by being full."""


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except sa.exc.TimeoutError:
        raise UnreachableError(f"The database {name} is too busy to answer.") from None
    except (sa.exc.DBAPIError, sqlite3.DatabaseError) as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
        if isinstance(error, sa.exc.DataError):
            raise InputError(f"The database cannot hold a value: {cause}.") from None
        code = code_of(getattr(error, "orig", error))
        # The driver, not the server, refuses an option in the URL, and so gives no code.
        if isinstance(error, sa.exc.ProgrammingError) and not (code or error.statement):
            raise InputError(f"The database URL cannot be used: {cause}.") from None
        mistake = isinstance(error, sa.exc.IntegrityError | sa.exc.ProgrammingError)
        if mistake and code not in _NO_RIGHTS:
            raise
        if code == sqlite3.SQLITE_NOTADB:
            raise InputError(
                f"{name} is not a Tilewright database, nor any SQLite file. "
                "It was left as it is; choose another with --db."
            ) from None
        if code in _LOCKED:
            raise UnreachableError(
                f"The database {name} is locked by another program, "
                f"whose transaction must end first.{advice_on_lock(name)}"
            ) from None
        message = f"The database {name} cannot be used: {cause}."
        if code in _NO_ROOM:
            raise DiskError(message + _advice_on_room(name, code)) from None
        raise UnreachableError(message) from None


def advice_on_lock(name: str) -> str:
    """Nobody can take SQLite's lock from a stopped process, so say which it is, if Linux tells."""
    with suppress(OSError, psutil.Error):
        # Asking the file itself would take a handle, and closing that drops this process's locks.
        index = os.stat(f"{os.path.realpath(name)}-shm")
        file = f"{os.major(index.st_dev):02x}:{os.minor(index.st_dev):02x}:{index.st_ino}"
        lock = rf"(?m)^\d+: POSIX +ADVISORY +WRITE +(\d+) {file} {_WRITE_LOCK} "
        if held := re.search(lock, Path("/proc/locks").read_text()):
            if psutil.Process(int(held[1])).status() == psutil.STATUS_STOPPED:
                return f" That is process {held[1]}, which is stopped: resume it or kill it."
            return f" That is process {held[1]}."
    return ""


def _advice_on_room(name: str, code: object) -> str:
    with suppress(OSError):
        if shutil.disk_usage(Path(name).resolve().parent).free < 2**20:
            return " Make room on its disk; what it held is kept."
    if code == sqlite3.SQLITE_CANTOPEN:
        return ""
    return " See whether its disk, your quota or the temporary folder (TMPDIR) is full."


def code_of(error: object) -> str | int | None:
    """PostgreSQL's SQLSTATE, or SQLite's primary result code."""
    return getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorcode", 0) & 0xFF or None

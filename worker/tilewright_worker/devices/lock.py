"""One timer per device, across every Tilewright process on this host."""

import fcntl
import hashlib
import logging
import math
import os
import random
import struct
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tilewright_core.errors import InputError
from tilewright_worker.sandbox.faults import WAITS_LOGGER, Abandoned, HostError
from tilewright_worker.sandbox.health import trouble_behind

# Not the user's own temporary folder: everyone on the host must meet at the same files.
_FOLDER = Path(os.environ.get("TILEWRIGHT_LOCKS") or "/tmp/tilewright-locks").absolute()
_FLOCK = struct.Struct("hhqqi0q")
_LONG_WAIT_S, _SAID_EVERY_S = 5.0, 60.0

_waits = logging.getLogger(WAITS_LOGGER)
_held: list[str] = []
"""By this process, whose builders and timer wait for one another as a matter of course."""
_said_at: dict[str, float] = {}


class _Wait:
    def __init__(self, name: str, abandoned: threading.Event | None) -> None:
        self._name, self._abandoned, self._since = name, abandoned, time.monotonic()

    def go_on(self, may_be_own: bool) -> None:
        """Raises once it is abandoned, and says so once it is long."""
        if self._abandoned and self._abandoned.is_set():
            raise Abandoned
        name, now = self._name, time.monotonic()
        if may_be_own and name in _held:
            self._since = now
        elif (
            now - self._since >= _LONG_WAIT_S
            and now - _said_at.get(name, -math.inf) >= _SAID_EVERY_S
        ):
            _said_at[name] = now
            text = "Waiting for %s, which another Tilewright process on this host is using."
            _waits.warning(text, name)


@contextmanager
def holding(
    names: Iterable[str], shared: bool = False, abandoned: threading.Event | None = None
) -> Iterator[None]:
    """Waits for the devices. The kernel frees them if this process is killed."""
    with ExitStack() as stack:
        for name in sorted(set(names)):
            descriptor = _open(_FOLDER / name)
            stack.callback(os.close, descriptor)
            # Whoever waits holds the gate, so builders that overlap cannot keep a timer out.
            with open(_open(_FOLDER / f"{name}.gate")) as gate:
                wait = _Wait(name, abandoned)
                _lock(gate.fileno(), fcntl.LOCK_EX, wait)
                _lock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX, wait)
            _held.append(name)
            stack.callback(_held.remove, name)
        yield


def is_wanted(names: Iterable[str]) -> bool:
    """Whether another process waits for one of these devices."""
    for name in names:
        with suppress(InputError), open(_open(_FOLDER / f"{name}.gate")) as gate:
            try:
                fcntl.flock(gate, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False


@contextmanager
def holding_on_host(
    host_file: str, name: str, abandoned: threading.Event | None = None
) -> Iterator[None]:
    """Also keeps out containers that have their own /tmp, if `host_file` is the same file there.

    A device stands for two of the file's bytes, a gate and a lock, whose content is not touched.
    """
    gate = 2 * int.from_bytes(hashlib.sha256(name.encode()).digest()[:6])
    with ExitStack() as stack:
        with suppress(OSError):  # Some file systems and sandboxes have no such locks.
            descriptor = os.open(host_file, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            wait = _Wait(name, abandoned)
            _claim(descriptor, gate, wait)
            _claim(descriptor, gate + 1, wait)
            _on_byte(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, gate)
        yield


def _claim(descriptor: int, byte: int, wait: _Wait) -> None:
    """A read-only file takes only shared locks, so the byte is ours when nobody shares it."""
    while True:
        _on_byte(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, byte)
        if _on_byte(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, byte) == fcntl.F_UNLCK:
            return
        _on_byte(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, byte)
        wait.go_on(may_be_own=False)
        time.sleep(random.uniform(0.005, 0.02))


def _on_byte(descriptor: int, command: int, kind: int, byte: int) -> int:
    request = _FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0)
    return int(_FLOCK.unpack(fcntl.fcntl(descriptor, command, request))[0])


def _lock(descriptor: int, mode: int, wait: _Wait) -> None:
    """`flock` cannot be interrupted, so a thread waits, on a copy that it then closes."""
    with suppress(BlockingIOError):
        return fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    copy, done = os.dup(descriptor), threading.Event()

    def take() -> None:
        with open(copy):
            fcntl.flock(copy, mode)
        done.set()

    threading.Thread(target=take, daemon=True).start()
    while not done.wait(0.1):
        wait.go_on(may_be_own=True)


def _open(path: Path) -> int:
    flags = os.O_RDONLY | os.O_NOFOLLOW
    try:
        with suppress(FileNotFoundError):
            return os.open(path, flags)
        with suppress(FileExistsError):
            path.parent.mkdir()
            path.parent.chmod(0o1777)
        descriptor = os.open(path, flags | os.O_CREAT)
        with suppress(PermissionError):
            os.fchmod(descriptor, 0o444)
        return descriptor
    except OSError as error:
        message = f"The device lock {path} cannot be opened: {error.strerror}."
        trouble = trouble_behind(error)
        raise (HostError(message, trouble) if trouble else InputError(message)) from None

"""One timer per device, across every Tilewright process on this host."""

import fcntl
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tilewright_core.errors import InputError
from tilewright_worker.sandbox.faults import Abandoned, HostError
from tilewright_worker.sandbox.health import trouble_behind

# Not the user's own temporary folder: everyone on the host must meet at the same files.
_FOLDER = Path("/tmp/tilewright-locks")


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
                _lock(gate.fileno(), fcntl.LOCK_EX, abandoned)
                _lock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX, abandoned)
        yield


def _lock(descriptor: int, mode: int, abandoned: threading.Event | None) -> None:
    """`flock` cannot be interrupted, so a thread waits, on a copy that it then closes."""
    with suppress(BlockingIOError):
        return fcntl.flock(descriptor, mode | (fcntl.LOCK_NB if abandoned else 0))
    copy, done = os.dup(descriptor), threading.Event()

    def wait() -> None:
        with open(copy):
            fcntl.flock(copy, mode)
        done.set()

    threading.Thread(target=wait, daemon=True).start()
    while not done.wait(0.1):
        if abandoned and abandoned.is_set():
            raise Abandoned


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

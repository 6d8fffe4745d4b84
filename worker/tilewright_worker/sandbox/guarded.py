"""A process tree that cannot outlive the process that started it."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

# The guard's standard input is a pipe that only the parent holds, so it ends however the parent
# does. This works where the child is stuck in native code, and reaches the child's own children.
# Those that left the group are known by a mark in their environment.
# It runs in a subshell, since a Ray worker that loses its node kills its own direct children.
_GUARD = """(
read _ && exit
kill -s KILL -- "-$1"
for file in $(grep -lszx "$3=1" /proc/[0-9]*/environ); do
    pid=${file#/proc/}
    kill -s KILL "${pid%/environ}"
done
rm -rf -- "$2"; sleep 1; rm -rf -- "$2"
); :"""
_SET_SUBREAPER, _GET_SUBREAPER = 36, 37


class GuardedProcess:
    """Runs a Python module in a process group of its own, and owns `folder` until it ends."""

    def __init__(self, module: str, args: Sequence[str], folder: Path, **options: Any) -> None:
        self.folder = folder
        self._mark = f"TILEWRIGHT_TREE_{uuid.uuid4().hex}"
        options["env"] = {**options["env"], self._mark: "1"}
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *args], start_new_session=True, **options
        )
        self._guard = subprocess.Popen(
            [
                "/bin/sh",
                "-c",
                _GUARD,
                "tilewright-guard",
                str(self.process.pid),
                str(folder),
                self._mark,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )

    def _others(self) -> list[psutil.Process]:
        """Every process that the tree started, with any that has lost its parent."""
        found = set()
        if self.process.returncode is None:
            with suppress(psutil.NoSuchProcess):
                found.update(psutil.Process(self.process.pid).children(recursive=True))
        for pid in psutil.pids():
            with suppress(psutil.Error):
                if (
                    pid != self.process.pid
                    and self._mark in (other := psutil.Process(pid)).environ()
                ):
                    found.add(other)
        return list(found)

    def kill(self) -> None:
        """Ends the whole tree, and returns once it is gone."""
        if self._guard.returncode is not None:
            return
        # Stopped first, so that nothing restarts what is being killed.
        self._signal_group(signal.SIGSTOP)
        others = self._others()
        with _adopting_orphans():
            self._signal_group(signal.SIGKILL)
            for other in others:
                with suppress(psutil.Error):
                    other.kill()
            self.process.wait()
            deadline = time.monotonic() + 3
            while (others := list(filter(_lingers, others))) and time.monotonic() < deadline:
                time.sleep(0.002)
        self._guard.communicate(b"nothing is left\n")
        for pipe in (self._guard.stdin, self.process.stdin, self.process.stdout):
            if pipe:
                with suppress(OSError):
                    pipe.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _signal_group(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)


def _lingers(process: psutil.Process) -> bool:
    """Reaps a process if it is ours to reap. A dead one that is not ours is as good as gone."""
    try:
        if process.ppid() == os.getpid():
            return not os.waitpid(process.pid, os.WNOHANG)[0]
        return process.status() != psutil.STATUS_ZOMBIE or process.ppid() != 1
    except (psutil.Error, ChildProcessError):
        return False


@contextmanager
def _adopting_orphans() -> Iterator[None]:
    """Lets this process reap its grandchildren, which a container's first process may never do."""
    if sys.platform != "linux":
        yield
        return
    prctl, before = ctypes.CDLL(None).prctl, ctypes.c_int()
    prctl(_GET_SUBREAPER, ctypes.byref(before), 0, 0, 0)
    prctl(_SET_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_SET_SUBREAPER, before.value, 0, 0, 0)

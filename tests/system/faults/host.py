"""The processes of one run: its folder, its Ray cluster, and the mark that each of them bears."""

import os
import re
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from support import MARK, command_lines, is_gone
from system.faults.disk import Disk
from system.faults.keys import Keys
from tilewright_worker.fleet.ray_settings import embedded_environment

HERE = Path(__file__).parent
PATIENCE_S = 120.0
"""Only a run that is stuck waits this long for anything."""
_RAY_AGENT = re.compile(r"^ray::\w+Agent|/ray/\S*(agent|agent/main)\.py")
"""Ray's own helpers may linger after a killed raylet. `close` ends them."""


class Stuck(Exception):
    pass


def within(seconds, condition):
    """The condition's value once it is true, or its last one."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.03)
    return value


def until(what, condition):
    if not (value := within(PATIENCE_S, condition)):
        raise Stuck(f"Waited {PATIENCE_S:g} s for {what}.")
    return value


def _has_stopped(process):
    """The signal goes to one thread, and the others run on until that one gets a core."""
    with suppress(psutil.NoSuchProcess):
        threads = [psutil.Process(thread.id) for thread in process.threads()]
        return all(one.status() == psutil.STATUS_STOPPED for one in threads) or is_gone(process)
    return is_gone(process)


def _await_stop(processes):
    """But for their parents: one that is starting a program cannot stop until its child goes on."""
    parents = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            parents.add(process.parent())
    until("processes to stop", lambda: all(map(_has_stopped, processes - parents)))


@contextmanager
def frozen(find):
    """Stops the processes that `find` lists, with any that they start meanwhile."""
    stopped = set()
    try:
        while new := set(find()) - stopped:
            stopped |= new
            for process in new:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
        _await_stop(stopped)
        yield
    finally:
        for process in stopped:
            with suppress(psutil.NoSuchProcess):
                process.resume()


class Host:
    def __init__(self, folder, mounts, builders=False):
        """`folder` needs a short path, since Ray's sockets lie deep in it."""
        self.folder, self._mounts = folder, mounts
        self._started, self._disks, self.keys = [], [], Keys(folder)
        self.temporary = [self.disk(f"tmp{node}") for node in range(2)]
        """For each Ray node, where its workers keep their files."""
        for name in ("locks", "tmp"):
            (folder / name).mkdir()
        paths = [str(HERE / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._env = {k: v for k, v in os.environ.items() if not k.startswith("TILEWRIGHT_")}
        self._env |= embedded_environment(folder / "home") | {
            MARK: uuid.uuid4().hex,
            "SPT_NOENV": "1",  # Ray's process titles otherwise overwrite the mark.
            "FAULTS_FOLDER": str(folder),
            "FAULTS_BUILDERS": "1" * builders,
            "PYTHONPATH": os.pathsep.join(paths),
            "TMPDIR": str(folder / "tmp"),
            "RAY_TMPDIR": str(folder),
            "CUDA_VISIBLE_DEVICES": "",
        }
        self._ray = self.ray_address = self.head = self.raylet = None

    def disk(self, name):
        self._disks.append(Disk(self.folder / name, self._mounts))
        return self._disks[-1]

    def start_ray(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._ray = self.start("ray", HERE / "nodes.py", **pipes)
        self.ray_address = None

    def start(self, name, *arguments, env=None, **pipes):
        """Runs Python. What is not piped goes to the log of that name."""
        with self.log(name).open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", *map(str, arguments)],
                env=self._env | (env or {}),
                cwd=self.folder,
                text=True,
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | pipes,
            )
        self._started.append(process)
        return process

    def log(self, name):
        return self.folder / f"{name}.log"

    def await_nodes(self):
        if not (line := self._ray.stdout.readline()):
            raise Stuck(f"Ray did not start: {self.log('ray').read_text()[-2000:]}")
        self.ray_address, *pids = line.split()
        self.head, self.raylet = (psutil.Process(int(pid)) for pid in pids)

    def replace_node(self):
        print(file=self._ray.stdin, flush=True)
        self.await_nodes()

    def _owns(self, process):
        """A guard has a bare environment, and names the folder that it is to remove."""
        return process.environ().get(MARK) == self._env[MARK] or (
            "tilewright-guard" in (words := process.cmdline())
            and any(word.startswith(f"{self.folder}/") for word in words)
        )

    def processes(self):
        """By process, its command line."""
        return command_lines(psutil.process_iter(), self._owns)

    def left(self, *words, wait_s=30):
        """The processes that outstay a generous wait: all, or those with one of these words."""
        found = []

        def are_none():
            found[:] = [
                f"{process}: {line[:200]}"
                for process, line in self.processes().items()
                if not _RAY_AGENT.search(line) and (not words or any(w in line for w in words))
            ]
            return not found

        # The last look stands. One more might meet an agent as it ends, when it has no name.
        within(wait_s, are_none)
        return found

    def stop_ray(self):
        self._ray.stdin.close()
        self._ray.wait(PATIENCE_S)  # Not for the end of its output, which an agent may hold open.

    def close(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        for process in self._started:
            with process:
                process.kill()
        for disk in self._disks:
            disk.close()

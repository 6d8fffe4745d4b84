"""A coordinator with a token in this process, and `workers` commands whose logs can be read."""

import json
import threading
from contextlib import closing, contextmanager

from support import kernel, query, wait_for
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.job import JobRequest
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc.access import Tokens
from tilewright_server.rpc.service import Security, Server

TOKEN = "a-token-that-no-kernel-may-see"


@contextmanager
def serving(db, address="127.0.0.1:0", kind=Coordinator, **options):
    security = Security(Tokens(master=TOKEN))
    with closing(Server(kind(Database(db), **options), address, security)) as server:
        yield server


def submit(server, name=None, n=6):
    """By default a job whose sixth and last config waits at `SLEEPY_GATE`."""
    source = KernelSource.of(name or kernel("sleepy"))
    request = JobRequest(source.entry, ({"n": n},), strategy="exhaustive")
    return server.coordinator.submit(request, source.bundle).job


def ended(server, job):
    wait_for(lambda: not server.coordinator.store.job(job).state.is_open)
    return server.coordinator.store.job(job)


def given_back(db):
    return query(db, "SELECT state, attempt, returns FROM trials WHERE returns > 0")


class Workers:
    def __init__(self, cli, address, *options, env=None):
        options = ("--server", address, "--log-format", "json", "--workers", 1, *options)
        self.process = cli.start("workers", *options, env={"TILEWRIGHT_TOKEN": TOKEN} | (env or {}))
        self._lines = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in iter(self.process.stderr.readline, ""):
            self._lines.append(line)

    def said(self, words):
        """The records that hold these words. Every line must be a record."""
        assert not any(TOKEN in line or "\\u001b" in line for line in self._lines)
        return [entry for entry in map(json.loads, self._lines) if words in entry["message"]]

    def says(self, words):
        try:
            return wait_for(lambda: self.said(words), 40)[0]
        except AssertionError:
            raise AssertionError(f"never said {words!r}:\n{''.join(self._lines)}") from None

    def exits(self, status=0):
        assert self.process.wait(30) == status, self._lines
        self._reader.join()
        assert not self.said("Traceback")

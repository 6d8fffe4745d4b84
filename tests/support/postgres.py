"""A real PostgreSQL server on loopback, for tests and benchmarks."""

import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from support.ports import free_port


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH; None if not found."""
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))[::-1]]
    return next((Path(path).parent for path in found if path), None)


class Postgres:
    def __init__(self, durable=True, folder=None):
        """Without `durable` it skips flushing to disk, which only a power cut would show."""
        self.folder = folder or Path(tempfile.mkdtemp(prefix="tw-pg-", dir="/tmp"))
        self.port = free_port()
        self._user = {"user": "postgres"} if os.geteuid() == 0 else {}  # It refuses to be root.
        if self._user:
            shutil.chown(self.folder, "postgres")
        self._durable, self._names, self.process = durable, itertools.count(), None
        options = ["-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        self._run("initdb", *options).wait()
        self.start()

    def _run(self, program, *options):
        with open(self.folder.with_suffix(".log"), "ab") as log:
            command = [programs() / program, "-D", self.folder, *options]
            return subprocess.Popen(command, cwd="/", stdout=log, stderr=log, **self._user)

    def start(self):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-N", "300"]
        self.process = self._run("postgres", *options, *([] if self._durable else ["-F"]))
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
                return
            time.sleep(0.05)
        raise RuntimeError(self.folder.with_suffix(".log").read_text()[-2000:])

    def stop(self, crash=False):
        """After a `crash`, the next start recovers from the write-ahead log."""
        if self.process.poll() is None:
            children = psutil.Process(self.process.pid).children()
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait()
            psutil.wait_procs(children, timeout=10)

    def url(self, name):
        return f"postgresql://tester@127.0.0.1:{self.port}/{name}"

    def new_database(self, copy_of="template1"):
        name, template = f"store{next(self._names)}", copy_of.rpartition("/")[2]
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def close(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder)
        self.folder.with_suffix(".log").unlink()

"""Saves a small store at the current schema revision, for later releases to be tested on.

After adding a migration, run `make save-store` and commit what appears in
tests/db/saved. Files that are there already are never rewritten: they stand for users' stores.
"""

import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

from support.postgres import Postgres, programs
from support.simulated import Simulated
from tilewright_core.bundle import Bundle, SourceFile
from tilewright_core.job import JobRequest
from tilewright_db.engine.database import Database
from tilewright_db.engine.schema import REVISIONS
from tilewright_db.queue import jobs, ownership
from tilewright_server.coordinator import Coordinator

SAVED = Path(__file__).parents[1] / "db" / "saved"
BUNDLE = Bundle((SourceFile("fake.py", "# größe\n".encode()), SourceFile("a.bin", b"\0\xff'")))
SHAPES = ({"m": 1}, {"m": 2})


def worker(slowed=False, size=4):
    """x=2 is the best of the first four, x=3 crashes, and x=4 beats them all."""

    def time_ns(shape, config):
        time_ns = [400, 300, 100, None, 50][config["x"]]
        return time_ns and time_ns * (2 if slowed and shape["m"] == 2 else 1)

    return Simulated(time_ns, {"x": range(size)})


def request(**options):
    return JobRequest("fake", **{"shapes": SHAPES, "strategy": "exhaustive"} | options)


def fill(location):
    """A finished job, a recheck that finds m=2 slower, and a job that is left open."""
    with (
        mock.patch.object(ownership, "new_owner", return_value="saved#0/1/0"),
        closing(Coordinator(Database(location))) as coordinator,
    ):
        submit = coordinator.submit
        with mock.patch.object(coordinator, "submit", lambda asked, _: submit(asked, BUNDLE)):
            worker().run(coordinator, request())
        worker(slowed=True).run(coordinator, request(shapes=(), recheck=True))
    with closing(Database(location)) as database, database.write() as connection:
        jobs.submit(connection, request(shapes=({"m": 3},), bundle=BUNDLE.key), "", shared=True)


def _keep(name, text):
    if not (path := SAVED / f"{REVISIONS[-1]}.{name}").exists():
        path.write_text(text, encoding="utf-8")
        print(f"Wrote {path}")


def main():
    SAVED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        fill(path := Path(folder, "store.db"))
        with closing(sqlite3.connect(path)) as connection:
            _keep("sqlite.sql", "\n".join(connection.iterdump()) + "\n")
        if find_spec("tilewright_db.dump"):  # Releases at revision 0001 had no dumps.
            from tilewright_db.dump import dump

            with closing(Database(path)) as database:
                dump.save(database, dumped := Path(folder, "dump"))
            _keep("jsonl", dumped.read_text(encoding="utf-8"))
    with closing(Postgres(durable=False)) as server:
        fill(url := server.new_database())
        pg_dump = (programs() / "initdb").resolve().with_name("pg_dump")
        command = [pg_dump, "--inserts", "--no-owner", "--no-privileges", url]
        text = subprocess.check_output(command, encoding="utf-8")
    # Comments, psql's own commands, and settings that other server versions may not know.
    _keep("postgresql.sql", re.sub(r"(?m)^(--.*|\\.*|SET .*|)\n", "", text))


if __name__ == "__main__":
    main()

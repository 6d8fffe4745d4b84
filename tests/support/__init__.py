"""Runs the real command, and watches the processes that it starts."""

import io
import json
import os
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import chdir, closing, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest

from tilewright_core.values import canonical

ROOT = Path(__file__).parents[2]
KERNELS = Path(__file__).with_name("kernels")
MARK = "TILEWRIGHT_TEST_MARK"


def kernel(name):
    """`faulty` is the function of that name in tests/support/kernels/faulty.py."""
    file, _, function = name.partition(":")
    return f"{KERNELS / file}.py:{function or file}"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def command_lines(processes, suits=lambda process: True):
    """By process. Any may end while it is read, and one that is starting or ending has ''."""
    found = {}
    for process in processes:
        with suppress(psutil.Error):
            if suits(process):
                found[process] = " ".join(process.cmdline())
    return found


def need(found, what):
    """Skips a test for a program that is missing, except in CI, which installs them all."""
    if not found:
        (pytest.fail if os.environ.get("TILEWRIGHT_CI") else pytest.skip)(f"{what} is missing")


def query(db, sql, *values):
    """Rows as dicts, with JSON as text and `?` for a value, on either database."""
    if "://" in str(db):
        return _query_postgresql(db, sql, values)
    if not Path(db).exists():
        return []
    with closing(sqlite3.connect(db, timeout=30)) as connection:
        connection.row_factory = sqlite3.Row
        try:
            return [dict(row) for row in connection.execute(sql, values)]
        except sqlite3.OperationalError as error:
            if "no such table" in str(error):
                return []
            raise


def _query_postgresql(url, sql, values):
    import psycopg
    from psycopg.types.json import set_json_loads

    with psycopg.connect(url, row_factory=psycopg.rows.dict_row) as connection:
        set_json_loads(lambda text: canonical(json.loads(text)), connection)
        with suppress(psycopg.errors.UndefinedTable):
            cursor = connection.execute(sql.replace("?", "%s") if values else sql, values or None)
            return cursor.fetchall() if cursor.description else []
    return []


class Cli:
    """Every process that a command starts inherits a mark, by which it can be found."""

    def __init__(self, folder, db=None):
        self.folder, self.db = folder, db or folder / "results.db"
        self.env = os.environ | {MARK: uuid.uuid4().hex, "TILEWRIGHT_DB": str(self.db)}
        # Ray's process titles otherwise overwrite the environment, and the mark with it.
        self.env["SPT_NOENV"] = "1"
        self.env.pop("TILEWRIGHT_TOKEN", None)
        self.started = []

    def start(self, *args, env=None, prefix=()):
        process = subprocess.Popen(
            [*prefix, sys.executable, "-m", "tilewright", *map(str, args)],
            env=self.env | (env or {}),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.started.append(process)
        return process

    def finish(self, process, status=0):
        out, err = process.communicate(timeout=200)
        assert "Traceback" not in err, err
        assert process.returncode == status, (process.returncode, out, err)
        return subprocess.CompletedProcess(process.args, status, out, err)

    def __call__(self, *args, status=0, **options):
        return self.finish(self.start(*args, **options), status)

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def results(self, where="phase = 'search'"):
        return query(self.db, f"SELECT * FROM results WHERE {where} ORDER BY id")

    def processes(self):
        """By process, its command line."""
        mark = self.env[MARK]
        return command_lines(psutil.process_iter(), lambda one: one.environ().get(MARK) == mark)

    def close(self):
        for process in self.started:
            process.kill()
            process.communicate()


class InlineCli(Cli):
    """Runs a command in this process, which saves the second or more that a new one takes."""

    def __call__(self, *args, status=0, env=None):
        from tilewright._cli.main import run

        with (
            mock.patch.dict(os.environ, self.env | (env or {}), clear=True),
            chdir(self.folder),
            redirect_stdout(io.StringIO()) as out,
            redirect_stderr(io.StringIO()) as err,
        ):
            code = run([*map(str, args)])
        assert code == status, (code, out.getvalue(), err.getvalue())
        return subprocess.CompletedProcess(args, status, out.getvalue(), err.getvalue())

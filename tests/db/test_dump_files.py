"""Dump files that are damaged, foreign or old, and the two commands."""

import gzip
import hashlib
import io
import json
import os
import subprocess
import sys
from contextlib import closing

import pytest
from typer.testing import CliRunner

from support import query
from support.save_store import SAVED
from tilewright._cli.db import app
from tilewright_core.errors import InputError
from tilewright_db.dump import dump
from tilewright_db.dump.lines import MAX_LINE_BYTES, DumpReader
from tilewright_db.dump.load import load
from tilewright_db.engine.database import Database

GOOD = (SAVED / "0002.jsonl").read_bytes()


def read(database, data):
    return load(database, DumpReader(io.BufferedReader(io.BytesIO(data)), "dump"))


def signed(lines):
    body = "".join(json.dumps(line) + "\n" for line in lines).encode()
    return body + json.dumps({"end": True, "sha256": hashlib.sha256(body).hexdigest()}).encode()


def parsed():
    return [json.loads(line) for line in GOOD.splitlines()[:-1]]


def heading(lines, table):
    return next(i for i, one in enumerate(lines) if isinstance(one, dict) and table in one.values())


def test_a_bad_file_is_explained_and_loads_nothing(tmp_path):
    store = tmp_path / "a.db"
    lines, packed = GOOD.splitlines(keepends=True), gzip.compress(GOOD)
    cases = {
        "it is empty": b"",
        "not the header": b"m,n,k\n1,2,3\n",
        "it is a SQLite file": b"SQLite format 3\0" + bytes(9000),
        "not UTF-8": GOOD.decode().encode("utf-16"),
        r"newer Tilewright \(format 2": GOOD.replace(b'"version":1', b'"version":2'),
        "newer Tilewright .* schema 9999": GOOD.replace(b'"0002"', b'"9999"'),
        "line 20: the dump is cut off": b"".join(lines[:20]),
        "line 20: it is not JSON": b"".join(lines[:20])[:-5],
        "compressed dump is cut off": packed[:-4],
        "compressed dump is damaged": packed[:-8] + bytes(8),
        "checksum is wrong": GOOD.replace(b"It crashed", b"It is fine"),
        "ends after": b"".join(lines[:-2] + lines[-1:]),
        "more rows than": b"".join(lines[:-1] + lines[-2:]),
        "more after the end marker": GOOD * 2,
        "line 2: the line is over 32 MiB": gzip.compress(lines[0] + b"[" * (MAX_LINE_BYTES + 9), 1),
        "line 2: it is not JSON": lines[0] + b"[" * 100_000,
        "line 2: this is neither": lines[0] + b"[1]",
        "line 2: there is no table 'pets'": lines[0] + b'{"table": "pets"}',
        "'colour' is not a column": lines[0] + b'{"table": "jobs", "columns": ["colour"]}',
        "lacks the column key": lines[0] + b'{"table": "jobs", "columns": ["id"]}',
    }
    with closing(Database(store)) as database:
        for words, data in cases.items():
            with pytest.raises(InputError, match=words):
                read(database, data)
    assert not query(store, "SELECT * FROM bundle_files") + query(store, "SELECT * FROM jobs")


def test_a_wrong_value_is_refused_by_its_line_even_with_the_right_checksum(store):
    cases = [
        ("measurements", "median_ns", -1, "a time above zero"),
        ("measurements", "median_ns", "fast", "must be a number"),
        ("measurements", "measured_at", 1e300, "must be a time"),
        ("measurements", "config", {"x": float("nan")}, "must be a JSON object"),
        ("measurements", "config", {"x": "\ud800"}, "must be a JSON object"),
        ("measurements", "status", "fine", "must be one of"),
        ("measurements", "twin_of", 999, "twin_of is not among"),
        ("tasks", "job_id", 2**70, "must be an integer"),
        ("problems", "device", None, "must be text"),
        ("problems", "id", 1, "has the same id"),
        ("jobs", "siblings", [999], "siblings"),
        ("bundle_files", "content", "!", "must be base64"),
        ("bundle_files", "content", "QUFB", "do not match their hash"),
        ("bundle_files", "path", "../a.py", "leaves the kernel's folder"),
    ]
    with closing(Database(store)) as database:
        for table, column, value, words in cases:
            start = heading(lines := parsed(), table)
            row = start + (2 if column == "id" else 1)
            lines[row][lines[start]["columns"].index(column)] = value
            with pytest.raises(InputError, match=f"line {row + 1}: .*{words}"):
                read(database, signed(lines))
    assert not query(store, "SELECT * FROM bundle_files") + query(store, "SELECT * FROM jobs")


def test_a_column_that_is_newer_than_the_dump_takes_its_default(tmp_path):
    start = heading(lines := parsed(), "jobs")
    names = lines[start]["columns"]
    for position in sorted(map(names.index, ("priority", "target")), reverse=True):
        for row in (names, *lines[start + 1 : start + 4]):
            del row[position]
    with closing(Database(tmp_path / "a.db")) as database:
        read(database, signed(lines))
    rows = query(tmp_path / "a.db", "SELECT priority, target FROM jobs")
    assert rows == [{"priority": 0, "target": None}] * 3


def test_line_endings_a_byte_order_mark_and_blank_lines_do_no_harm(tmp_path):
    with closing(Database(tmp_path / "a.db")) as database:
        assert read(database, b"\xef\xbb\xbf" + GOOD.replace(b"\n", b"\r\n\r\n")).added["jobs"] == 3


def test_a_dump_replaces_only_a_dump_and_only_when_whole(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with closing(Database(store := tmp_path / "a.db")) as database:
        read(database, GOOD)
        (tmp_path / "soft").symlink_to(store)
        os.link(store, tmp_path / "hard")
        (tmp_path / "notes").write_text("mine")
        (old := tmp_path / "old").write_bytes(GOOD)
        refused = dict.fromkeys(["a.db", "a.db-wal", "soft", "hard"], "the store itself")
        refused |= {"notes": "not a dump", ".": "not a file", "no/such": "cannot be written"}
        for name, words in refused.items():
            with pytest.raises(InputError, match=words):
                dump.save(database, tmp_path / name)
        with pytest.raises(KeyboardInterrupt):
            dump.save(database, old, interrupt)
        assert not list(tmp_path.glob("*.part")) and old.read_bytes() == GOOD
        dump.save(database, old)
    with closing(Database(tmp_path / "empty.db")) as empty:
        with pytest.raises(InputError, match=r"empty\.db is empty"):
            dump.save(empty, old)
        dump.save(empty, tmp_path / "blank")
        dump.save(empty, tmp_path / "blank")
    assert b'"interrupted"' in old.read_bytes() and (tmp_path / "notes").read_text() == "mine"


def test_the_commands_move_a_store_through_a_file_and_a_pipe(postgres, tmp_path, monkeypatch):
    def db(*args, store="a.db"):
        return CliRunner().invoke(app, [*map(str, args), "--db", store], catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    assert "2 answers and 3 jobs" in db("load", SAVED / "0002.jsonl").stdout
    rows = json.loads(db("dump", "all.gz", "--json").stdout)["rows"]
    assert gzip.decompress((tmp_path / "all.gz").read_bytes()).startswith(b'{"format"')
    team = postgres.new_database()
    assert json.loads(db("load", "all.gz", "--json", store=team).stdout)["added"] == rows
    command = [sys.executable, "-m", "tilewright", "db", "load", "-", "--json", "--db", "a.db"]
    piped = db("dump", "-", store=team).stdout_bytes
    back = json.loads(subprocess.check_output(command, input=piped))
    assert back["rows"] == rows and not any(back["added"].values())
    with pytest.raises(InputError, match="SQLite file"):
        db("load", "a.db", store="new.db")
    assert not (tmp_path / "new.db").exists()

"""Stores and dumps that earlier releases wrote. `tests/support/save_store.py` adds a revision's."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import psycopg
import pytest
from typer.testing import CliRunner

from support import query
from support.save_store import BUNDLE, SAVED, request, worker
from tilewright._cli.db import app
from tilewright_core.answer import Query
from tilewright_core.errors import InputError
from tilewright_core.trial import TrialKind
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.load import load
from tilewright_db.engine import schema, tables
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator

PLAIN_STORES = True


def restore(store, revision):
    kind = "postgresql" if "://" in str(store) else "sqlite"
    path = SAVED / f"{revision}.{kind}.sql"
    assert path.exists(), f"Revision {revision} has no saved store. Run `make save-store`."
    if kind == "sqlite":
        with closing(sqlite3.connect(store)) as connection:
            connection.executescript(path.read_text(encoding="utf-8"))
    else:
        with psycopg.connect(store) as connection:
            connection.execute(path.read_text(encoding="utf-8"))
    assert query(store, f"SELECT * FROM {schema.VERSION_TABLE}") == [{"version_num": revision}]


def everything(store):
    """Of the tables and views that every revision has."""
    newer = {"retractions", "earlier_answers", "replaced_imports", "current_answers", "job_status"}
    names = {*tables.metadata.tables, *schema.VIEWS} - newer
    order = {"bundle_files": "position", "best_configs": "median_ns"}
    return {n: query(store, f"SELECT * FROM {n} ORDER BY {order.get(n, 1)}") for n in names}


def check_it_is_whole_and_tunes(store, revision):
    with closing(Coordinator(Database(store))) as coordinator:
        found = coordinator.store.find(Query("fake")).answers
        assert [(a.config, a.median_ns) for a in found] == [({"x": 2}, 100), ({"x": 2}, 200)]
        first = coordinator.store.job(1, 10, audit=True)
        assert (first.state, first.tried, first.failures[0].count) == ("done", 8, 2)
        assert [task.verdict for task in coordinator.store.job(2, 10).tasks] == [
            "good",
            "regressed",
        ]
        assert coordinator.bundle(BUNDLE.key) == BUNDLE
        assert coordinator.store.job(3).kernel == "fake"
        coordinator.store.cancel(3)
        wider = worker(size=5)
        assert [a.config for a in wider.run(coordinator, request())] == [{"x": 4}] * 2
    searched = [lease.shapes[0]["m"] for lease in wider.leases if lease.kind is TrialKind.SEARCH]
    # The recheck made the times of m=2 stale. Before 0004, none said which libraries it ran.
    assert sorted(searched) == [1] * (5 if revision < "0004" else 1) + [2] * 5
    assert wider.status.id == 4


@pytest.mark.parametrize("revision", schema.REVISIONS)
def test_a_saved_store_is_upgraded_whole_and_goes_on_tuning(store, revision):
    restore(store, revision)
    before = everything(store)
    if "://" in str(store) and revision != schema.REVISIONS[-1]:
        with pytest.raises(InputError, match="Run `tilewright db upgrade`"):
            Database(store)
        assert everything(store) == before
    said = CliRunner().invoke(app, ["upgrade", "--db", str(store), "--json"]).stdout
    assert json.loads(said) == {"from": revision, "to": schema.REVISIONS[-1]}
    after = everything(store)
    for name, rows in filter(lambda pair: pair[1], before.items()):
        assert [{column: row[column] for column in rows[0]} for row in after[name]] == rows
    assert len(after["results"]) > 20
    check_it_is_whole_and_tunes(store, revision)


@pytest.mark.parametrize("revision", schema.REVISIONS[1:])
def test_a_saved_dump_loads_and_goes_on_tuning(store, revision):
    with (SAVED / f"{revision}.jsonl").open("rb") as file, closing(Database(store)) as database:
        loaded = load(database, DumpReader(file, "saved"))
    assert loaded.added == loaded.rows
    check_it_is_whole_and_tunes(store, revision)


def test_several_upgrades_at_once_all_succeed(store):
    restore(store, schema.REVISIONS[0])
    results = query(store, "SELECT * FROM results ORDER BY id")
    all_looked, look = threading.Barrier(3, timeout=30), schema.revision

    def look_together(*given):
        found = look(*given)
        all_looked.wait()
        return found

    with mock.patch.object(schema, "revision", look_together), ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: Database(store, upgrade=True).close(), range(3)))
    upgraded = query(store, "SELECT * FROM results ORDER BY id")
    gained = {"libraries": None, "checked_against": "reference", "worker": "w"}
    assert upgraded == [row | gained for row in results]
    assert query(store, f"SELECT * FROM {schema.VERSION_TABLE}") == [
        {"version_num": schema.REVISIONS[-1]}
    ]

"""Moving and merging stores through dumps."""

import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from unittest import mock

import pytest
import sqlalchemy as sa

from support import query
from support.save_store import BUNDLE, fill, request, worker
from support.simulated import Simulated
from tilewright_core.answer import Query
from tilewright_core.errors import UnreachableError
from tilewright_core.space import Space
from tilewright_core.trial import TrialKind
from tilewright_db.dump import cells, dump, freshness, identity, ids
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.load import load
from tilewright_db.engine import tables
from tilewright_db.engine.database import Database
from tilewright_db.queue import tasks
from tilewright_db.results import measurements
from tilewright_db.store import SqlStore
from tilewright_server.coordinator import Coordinator

RECHECK = request(shapes=(), recheck=True)
_to_close = ExitStack()


@cache
def opened(store):
    """One for each store, since a new one compiles all its statements again."""
    _to_close.callback((database := Database(store)).close)
    return database


@pytest.fixture(scope="module", autouse=True)
def _close_stores():
    with _to_close:
        yield
    opened.cache_clear()


def dumped(store, progress=None):
    dump.write(opened(store), file := io.BytesIO(), progress)
    return file.getvalue()


def loaded(store, data, progress=None):
    return load(opened(store), DumpReader(io.BufferedReader(io.BytesIO(data)), "dump"), progress)


def changes_nothing(store, data):
    before = dumped(store)
    outcome = loaded(store, data)
    counts = [*outcome.added.values(), outcome.answers_replaced, outcome.jobs_updated]
    counts.append(outcome.removed)
    return not any(counts) and dumped(store) == before


def run(store, who, asked):
    with closing(Coordinator(opened(store))) as coordinator:
        return who.run(coordinator, asked)


def searched(store, size=4):
    """What tuning again has to measure, as (m, x)."""
    run(store, who := worker(size=size), request())
    leases = [lease for lease in who.leases if lease.kind is TrialKind.SEARCH]
    return sorted((lease.shapes[0]["m"], lease.configs[0]["x"]) for lease in leases)


def change(store, *statements):
    with opened(store).write() as connection:
        for statement in statements:
            connection.execute(sa.text(statement))


def count(store, table="results"):
    return query(store, f"SELECT count(*) AS n FROM {table}")[0]["n"]


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    """The tests share their stores, which are quicker to empty than to make."""
    folder = tmp_path_factory.mktemp("stores")
    return {name: folder / f"{name}.db" for name in ("sqlite", "laptop")}


def emptied(store):
    names = [table.name for table in reversed(tables.metadata.sorted_tables)]
    change(store, *(f"DELETE FROM {name}" for name in names))
    if opened(store).is_sqlite:
        change(store, "DELETE FROM sqlite_sequence")
    else:
        change(store, *(f"ALTER SEQUENCE {table.name}_id_seq RESTART" for table in ids.IDS))
    return store


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, places):
    if request.param not in places:
        places[request.param] = request.getfixturevalue("postgres").new_database()
    return emptied(places[request.param])


@pytest.fixture
def laptop(places):
    return emptied(places["laptop"])


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """A dump with a recheck, an open job, siblings, a twin and forecasts."""
    fill(path := tmp_path_factory.mktemp("rich") / "store.db")
    change(
        path,
        "UPDATE jobs SET siblings = '[2]' WHERE id = 1",
        "UPDATE measurements SET twin_of = 1 WHERE id = 3",
        "UPDATE trials SET predicted_ns = 90 + id, origin = 'model' WHERE kind = 'search'",
        "UPDATE tasks SET space_size = 9e999",
    )
    return path, dumped(path)


def test_every_table_and_column_is_covered():
    assert set(identity.KEYS) == set(tables.metadata.tables)
    for table in tables.metadata.sorted_tables:
        assert identity.key(table, table.c)
        assert all(cells.decoder(column, json.dumps) for column in table.c)
        holds_ids = {c.name for c in table.c if isinstance(c.type, sa.BigInteger)}
        assert holds_ids - {"id", "stale_through"} == set(identity.links(table)), table


def test_a_moved_store_gives_the_same_answers_and_moves_back(rich, store, laptop):
    source, data = rich
    loaded(store, data)
    loaded(laptop, dumped(store))
    assert dumped(laptop) == dumped(store)

    def seen(location):
        with closing(SqlStore(Database(location))) as reading:
            shown = [reading.job(job, 10, audit=True) for job in (1, 2)]
            assert shown[0].audit and shown[0].siblings == (2,)
            found = [reading.find(asked) for asked in (Query("fake"), Query(job=1))]
            found.append(reading.precedents(Query("fake", shapes=({"m": 5},))))
        views = query(location, "SELECT * FROM results ORDER BY id")
        views += query(location, "SELECT * FROM best_configs ORDER BY median_ns")
        return shown, found, views

    expected, moved = seen(source), seen(store)
    assert seen(laptop) == expected
    for row in expected[2] + moved[2]:
        del row["measured_at"]  # PostgreSQL's views have a timestamp where SQLite's have text.
    assert moved == expected
    assert changes_nothing(store, data) and changes_nothing(source, dumped(store))
    run(store, checker := worker(slowed=True), RECHECK)
    assert [task.verdict for task in checker.status.tasks] == ["good", "regressed"]
    assert checker.leases[0].bundle == BUNDLE.key


def test_a_merge_renumbers_every_link_and_starts_no_job(rich, store):
    source, data = rich
    with closing(Coordinator(Database(store))) as coordinator:
        other = Simulated(lambda *_: 7, {"y": [0, 1]}, version="v0")
        other.run(coordinator, request())
        own = query(store, "SELECT * FROM results ORDER BY id")
        outcome = loaded(store, data)
        assert outcome.added == outcome.rows
        assert coordinator.store.job(2).siblings == (3,)
        assert coordinator.store.job(4).state == "interrupted"
        assert coordinator.lease(other.info, 0.1) is None
        with closing(SqlStore(Database(source))) as before:
            expected = replace(before.job(1, 10, audit=True), id=2, siblings=(3,))
        assert coordinator.store.job(2, 10, audit=True) == expected
    assert query(store, "SELECT * FROM results WHERE job = 1 ORDER BY id") == own
    twins = query(store, "SELECT id, twin_of FROM measurements WHERE twin_of IS NOT NULL")
    assert twins == [{"id": len(own) + 3, "twin_of": len(own) + 1}]
    assert changes_nothing(store, data)
    assert searched(store) == [(2, x) for x in range(4)]  # Those that the recheck made stale.


def test_later_dumps_add_only_what_is_new_in_either_direction(store, laptop):
    run(laptop, worker(), request(trials=2))
    run(store, worker(), request(trials=3))
    both = count(laptop) + count(store)
    loaded(store, dumped(laptop))
    assert count(store) == both
    before = count(laptop)
    run(laptop, worker(), request())
    assert loaded(store, dumped(laptop)).added["measurements"] == count(laptop) - before > 0
    assert loaded(laptop, dumped(store)).added["jobs"] == 1
    assert count(laptop) == count(store)
    assert changes_nothing(store, dumped(laptop)) and changes_nothing(laptop, dumped(store))
    assert searched(store) == searched(laptop) == []


def test_a_job_caught_under_way_is_completed_by_a_later_dump(store, laptop):
    who, early = worker(), []

    def answer(lease):
        if len(who.leases) == 4:
            early.append(dumped(laptop))
            loaded(store, early[0])
            assert not query(store, "SELECT id FROM trials WHERE state IN ('queued', 'leased')")
            assert query(store, "SELECT state FROM jobs") == [{"state": "interrupted"}]
            assert loaded(laptop, dumped(store)).jobs_updated == 0  # It is still running there.
        return who(lease)

    with closing(Coordinator(Database(laptop))) as coordinator:
        who.run(coordinator, request(), answer)
    assert who.status.state == "done"
    assert loaded(store, dumped(laptop)).jobs_updated == 1
    assert dumped(store) == dumped(laptop)
    assert changes_nothing(store, early[0])


def test_an_old_time_does_not_overrule_a_newer_one(store, laptop):
    run(laptop, Simulated(lambda _, config: 900 - config["x"], {"x": range(5)}), request())
    run(store, worker(), request())
    loaded(store, dumped(laptop))
    with opened(store).read() as connection:
        task = replace(tasks.context(connection, 1).task, job_id=0)
        known = measurements.known(connection, task, request(), Space.of({"x": range(5)}), {})
    times = {result.config["x"]: result.time_ns for result in known}
    assert times == pytest.approx({0: 400, 1: 300, 2: 100, 3: None, 4: 896})
    assert query(store, "SELECT DISTINCT median_ns FROM best_configs") == [{"median_ns": 100}]


@pytest.mark.parametrize("rechecked", ["store", "laptop"])
def test_a_recheck_on_either_side_makes_all_earlier_times_stale(store, laptop, rechecked):
    here, there = (store, laptop) if rechecked == "store" else (laptop, store)
    run(there, worker(size=5), request())
    run(here, worker(), request())
    run(here, worker(slowed=True), RECHECK)
    loaded(store, dumped(laptop))
    assert changes_nothing(store, dumped(laptop))
    assert searched(store, size=5) == [(2, x) for x in range(5)]


def test_times_taken_since_a_dumps_recheck_stay_fresh(rich, store):
    run(store, worker(), request())
    loaded(store, rich[1])
    assert searched(store) == []


def test_which_answer_stands(store, laptop):
    run(laptop, worker(), request(shapes=tuple({"m": m} for m in range(1, 7))))
    loaded(store, dumped(laptop))
    older = "measured_at = measured_at - 60"
    cases = [  # The store's answer, the dump's, and whether the dump's wins.
        (older, "trials = 4", True),
        ("trials = 4", older, False),
        ("confirmed = false", older, True),
        (older, "confirmed = false", False),
        ("source = 'imported'", f"{older}, confirmed = false", True),
        ("confirmed = false, config = NULL, baseline = '{}'", older, True),
    ]
    for location, side in ((store, 0), (laptop, 1)):
        edits = [f"SET {case[side]} WHERE problem_id = {i}" for i, case in enumerate(cases, 1)]
        change(location, *(f"UPDATE answers {edit}" for edit in edits))
    change(laptop, "UPDATE answers SET trials = 99")
    assert loaded(store, dumped(laptop)).answers_replaced == 4
    rows = query(store, "SELECT trials FROM answers ORDER BY problem_id")
    assert [row["trials"] == 99 for row in rows] == [case[2] for case in cases]


def test_imported_rows_that_look_alike_all_stay_and_none_doubles(store, laptop):
    row = """INSERT INTO measurements (problem_id, config, phase, status, message, median_ns,
        samples_ns, build_s, check_s, timing_s, measured_at)
        VALUES (1, '{"x": %s}', 'imported', 'ok', '', 5, '[]', 0, 0, 0, 1000)"""
    run(laptop, worker(), request())
    tuned = dumped(laptop)
    change(laptop, "UPDATE problems SET space = NULL, default_config = NULL", row % 1, row % 1)
    loaded(store, dumped(laptop))
    change(store, row % 1.0)
    change(laptop, row % 1)
    assert loaded(store, dumped(laptop)).added["measurements"] == 1
    assert count(store, "results WHERE phase = 'imported' AND job IS NULL") == 4
    assert changes_nothing(store, dumped(laptop))
    assert count(store, "problems WHERE space IS NULL") == 2
    loaded(store, tuned)
    assert count(store, "problems WHERE space IS NULL") == 0


def test_a_dump_is_of_one_moment(rich, store):
    loaded(store, rich[1])
    before = dumped(store)
    assert dumped(store, lambda *_: change(store, "UPDATE answers SET trials = 99")) == before
    assert dumped(store) != before


def test_a_coordinator_serves_until_the_load_writes_and_may_add_the_same_problems(rich, store):
    match_all = ids.match_all

    def tune_meanwhile(connection):
        match_all(connection)
        run(store, worker(), request())

    with mock.patch.object(ids, "match_all", tune_meanwhile):
        outcome = loaded(store, rich[1])
    assert (outcome.added["problems"], count(store, "problems")) == (0, 2)
    assert count(store, "results WHERE job > 1") == outcome.rows["measurements"]


def test_two_loads_at_once_add_everything_once(rich, store):
    start = threading.Barrier(2)

    def race(_):
        start.wait()
        return loaded(store, rich[1]).added["measurements"]

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(race, range(2))) == [0, count(rich[0])]


def test_a_load_that_fails_late_leaves_nothing(rich, store):
    run(store, worker(), request())
    before = dumped(store)
    failure = sa.exc.OperationalError("UPDATE", None, Exception("the disk is full"))
    with (
        mock.patch.object(freshness, "carry_staleness", side_effect=failure),
        pytest.raises(UnreachableError, match="the disk is full"),
    ):
        loaded(store, rich[1])
    assert dumped(store) == before

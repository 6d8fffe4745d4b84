"""PostgreSQL gives back what SQLite does, and its own troubles are explained."""

import json
import traceback
from contextlib import closing
from dataclasses import replace

import psycopg
import pytest

from support import query, wait_for
from support.ports import free_port
from support.save_store import SAVED
from support.simulated import CPU, Simulated
from tilewright_core.answer import Query
from tilewright_core.errors import InputError, UnreachableError
from tilewright_core.job import JobRequest
from tilewright_core.trial import TrialKind
from tilewright_core.values import canonical
from tilewright_db.dump import dump
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.load import load
from tilewright_db.engine import schema
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator

PLAIN_STORES = True
TEXT = "it's \"100%\" %s %(x)s :x ? \\ 1e+20 größe 行列 😀\t\n'); DROP TABLE jobs; --"
VALUES = [1e20, -1.5e300, 1.0, 1e-7, 5e-324, 0.1, 2**63 - 1, -(2**63), 2**53 + 1, TEXT, "", "null"]
SECRET = "hunter2"


def test_awkward_values_come_back_the_same(store, tmp_path):
    shape = {f"v{i}": value for i, value in enumerate([*VALUES, True, 1])}
    space = {"a": VALUES, "flag": [True]}
    worker = Simulated(lambda _, c: 1 if c["a"] == 1e20 else 9, space, version=TEXT)
    worker.target = replace(CPU, device=TEXT, toolchain=TEXT)

    def named(lease):
        report = worker(lease)
        return replace(
            report, description=report.description and replace(report.description, name=TEXT)
        )

    def check(location, searches):
        with closing(Coordinator(Database(location))) as coordinator:
            worker.run(coordinator, JobRequest("fake", (shape,), strategy="exhaustive"), named)
            [answer] = coordinator.store.find(Query(TEXT, shapes=(shape,), device=TEXT)).answers
        assert sum(lease.kind is TrialKind.SEARCH for lease in worker.leases) == searches
        assert {answer.kernel, answer.kernel_version, answer.device, answer.toolchain} == {TEXT}
        assert canonical([answer.shape, answer.config]) == canonical(
            [shape, {"a": 1e20, "flag": True}]
        )
        rows = query(location, "SELECT * FROM results WHERE phase = 'search'")
        assert {row["shape"] for row in rows} == {canonical(shape)}
        configs = [canonical(json.loads(row["config"])["a"]) for row in rows]
        assert sorted(configs) == sorted(map(canonical, VALUES))

    check(store, len(VALUES))
    with closing(Database(store)) as database:
        dump.save(database, tmp_path / "dump")
    for location in (tmp_path / "copy.db", store):
        with closing(Database(location)) as database, open(tmp_path / "dump", "rb") as file:
            added = load(database, DumpReader(file, "dump")).added
        assert any(added.values()) == (location != store)
        check(location, 0)


def test_shapes_that_are_equal_as_numbers_stay_apart(store):
    shapes = ({"m": 1}, {"m": 1.0}, {"m": True}, {"m": "1"})
    with closing(Coordinator(Database(store))) as coordinator:
        Simulated(lambda *_: 1, {"x": [0]}).run(
            coordinator, JobRequest("fake", shapes, strategy="exhaustive")
        )
        for shape in shapes:
            [answer] = coordinator.store.find(Query("fake", shapes=(shape,))).answers
            assert canonical(answer.shape) == canonical(shape)


def test_the_views_hold_jsonb(postgres):
    url = postgres.new_database()
    with closing(Database(url)) as database, (SAVED / "0002.jsonl").open("rb") as file:
        load(database, DumpReader(file, "saved"))
    for view in set(schema.VIEWS) - {"job_status"}:
        types = "pg_typeof(shape)::text AS shape, pg_typeof(config)::text AS config"
        found = query(url, f"""SELECT DISTINCT {types} FROM {view} WHERE shape @> '{{"m": 2}}'""")
        assert found == [{"shape": "jsonb", "config": "jsonb"}]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("CREATE TABLE jobs AS SELECT 1 AS mine", "not a Tilewright"),
        ("CREATE VIEW results AS SELECT 1 AS mine", "not a Tilewright"),
        (f"CREATE TABLE {schema.VERSION_TABLE} AS SELECT '9999' AS version_num", "newer"),
    ],
)
def test_someone_elses_database_is_refused_and_left_alone(postgres, statement, words):
    query(url := postgres.new_database(), statement)
    with pytest.raises(InputError, match=words):
        Database(url, upgrade=True)
    name = statement.split()[2]
    present = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'"
    assert query(url, present) == [{"table_name": name}]
    assert len(query(url, f"SELECT * FROM {name}")) == 1


@pytest.fixture(scope="module")
def guest(postgres):
    """Gives the URL of a role that needs its password and owns nothing."""
    query(postgres.url("postgres"), f"CREATE ROLE guest LOGIN PASSWORD '{SECRET}@/%'")
    rules = postgres.folder / "pg_hba.conf"
    rules.write_text("host all guest 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    query(postgres.url("postgres"), "SELECT pg_reload_conf()")

    def as_guest(url, password=f"{SECRET}%40%2F%25"):
        return url.replace("tester@", f"guest:{password}@")

    def is_refused():
        try:
            psycopg.connect(as_guest(postgres.url("postgres"), "wrong")).close()
        except psycopg.OperationalError:
            return True

    wait_for(is_refused)
    return as_guest


def refusal(location, kind=UnreachableError):
    with pytest.raises(kind) as caught:
        Database(location, upgrade=True)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def test_a_failure_to_connect_is_explained_without_the_password(postgres, guest):
    url, dead = postgres.url("postgres"), f"postgresql://tester@127.0.0.1:{free_port()}/store"
    assert "password authentication failed" in refusal(guest(url, f"{SECRET}x"))
    in_query = f"{url.replace('tester', 'guest')}?password={SECRET}"
    assert "password authentication failed" in refusal(in_query)
    assert '"nowhere" does not exist' in refusal(guest(postgres.url("nowhere")))
    assert "refused" in refusal(guest(dead))


def test_the_password_may_come_from_a_variable_or_a_file(postgres, guest, tmp_path, monkeypatch):
    query(url := postgres.new_database(), "GRANT CREATE ON SCHEMA public TO guest")
    monkeypatch.setenv("TILEWRIGHT_DB", f"{url.replace('tester', 'guest')}?sslmode=disable")
    (file := tmp_path / "pgpass").touch(0o600)
    monkeypatch.setenv("PGPASSFILE", str(file))
    monkeypatch.setenv("PGPASSWORD", f"{SECRET}@/%")
    Database().close()
    monkeypatch.delenv("PGPASSWORD")
    assert "no password" in refusal(None)
    file.write_text(f"*:*:*:guest:{SECRET}@/%\n")
    Database().close()
    assert "SSL was required" in refusal(f"{url}?sslmode=require")


def test_a_mistyped_url_is_explained_without_the_password(postgres, guest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = postgres.url("postgres")
    assert "%40" in refusal(guest(url, f"a@127.0.0.1:{postgres.port}/{SECRET}"), InputError)
    assert "sslmoed" in refusal(guest(url) + "?sslmoed=require", InputError)
    assert "connect_timeout" in refusal(guest(url) + "?connect_timeout=soon", InputError)
    for text in (guest(url).replace("//", "/"), f"dbname=store password={SECRET}"):
        assert "postgresql://USER" in refusal(text, InputError)
    assert not list(tmp_path.iterdir())


def test_missing_rights_are_explained(postgres, guest):
    query(url := postgres.new_database(), "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    assert "permission denied for schema" in refusal(guest(url))
    query(url, "REVOKE USAGE ON SCHEMA public FROM PUBLIC")
    assert "no schema" in refusal(guest(url))
    query(url, "GRANT USAGE ON SCHEMA public TO guest")
    query(url, (SAVED / "0001.postgresql.sql").read_text(encoding="utf-8"))
    assert "permission denied for table" in refusal(guest(url))
    query(url, "GRANT ALL ON ALL TABLES IN SCHEMA public TO guest")
    assert "must be owner" in refusal(guest(url))

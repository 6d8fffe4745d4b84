import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

from support import wait_for
from tilewright_core.errors import InputError, NoStoreError
from tilewright_db.engine import schema, tables, turns
from tilewright_db.engine.database import Database

PLAIN_STORES = True


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(statement)


def test_the_migrations_build_the_tables_that_the_code_expects(store):
    scripts = ScriptDirectory(str(Path(schema.__file__).parents[1] / "migrations"))
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == schema.REVISIONS
    with closing(Database(store)) as database, database.read() as connection:
        inspector = sa.inspect(connection)
        assert set(inspector.get_table_names()) == {
            *tables.metadata.tables,
            "retracted",
            schema.VERSION_TABLE,
        }
        for name, table in tables.metadata.tables.items():
            columns = {c["name"]: c["nullable"] for c in inspector.get_columns(name)}
            assert columns == {column.name: column.nullable for column in table.c}, name
            indexes = {i["name"]: i["column_names"] for i in inspector.get_indexes(name)}
            assert indexes == {i.name: [c.name for c in i.columns] for i in table.indexes}
        moved = {column["name"] for column in inspector.get_columns("retracted")}
        assert moved == set(tables.measurements.c.keys())


@pytest.mark.parametrize("kind", ["foreign", "newer", "text"])
def test_someone_elses_file_is_refused_and_left_alone(tmp_path, kind):
    path = tmp_path / "a.db"
    if kind == "text":
        path.write_text("m,n,k\n" * 100)
    elif kind == "foreign":
        run_sql(path, "CREATE TABLE recipes (name TEXT)")
    else:
        Database(path).close()
        run_sql(path, f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(InputError, match="newer" if kind == "newer" else "not a Tilewright"):
        Database(path)
    assert path.read_bytes() == before


def test_reading_creates_nothing(tmp_path):
    with pytest.raises(NoStoreError):
        Database(tmp_path / "new" / "a.db", create=False)
    assert not list(tmp_path.iterdir())


def test_a_path_is_never_read_as_a_url(tmp_path):
    path = tmp_path / "50% of it?mode=ro#1.db"
    Database(path).close()
    assert path.stat().st_size


@pytest.mark.system
def test_several_processes_may_create_one_store_at_once(store):
    code = "import sys; from tilewright_db.engine.database import Database; Database(sys.argv[1])"
    racers = [subprocess.Popen([sys.executable, "-c", code, store]) for _ in range(4)]
    assert [racer.wait() for racer in racers] == [0] * 4


def test_a_second_command_waits_for_a_migration_and_says_so(tmp_path, monkeypatch, caplog):
    path, second = tmp_path / "store.db", []

    def slowly(connection, upgrade=schema.upgrade):
        if not second:
            second.append(pool.submit(lambda: Database(path).close()))
            wait_for(lambda: f"another command to finish writing to {path}." in caplog.text)
        upgrade(connection)

    monkeypatch.setattr("tilewright_db.engine.database.LOCK_WAIT_S", 0)
    monkeypatch.setattr(turns, "_SILENT_S", 0)
    monkeypatch.setattr(schema, "upgrade", slowly)
    with ThreadPoolExecutor(1) as pool:
        Database(path).close()
        second[0].result()

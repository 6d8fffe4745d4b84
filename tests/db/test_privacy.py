"""What a store holds is its user's alone, and outlasts a power cut."""

import os
from contextlib import closing

import pytest

from tilewright_db.dump.dump import save
from tilewright_db.engine.database import Database

PLAIN_STORES = True


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in folder.rglob("*")}


def test_a_new_store_its_folders_and_its_dump_are_private(tmp_path, monkeypatch):
    monkeypatch.delenv("TILEWRIGHT_DB", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    with closing(Database()) as database:
        save(database, tmp_path / "dump.gz")
        files = ["dump.gz", "tilewright.db", "tilewright.db-wal", "tilewright.db-shm"]
        folders = {"share": 0o700, "tilewright": 0o700}
        assert modes(tmp_path) == folders | dict.fromkeys(files, 0o600)


def test_a_store_made_through_a_link_is_private_and_one_that_was_shared_stays_so(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "a.db")
    Database(tmp_path / "link").close()
    assert modes(tmp_path)["a.db"] == 0o600
    (tmp_path / "a.db").chmod(0o660)
    Database(tmp_path / "a.db").close()
    assert modes(tmp_path)["a.db"] == 0o660


def test_every_commit_is_flushed(tmp_path):
    with closing(Database(tmp_path / "a.db")) as database, database.write() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL

"""Trained models in the store, and through dumps."""

import io
from contextlib import closing

import pytest
import sqlalchemy as sa

from tilewright_core.blob import MAX_BLOB_BYTES, Blob
from tilewright_core.bundle import MAX_BYTES
from tilewright_core.errors import InputError
from tilewright_db.dump import dump
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.load import load
from tilewright_db.engine import tables
from tilewright_db.engine.database import Database
from tilewright_db.queue import bundles


def copy(source, target):
    dump.write(source, file := io.BytesIO(), None)
    load(target, DumpReader(io.BufferedReader(io.BytesIO(file.getvalue())), "dump"), None)


def test_a_blob_larger_than_any_bundle_goes_through_a_dump_unless_it_was_changed(new_store):
    blob = Blob(bytes(range(256)) * (MAX_BYTES // 256 + 1))
    with closing(Database(new_store())) as source, closing(Database(new_store())) as target:
        with source.write() as connection:
            bundles.save_blob(connection, blob)
            bundles.save_blob(connection, blob)
        copy(source, target)
        with target.read() as connection:
            assert bundles.load_blob(connection, blob.key) == blob
            assert bundles.load_blob(connection, Blob(b"other").key) is None
            with pytest.raises(InputError, match="no kernel bundle"):
                bundles.load(connection, blob.key)
        with source.write() as connection:
            connection.execute(sa.update(tables.bundle_files).values(content=b"other"))
        with pytest.raises(InputError, match="does not match its hash"):
            copy(source, target)


def test_a_file_that_is_missing_empty_or_too_large_is_refused_by_name(tmp_path):
    path = tmp_path / "model"
    with pytest.raises(InputError, match="model cannot be read"):
        Blob.read(path)
    for size, cause in ((0, "model is empty"), (MAX_BLOB_BYTES + 1, r"too large.*16 MiB")):
        with path.open("wb") as file:
            file.truncate(size)
        with pytest.raises(InputError, match=cause):
            Blob.read(path)

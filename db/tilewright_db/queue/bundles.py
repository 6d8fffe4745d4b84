"""Kernel source bundles and blobs, stored once under their content's hash."""

import sqlalchemy as sa

from tilewright_core.blob import PREFIX, Blob
from tilewright_core.bundle import Bundle, SourceFile
from tilewright_core.errors import InputError
from tilewright_db.engine.database import insert
from tilewright_db.engine.tables import bundle_files


def save(connection: sa.Connection, bundle: Bundle) -> None:
    rows = [
        {"bundle": bundle.key, "position": i, "path": file.path, "content": file.content}
        for i, file in enumerate(bundle.files)
    ]
    connection.execute(insert(connection, bundle_files).on_conflict_do_nothing(), rows)


def load(connection: sa.Connection, key: str) -> Bundle:
    rows = connection.execute(
        sa.select(bundle_files).where(bundle_files.c.bundle == key).order_by("position")
    ).all()
    if not rows or key.startswith(PREFIX):
        raise InputError(f"There is no kernel bundle {key!r:.80}.")
    return Bundle(tuple(SourceFile(row.path, row.content) for row in rows))


def save_blob(connection: sa.Connection, blob: Blob) -> None:
    row = {"bundle": blob.key, "position": 0, "path": "", "content": blob.content}
    connection.execute(insert(connection, bundle_files).on_conflict_do_nothing(), row)


def load_blob(connection: sa.Connection, key: str) -> Blob | None:
    content = connection.scalar(sa.select(bundle_files.c.content).filter_by(bundle=key, path=""))
    return None if content is None else Blob(content)

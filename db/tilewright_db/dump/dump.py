"""Writes a snapshot of a store as a dump."""

import gzip
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import IO, cast

import sqlalchemy as sa

from tilewright_core.errors import InputError
from tilewright_core.files import replacing
from tilewright_db.dump import cells
from tilewright_db.dump.lines import DumpReader, Writer
from tilewright_db.engine.database import Database
from tilewright_db.engine.tables import every_row, jobs, kernels, metadata

Progress = Callable[[int, int], None]
"""Is told how many rows are done, and how many there are."""

_BATCH_ROWS = 100


def write(database: Database, file: IO[bytes], progress: Progress | None = None) -> dict[str, int]:
    """Returns the number of rows of each table."""
    with database.read_at_length() as connection:
        counts = {
            table.name: connection.scalar(sa.select(sa.func.count()).select_from(every_row(table)))
            or 0
            for table in metadata.sorted_tables
        }
        done, total = 0, sum(counts.values())
        writer = Writer(file, total)
        for table in metadata.sorted_tables:
            writer.write({"table": table.name, "columns": table.c.keys()})
            encoders = [(i, encode) for i, c in enumerate(table.c) if (encode := cells.encoder(c))]
            source = every_row(table)
            rows = sa.select(source).order_by(*(source.c[key.name] for key in table.primary_key))
            size = _BATCH_ROWS if "job_id" in table.c else 16  # The others' rows can be megabytes.
            with connection.execute(rows.execution_options(yield_per=size)) as result:
                for batch in result.partitions():
                    for row in map(list, batch):
                        for i, encode in encoders:
                            if row[i] is not None:
                                row[i] = encode(row[i])
                        writer.write(row)
                    done += len(batch)
                    if progress:
                        progress(done, total)
        writer.end()
    return counts


def save(database: Database, path: Path, progress: Progress | None = None) -> dict[str, int]:
    """The file appears whole or not at all, and is compressed if its name ends in .gz."""
    try:
        _check_replaceable(database, Path(os.path.realpath(path)), str(path))
        with replacing(path, private=True) as file:
            packs = path.suffix == ".gz"
            with gzip.GzipFile("", "wb", 3, file, 0) if packs else nullcontext(file) as out:
                return write(database, cast(IO[bytes], out), progress)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def _check_replaceable(database: Database, path: Path, name: str) -> None:
    if database.is_sqlite:
        store = os.path.realpath(database.name)
        own = [store + ending for ending in ("", "-wal", "-shm", "-journal")]
        if str(path) in own or (path.exists() and path.samefile(store)):
            raise InputError(f"{name} is the store itself. Give the dump another name.")
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{name} is not a file. Give a file's name, or - for standard output.")
    if path.stat().st_size:
        with path.open("rb") as file:
            try:
                held = DumpReader(file, name).rows
            except InputError:
                raise InputError(
                    f"{name} exists, and is not a dump that this Tilewright reads. "
                    "It was left as it is; give the dump another name."
                ) from None
        with database.read() as connection:
            is_empty = not any(connection.scalar(sa.exists(t).select()) for t in (jobs, kernels))
        if held and is_empty:
            raise InputError(
                f"The store {database.name} is empty, and {name} is a dump that is not. "
                "It was left as it is; is that the right --db?"
            )

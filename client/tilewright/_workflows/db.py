"""Upgrading, dumping and loading the store. Each `progress` takes the rows done and their total."""

import io
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from tilewright._workflows import overwriting
from tilewright._workflows.connect import Db
from tilewright_db.dump.dump import save, write
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.load import Loaded
from tilewright_db.dump.load import load as load_into
from tilewright_db.engine.database import Database
from tilewright_db.engine.schema import REVISIONS


@dataclass(frozen=True)
class Upgraded:
    store: str
    """Its name, with no password."""
    before: str | None
    after: str


def upgrade(db: Db) -> Upgraded:
    with closing(Database(db, upgrade=True)) as database:
        return Upgraded(database.name, database.found_revision, REVISIONS[-1])


def dump(
    db: Db, to: Path | IO[bytes], progress: Callable[[int, int], None]
) -> tuple[str, dict[str, int]]:
    """Returns the store's name, and the number of rows of each table."""
    with closing(Database(db, create=False)) as database:
        if not isinstance(to, Path):
            return database.name, write(database, to, progress)
        overwriting.check(to, "dump")
        return database.name, save(database, to, progress)


def load(
    db: Db, source: io.BufferedReader, name: str, progress: Callable[[int, int], None]
) -> tuple[str, Loaded]:
    """Returns the store's name, and what it gained. Errors call the dump by `name`."""
    reader = DumpReader(source, name)  # First, so that what is no dump creates no store.
    with closing(Database(db)) as database:
        return database.name, load_into(database, reader, progress)

"""Holds an import's rows in a scratch file, so that the store is locked only while they land."""

import json
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from tilewright_core import imported
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Row
from tilewright_core.values import canonical, storable
from tilewright_db.results.measurements import MAX_MESSAGE_LENGTH

_CHUNK = 10_000
_CACHED = 50_000
_SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -65536;
CREATE TABLE shapes (id INTEGER PRIMARY KEY, origin, shape, details, UNIQUE (origin, shape));
CREATE TABLE rows (shape, config, role, status, time_ns, message, build_s, samples);
"""
STORED = "stored"
"""The role of a row that was copied from the store, to be held against the new ones."""


@dataclass(frozen=True)
class StagedShape:
    id: int
    origin: Origin
    shape: str
    details: dict[str, Any]


class Staging:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)
        self._places: dict[tuple[str, str, str], int] = {}
        self._origins: list[Origin] = []
        self._last_origin: tuple[Origin | None, int] = None, 0
        self._shapes: dict[tuple[int, str], int] = {}
        self._files: set[tuple[int, int]] = set()
        self.repeated = 0
        """The rows of files that were given twice, which count once."""

    def close(self) -> None:
        self._db.close()

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(sorted({origin.kernel for origin in self._origins}))

    def add_file(self, rows: Iterable[Row]) -> None:
        [[first]] = self._db.execute("SELECT coalesce(max(rowid), 0) FROM rows")
        count = fingerprint = 0
        staged = filter(None, map(self._staged, rows))
        while chunk := list(islice(staged, _CHUNK)):
            self._db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)", chunk)
            count, fingerprint = count + len(chunk), fingerprint + sum(map(hash, chunk))
        if (count, fingerprint) in self._files:
            self._db.execute("DELETE FROM rows WHERE rowid > ?", [first])
            self.repeated += count
        self._files.add((count, fingerprint))

    def _staged(self, row: Row) -> tuple[Any, ...] | None:
        imported.check(row)
        if row.origin is not self._last_origin[0]:
            self._last_origin = row.origin, self._place(row.origin)
        key = self._last_origin[1], row.shape
        shape = self._shapes.get(key) or self._shape(key)
        if row.details:
            [[before]] = self._db.execute("SELECT details FROM shapes WHERE id = ?", [shape])
            merged = json.loads(before) | imported.checked_details(row.details)
            self._db.execute(
                "UPDATE shapes SET details = ? WHERE id = ?", [canonical(merged), shape]
            )
        if not row.config:
            return None
        samples = json.dumps(row.samples_ns) if row.samples_ns else "[]"
        message = row.message and storable(row.message[:MAX_MESSAGE_LENGTH])
        outcome = str(row.role), str(row.status), row.time_ns or 0.0
        return shape, row.config, *outcome, message, row.build_s, samples

    def _place(self, origin: Origin) -> int:
        origin.validate()
        place = self._places.setdefault(
            (origin.kernel, origin.device, origin.tool), len(self._origins)
        )
        if place < len(self._origins) and (before := self._origins[place]) != origin:
            details = canonical(json.loads(before.details) | json.loads(origin.details))
            origin = replace(origin, kind=origin.kind or before.kind, details=details)
        self._origins[place : place + 1] = [origin]
        return place

    def _shape(self, key: tuple[int, str]) -> int:
        if len(self._shapes) > _CACHED:
            self._shapes.clear()
        added = self._db.execute("INSERT OR IGNORE INTO shapes VALUES (NULL, ?, ?, '{}')", key)
        found = added.lastrowid
        if not added.rowcount:
            [[found]] = self._db.execute(
                "SELECT id FROM shapes WHERE origin = ? AND shape = ?", key
            )
        assert found
        self._shapes[key] = found
        return found

    def seal(self) -> None:
        """Sorts the rows, which is the last slow step that needs no lock on the store."""
        self._db.execute("CREATE INDEX in_order ON rows (shape, config)")

    def shapes(self, count: int) -> Iterator[list[StagedShape]]:
        cursor = self._db.execute("SELECT * FROM shapes ORDER BY id")
        common = [json.loads(origin.details) for origin in self._origins]
        while part := cursor.fetchmany(count):
            yield [
                StagedShape(number, self._origins[place], shape, common[place] | json.loads(own))
                for number, place, shape, own in part
            ]

    def has_rows(self, shape: int) -> bool:
        """A shape may have come with nothing but details, such as a space."""
        found = self._db.execute("SELECT 1 FROM rows WHERE shape = ? LIMIT 1", [shape])
        return bool(found.fetchall())

    def add_stored(self, rows: Iterable[tuple[int, str, str, float]]) -> None:
        """Each is a shape's id here, a config, a status, and a time or 0."""
        self._db.executemany(f"INSERT INTO rows VALUES (?, ?, '{STORED}', ?, ?, '', 0, '')", rows)

    def rows(self, shapes: Sequence[StagedShape]) -> Iterator[tuple[Any, ...]]:
        """By shape, then by config, then as they came. Each ends with its place in the input."""
        statement = (
            "SELECT *, rowid FROM rows WHERE shape BETWEEN ? AND ? ORDER BY shape, config, rowid"
        )
        return self._db.execute(statement, [shapes[0].id, shapes[-1].id])


@contextmanager
def staging() -> Iterator[Staging]:
    with tempfile.TemporaryDirectory(prefix="tilewright-import-") as folder:
        try:
            with closing(Staging(Path(folder, "rows.db"))) as staged:
                yield staged
        except sqlite3.OperationalError as error:
            raise InputError(
                f"The import's scratch file in {Path(folder).parent} failed: {error}. "
                "Set TMPDIR to a folder with more room."
            ) from None

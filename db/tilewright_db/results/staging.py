"""Holds an import's rows in a scratch file, so that the store is locked only while they land."""

import json
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tilewright_core import imported
from tilewright_core.errors import InputError, UnreachableError
from tilewright_core.imported import Origin, Row
from tilewright_core.sized import batches
from tilewright_core.values import digest, storable
from tilewright_db.results import units
from tilewright_db.results.measurements import MAX_MESSAGE_LENGTH

MAX_BYTES = 16 * 2**30
"""Of the scratch file, with the index that sorts it."""
MAX_AT_ONCE = 4
"""Imports in one process, which is to say in a server."""
MAX_REPEATS = 1_000_000
"""Of one config in one shape, whose times are all held to find their median."""
MAX_ORIGIN_CHARACTERS = 16 * 2**20
ROWS_AT_ONCE, BYTES_AT_ONCE = 10_000, 4 * 2**20
_WAIT_S = 10.0
_ROW_BYTES = 60
"""What a row takes beside its texts."""
_CACHED_BYTES = 8 * 2**20
_places = threading.BoundedSemaphore(MAX_AT_ONCE)
_SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32768;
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

    @cached_property
    def key(self) -> str:
        return digest(json.loads(self.shape))


class Staging:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)
        self._places: dict[tuple[str, str, str], int] = {}
        self._origins: list[Origin] = []
        self._last_origin: tuple[Origin | None, int] = None, 0
        self._shapes: dict[tuple[int, str], int] = {}
        self._files: set[tuple[int, int]] = set()
        self._bytes = self._cached_bytes = self._origin_characters = self._stored = 0
        self.repeated = 0
        """The rows of files that were given twice, which count once."""

    def close(self) -> None:
        self._db.close()

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(sorted({origin.kernel for origin in self._origins}))

    def add_file(self, rows: Iterable[Row]) -> None:
        [[first]] = self._db.execute("SELECT coalesce(max(rowid), 0) FROM rows")
        count = fingerprint = size = 0
        staged = filter(None, map(self._staged, rows))
        for chunk in batches(staged, _size, ROWS_AT_ONCE, BYTES_AT_ONCE):
            size += self._take(sum(map(_size, chunk)))
            self._db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)", chunk)
            count, fingerprint = count + len(chunk), fingerprint + sum(map(hash, chunk))
        if (count, fingerprint) in self._files:
            self._db.execute("DELETE FROM rows WHERE rowid > ?", [first])
            self.repeated, self._bytes = self.repeated + count, self._bytes - size
        self._files.add((count, fingerprint))

    def _take(self, size: int) -> int:
        self._bytes += size
        if self._bytes > MAX_BYTES:
            raise InputError(
                f"The rows need over {MAX_BYTES / 2**30:g} GiB of scratch space, the most for one "
                "import. Nothing was stored; import fewer files at a time."
            )
        return size

    def _staged(self, row: Row) -> tuple[Any, ...] | None:
        imported.check(row)
        if row.origin is not self._last_origin[0]:
            self._last_origin = row.origin, self._place(row.origin)
        key = self._last_origin[1], row.shape
        shape = self._shapes.get(key) or self._shape(key)
        if row.details:
            [[before]] = self._db.execute("SELECT details FROM shapes WHERE id = ?", [shape])
            merged = imported.merged_details(before, row.details)
            self._take(len(merged) - len(before))
            self._db.execute("UPDATE shapes SET details = ? WHERE id = ?", [merged, shape])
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
        if place < len(self._origins):
            self._origin_characters -= _characters(before := self._origins[place])
            if before != origin:
                details = imported.merged_details(before.details, origin.details)
                origin = replace(origin, kind=origin.kind or before.kind, details=details)
        self._origins[place : place + 1] = [origin]
        self._origin_characters += _characters(origin)
        if self._origin_characters > MAX_ORIGIN_CHARACTERS:
            raise InputError(
                f"The names and headers of {len(self._origins):,} kernels and devices come to over "
                f"{MAX_ORIGIN_CHARACTERS >> 20} MiB. Nothing was stored; import fewer at a time."
            )
        return place

    def _shape(self, key: tuple[int, str]) -> int:
        size = len(key[1]) + _ROW_BYTES
        self._cached_bytes += size
        if self._cached_bytes > _CACHED_BYTES:
            self._shapes, self._cached_bytes = {}, size
        added = self._db.execute("INSERT OR IGNORE INTO shapes VALUES (NULL, ?, ?, '{}')", key)
        found = added.lastrowid
        if added.rowcount:
            # Each shape is stored with its own copy of its origin's details.
            self._take(2 * size + len(self._origins[key[0]].details))
        else:
            [[found]] = self._db.execute(
                "SELECT id FROM shapes WHERE origin = ? AND shape = ?", key
            )
        assert found
        self._shapes[key] = found
        return found

    def seal(self) -> None:
        """Sorts the rows, once the last file has been added."""
        self._db.execute("CREATE INDEX in_order ON rows (shape, config)")
        crowded = "SELECT config FROM rows GROUP BY shape, config HAVING count(*) > ? LIMIT 1"
        for [config] in self._db.execute(crowded, [MAX_REPEATS]):
            raise InputError(
                f"One shape has over {MAX_REPEATS:,} rows of the config {config:.200}. Nothing was "
                "stored; is a column that tells them apart missing from the shape or the config?"
            )

    def shapes(self, count: int) -> Iterator[list[StagedShape]]:
        def size(row: Any) -> int:
            return len(row[2]) + len(row[3]) + len(self._origins[row[1]].details)

        stored = self._db.execute("SELECT * FROM shapes ORDER BY id")
        for part in batches(stored, size, count, BYTES_AT_ONCE):
            common = {p: json.loads(self._origins[p].details) for p in {row[1] for row in part}}
            yield [
                StagedShape(number, self._origins[place], shape, common[place] | json.loads(own))
                for number, place, shape, own in part
            ]

    def has_rows(self, shape: int) -> bool:
        """A shape may have come with nothing but details, such as a space."""
        found = self._db.execute(
            "SELECT 1 FROM rows WHERE shape = ? AND rowid > 0 LIMIT 1", [shape]
        )
        return bool(found.fetchall())

    def add_stored(self, rows: Iterable[tuple[int, str, str, float]]) -> None:
        """Each is a shape's id here, a config, a status, and a time or 0."""
        self._stored -= self._db.executemany(
            "INSERT INTO rows (rowid, shape, config, role, status, time_ns, message, build_s, "
            f"samples) VALUES (?, ?, ?, '{STORED}', ?, ?, '', 0, '')",
            ((self._stored - place, *row) for place, row in enumerate(rows, 1)),
        ).rowcount

    def check_units(self) -> None:
        """Comes after the last `add_stored`."""
        timed = (
            "SELECT shape, config, rowid > 0, time_ns FROM rows WHERE time_ns "
            "AND shape IN (SELECT shape FROM rows WHERE rowid < 0) ORDER BY shape, config"
        )
        advice = "Nothing was stored. Correct --unit, or give --replace if the store is wrong."
        units.check(self._db.execute(timed), advice)

    def rows(self, shapes: Sequence[StagedShape]) -> Iterator[tuple[Any, ...]]:
        """By shape and config: the stored, then the new as they came. Each ends with its place."""
        statement = (
            "SELECT *, rowid FROM rows WHERE shape BETWEEN ? AND ? ORDER BY shape, config, rowid"
        )
        return self._db.execute(statement, [shapes[0].id, shapes[-1].id])


def _size(row: tuple[Any, ...]) -> int:
    """On disk, where the config is also in the index."""
    return _ROW_BYTES + 2 * len(row[1]) + len(row[5]) + len(row[7])


def _characters(origin: Origin) -> int:
    return _ROW_BYTES + sum(map(len, vars(origin).values()))


@contextmanager
def staging() -> Iterator[Staging]:
    if not _places.acquire(timeout=_WAIT_S):
        raise UnreachableError(
            f"{MAX_AT_ONCE} imports are under way, the most at one time. "
            "Nothing was stored; try again when one has ended."
        )
    try:
        with (
            tempfile.TemporaryDirectory(prefix="tilewright-import-") as folder,
            closing(Staging(Path(folder, "rows.db"))) as staged,
        ):
            yield staged
    except sqlite3.OperationalError as error:
        raise InputError(
            f"The import's scratch file in {tempfile.gettempdir()} failed: {error}. "
            "Set TMPDIR to a folder with more room."
        ) from None
    finally:
        _places.release()

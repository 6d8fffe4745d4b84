"""Reads a manifest of HLO files and their step times, as CSV or JSON."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright._io import files, json_stream, numbers, units
from tilewright._io.headers import header_in, likely_header, listed
from tilewright._io.rows import Skip
from tilewright._io.table import CsvTable, records
from tilewright_core.errors import InputError

if TYPE_CHECKING:
    from tilewright_model.graph.manifest import ManifestEntry

MAX_BYTES = 64 * 2**20
_SUFFIXES = (".csv", ".tsv", ".json")
_NAMES = {
    "file": r"(hlo|module)?(file|path|filename|filepath)|hlo|module",
    "time": r"(measured|median|mean)?(step|run|wall)?(time|latency|duration)|step|median",
    "unit": r"(time)?units?",
    "profile": r"(profile|trace)(file|path)?",
    "group": r"group",
    "split": r"split",
}
_SPLITS = {"": "", "train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(["valid", "val", "validation"], "valid")

_NEEDED = "A manifest needs a column `file` and one such as `time_ms`."
_PLAUSIBLE_NS = 1.0, 1e15


def is_manifest(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_SUFFIXES) and not path.is_dir()


def entries(path: Path, unit: str = "") -> list["ManifestEntry"]:
    """Every row is checked at once. No module is read."""
    if unit and not units.nanoseconds_in(unit):
        raise InputError(f"--unit is ns, us, ms or s, not {unit!r:.40}.")
    found = files.find([path], files.Meter(limit=MAX_BYTES))
    if len(found) != 1:
        raise InputError(f"{path} is an archive; unpack it.")
    is_json = found[0].path.suffix.lower() == ".json"
    rows = _json_rows if is_json else _table_rows
    if not (listing := list(rows(found[0], path.expanduser().parent, unit))):
        raise InputError(f"{path} lists no files.")
    return listing


def _role(name: str) -> str:
    """Letter case, punctuation and a unit do not count: `Step time (ms)` is a time."""
    words = [] if re.search(r"\d", name) else units.words_of(name)  # `3 ms` is a cell.
    bare = "".join(word for word in words if word != "in" and not units.nanoseconds_in(word))
    role = next((role for role, names in _NAMES.items() if re.fullmatch(names, bare)), "")
    return "time" if words and not bare and units.named_in(name) else role


def _columns(names: Sequence[str], where: str) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, name in enumerate(names):
        if (role := _role(name)) and columns.setdefault(role, column) != column:
            raise InputError(
                f"{where}: both {names[columns[role]]!r} and {name!r} could be the {role}; "
                "rename one."
            )
    if not {"file", "time"} <= set(columns):
        raise InputError(f"{where}: {_NEEDED} It has: {listed(list(names))}.")
    return columns


def _is_header(names: list[str]) -> bool:
    # These names have lost their case, which alone parts the words of `timeMs`.
    roles = {_role(name) or _role(re.sub(r"[nuμm]s$", "", name)) for name in names}
    return {"file", "time"} <= roles


def _table_rows(file: files.File, folder: Path, unit: str) -> Iterator["ManifestEntry"]:
    if not header_in(file, _is_header):
        names = likely_header(file)
        raise InputError(f"{file.name}: {_NEEDED}" + f" It has: {listed(names)}." * bool(names))
    skipped: dict[Skip, str] = {}
    listed_at = set()
    for table in records(file, _is_header, skipped.setdefault):
        columns = _columns(table.names, table.where(table.line))
        table.expect(columns["time"], [columns["file"]], list(columns.values()))
        for line, cells in table:
            listed_at.add(line)
            row = {role: cells[column] for role, column in columns.items()}
            time, own = _time(table, row["time"], columns["time"], line)
            row["unit"] = own or row.get("unit", "")
            yield _entry(row, time, table.names[columns["time"]], unit, folder, table.where(line))
    if where := skipped.get(Skip.CUT_SHORT):
        raise InputError(f"{where}: the row is cut short.")
    # To the table's reader, a row with nothing but a file's name is a title.
    for line, text in enumerate(file.again().lines() if skipped else (), 1):
        if line not in listed_at and os.path.isfile(folder / text.strip(' \t\n,;|"')):
            raise InputError(f"{file.name}, line {line}: the row has no time.")


def _time(table: CsvTable, cell: str, column: int, line: int) -> tuple[float | None, str]:
    number, own = units.parted(cell)
    return table.time(number, column, line), own


def _json_rows(file: files.File, folder: Path, unit: str) -> Iterator["ManifestEntry"]:
    rows = json_stream.load(file)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError(f'{file.name} must be a list such as [{{"file": "a.hlo", "time_ms": 2}}].')
    for number, given in enumerate(rows, 1):
        where, names = f"{file.name}, entry {number}", list(given)
        columns = _columns(names, where)
        values = {role: given[names[column]] for role, column in columns.items()}
        time = float(str(values["time"])) if type(values["time"]) in (int, float) else None
        if isinstance(text := values["time"], str) and "." in numbers.marks(text):
            if "," in text:
                raise InputError(f"{where}: write the time as a number, with no quotes or commas.")
            time = numbers.read(text, ".")
        row = {role: "" if value is None else str(value).strip() for role, value in values.items()}
        yield _entry(row, time, names[columns["time"]], unit, folder, where)


def _entry(
    row: Mapping[str, str], time: float | None, header: str, unit: str, folder: Path, where: str
) -> "ManifestEntry":
    from tilewright_model.graph.manifest import ManifestEntry

    named = units.named_in(header)
    if named and unit and units.nanoseconds_in(named) != units.nanoseconds_in(unit):
        raise InputError(f"{where}: the column {header!r} is in {named}, but --unit says {unit}.")
    if not (unit := row.get("unit") or named or unit):
        raise InputError(
            f"{where}: the time has no unit. Name the column `time_ms` or the like, or give --unit."
        )
    if not (unit_ns := units.nanoseconds_in(unit)):
        raise InputError(f"{where}: the unit is ns, us, ms or s, not {unit!r:.40}.")
    if time is None or not _PLAUSIBLE_NS[0] <= time * unit_ns <= _PLAUSIBLE_NS[1]:
        raise InputError(
            f"{where}: {header} is {row['time']!r:.40}, which is no program's time. "
            "Leave out the runs that failed."
        )
    if (split := _SPLITS.get(row.get("split", "").casefold())) is None:
        raise InputError(f"{where}: the split is train, valid or test, not {row['split']!r:.40}.")
    profile = _path(row["profile"], folder, where) if row.get("profile") else None
    file = _path(row["file"], folder, where)
    return ManifestEntry(where, file, time * unit_ns, profile, row.get("group", ""), split)


def _path(cell: str, folder: Path, where: str) -> Path:
    if not cell:
        raise InputError(f"{where}: the row names no file.")
    for spelling in (cell, cell.replace("\\", "/")):
        if "\0" not in cell and os.path.exists(path := folder / os.path.expanduser(spelling)):
            return path
    raise InputError(f"{where}: there is no {cell!r:.200}. Paths are relative to the manifest.")

"""Reads any table of timings whose columns the user names."""

import re
from collections.abc import Callable, Iterator

from tilewright._importing.files import File
from tilewright._importing.reading import UNKNOWN_DEVICE, Options, Reading
from tilewright._importing.table import (
    IsHeader,
    Table,
    folded,
    header_in,
    likely_header,
    listed,
    records,
)
from tilewright._importing.units import nanoseconds_in
from tilewright_core.errors import InputError, suggestion
from tilewright_core.imported import Origin, Row
from tilewright_core.trial import Status
from tilewright_core.values import Value

TOOL = "table"
_VERDICT_COLUMNS = ("disposition", "status")
"""CUTLASS's profiler has both, and gives a time even to a kernel whose result was wrong."""
_WORDS = {
    Status.OK: "ok pass passed success succeeded correct valid done not_verified true",
    Status.WRONG_RESULT: "wrong_result wrong incorrect mismatch",
    Status.COMPILE_ERROR: "compile_error compilation_failed build_error",
    Status.INVALID: "invalid invalid_problem not_supported unsupported oom",
    Status.TIMEOUT: "timeout timed_out",
    Status.CRASH: "crash crashed fail failed failure error false",
    Status.LOST: "lost not_run skipped",
}
_STATUSES = {word: status for status, words in _WORDS.items() for word in words.split()}
_WITH_UNIT = re.compile(r"(.*\d)\s*([^\W\d]+)")
_QUANTITY = re.compile(r"[\d.,]+ ?([^\W\d]{1,3}|%)")
_NOTHING = re.compile(r"#[A-Z/0]+[!?]?|#+|n/?a|nan|null|-", re.I)
_CACHED = 4096


def _wanted(options: Options) -> list[str]:
    return list(
        filter(None, (*options.shape_columns, *options.config_columns, options.time_column))
    )


def _has_all(options: Options) -> IsHeader:
    return set(map(folded, _wanted(options))).issubset


def recognises(file: File, options: Options) -> bool:
    """A table that lacks only some of the columns is taken too, so that the user hears of it."""
    if not (wanted := set(map(folded, _wanted(options)))):
        return False
    if file.named and not file.head.lstrip().startswith(("{", "[")):
        return True
    return bool(header_in(file, wanted.issubset) or wanted & set(map(folded, likely_header(file))))


def rows(file: File, reading: Reading) -> Iterator[Row]:
    options = reading.options
    unit_ns = _checked_unit(file, options)
    if not options.kernel:
        reading.notes.append("A table's kernel is named after its file; --kernel gives another.")
    origin = Origin(file.path.stem, UNKNOWN_DEVICE, TOOL)
    for table in records(file, _has_all(options), reading):
        yield from _rows(table, origin, unit_ns, reading)


def _checked_unit(file: File, options: Options) -> float:
    wanted = _wanted(options)
    found = header_in(file, _has_all(options)) if len(wanted) > 1 else None
    names = found or likely_header(file)
    columns = f" The columns are {listed(names)}." if names else " It has no header row."
    given = {
        "--shape-columns (or --shape)": options.shape_columns or options.shape,
        "--config-columns": options.config_columns,
        "--time-column": options.time_column,
        "--unit (ns, us, ms or s)": options.unit,
    }
    if missing := [option for option, value in given.items() if not value]:
        raise InputError(f"To read {file.name}, give {' and '.join(missing)}.{columns}")
    for name in wanted:
        if folded(name) not in map(folded, names):
            raise InputError(
                f"{file.name} has no column {name!r}.{suggestion(name, names)}{columns}"
            )
        if wanted.count(name) > 1:
            raise InputError(f"The options name the column {name!r} twice.")
    if not (unit_ns := nanoseconds_in(options.unit)):
        raise InputError(f"--unit is ns, us, ms or s, not {options.unit!r:.40}.")
    return unit_ns


def _rows(table: Table, origin: Origin, unit_ns: float, reading: Reading) -> Iterator[Row]:
    options = reading.options
    shape_of = _speller(table, options.shape_columns, reading, is_shape=True)
    config_of = _speller(table, options.config_columns, reading, is_shape=False)
    time, used = table.column(options.time_column), set(map(table.column, _wanted(options)))
    verdicts = [i for i in map(table.find, _VERDICT_COLUMNS) if i is not None and i not in used]
    for line, cells in table:
        cell, scale = cells[time], unit_ns
        if cell[-1:].isalpha() and (both := _WITH_UNIT.fullmatch(cell)):
            own = nanoseconds_in(both[2])
            cell, scale = (both[1], own) if own else (cell, scale)
        said = [cells[i] for i in verdicts if cells[i] and _status(cells[i]) is not Status.OK]
        taken = None if said else table.time(cell, time, line)
        if taken:
            yield Row(origin, shape_of(cells, line), config_of(cells, line), taken * scale)
            continue
        words = said or [cell]
        status = next(filter(None, map(_status, words)), None)
        if status and status not in (Status.OK, Status.LOST):
            shape, config = shape_of(cells, line), config_of(cells, line)
            yield Row(origin, shape, config, status=status, message=", ".join(words))
        elif said and not status:
            reading.skip(
                "rows whose status is not a known word", f"{table.where(line)}: {said[0]!r:.40}"
            )
        else:
            reading.skip("rows with no time above zero", table.where(line))


def _status(word: str) -> Status | None:
    return _STATUSES.get(word.lower().replace(" ", "_").replace("-", "_"))


def _speller(
    table: Table, names: tuple[str, ...], reading: Reading, is_shape: bool
) -> Callable[[list[str], int], str]:
    """Keys are spelt as in the option, made fit for `--shape`."""
    columns = {re.sub(r"\W+", "_", name).strip("_") or name: table.column(name) for name in names}
    if len(columns) < len(names):
        raise InputError(f"Two of the columns {', '.join(names)} differ only in punctuation.")
    places, numeric, noted = list(columns.values()), set(), set()
    known: dict[tuple[str, ...], str] = {}
    seen: dict[tuple[str, str], Value] = {}

    def value_of(name: str, cell: str, line: int) -> Value:
        place = columns[name]
        value = table.value(cell, place, line)
        if not isinstance(value, str):
            numeric.add(name)
        elif is_shape and (not value or name in numeric or _NOTHING.fullmatch(value)):
            why = "and other rows have a number" if name in numeric else "and needs a value"
            raise table.wrong(value, place, line, why)
        elif value.startswith("#") and _NOTHING.fullmatch(value):
            raise table.wrong(value, place, line, "which is a spreadsheet's error")
        elif name not in noted and _QUANTITY.fullmatch(value):
            noted.add(name)
            reading.notes.append(f"{name} holds values such as {value!r}, kept as text.")
        return value

    def spell(cells: list[str], line: int) -> str:
        key = tuple(map(cells.__getitem__, places))
        if key in known:
            return known[key]
        for cache in (known, seen):
            if len(cache) > _CACHED:
                cache.clear()
        values = {}
        for pair in zip(columns, key, strict=True):
            if pair not in seen:
                seen[pair] = value_of(*pair, line)
            if pair[1]:  # Not every parameter applies to every variant of a kernel.
                values[pair[0]] = seen[pair]
        known[key] = table.spelt(values, line)
        return known[key]

    return spell

"""Finds each file's reader, applies the user's options to its rows, and hands them to the store."""

import importlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Protocol, cast

from tilewright._importing.reading import Options, Reading
from tilewright._io.files import File, Meter
from tilewright._io.headers import likely_header, listed
from tilewright_core.errors import InputError, check_choice, suggestion
from tilewright_core.imported import Origin, Row, to_json
from tilewright_core.values import Value

FORMATS = {
    "tpugraphs": "tpugraphs",
    "table": "own_table",
    "autoheuristic": "autoheuristic",
    "kernel-tuner": "kernel_tuner",
    "t4": "t4",
    "t1": "t1",
    "dbcsr": "dbcsr.parameters",
    "dbcsr-log": "dbcsr.logs",
    "dbcsr-raw": "dbcsr.raw",
    "moe": "moe.reader",
}
"""Modules of `tilewright._formats`, in the order in which they are asked."""
_BINARY = ("tpugraphs",)
_CONFIGS_FOR_NAMES = 100


class Reader(Protocol):
    def recognises(self, file: File, options: Options) -> bool: ...

    def rows(self, file: File, reading: Reading) -> Iterator[Row]: ...


def _reader(name: str) -> Reader:
    return cast(Reader, importlib.import_module(f"tilewright._formats.{FORMATS[name]}"))


def assign(files: Sequence[File], reading: Reading) -> list[tuple[File, Reader]]:
    """Files that the user named must be known. Others, in folders and archives, may be skipped."""
    options, found = reading.options, []
    if options.format:
        check_choice("format", options.format, FORMATS)
    reading.files = list(files)
    for file in files:
        names = [options.format] if options.format else FORMATS
        readers = (_reader(name) for name in names if name in _BINARY or file.head.strip())
        forced = bool(options.format) and file.named
        known = (reader for reader in readers if forced or reader.recognises(file, options))
        if reader := next(known, None):
            found.append((file, reader))
        elif file.named:
            raise InputError(_unknown(file))
        else:
            reading.skip("files in no known format", file.name)
    if not found and (options.time_column or options.config_columns or options.shape_columns):
        # The names are wrong, which the reader of tables explains best.
        found = [(file, _reader("table")) for file in filter(likely_header, files)][:1]
    if not found:
        raise InputError(_unknown(files[0]) if files else "There are no files in what was given.")
    if all(reader is not _reader("table") for _, reader in found):
        _refuse_table_options(options, found[0][0])
    return found


def _refuse_table_options(options: Options, file: File) -> None:
    names = ("shape_columns", "config_columns", "time_column", "unit")
    if given := [f"--{name.replace('_', '-')}" for name in names if getattr(options, name)]:
        raise InputError(
            f"Leave out {' and '.join(given)}: no file here is a table of your own. "
            f"The format of {file.name} sets its columns and its unit."
        )


def _unknown(file: File) -> str:
    if not file.head.strip():
        return f"{file.name} is empty, or is not text."
    names = likely_header(file)
    return (
        f"{file.name} is in none of the known formats ({', '.join(FORMATS)}). For a table of your "
        "own, name its columns with --shape-columns, --config-columns and --time-column."
        + (f" The columns are {listed(names)}." if names else "")
    )


def rows_by_file(
    assigned: Sequence[tuple[File, Reader]],
    reading: Reading,
    meter: Meter,
    as_tuned: Callable[[str, dict[str, Value]], dict[str, Value]],
) -> Iterator[Iterator[Row]]:
    """`as_tuned` spells a kernel's shape as its own measurements do, with their defaults."""
    options = reading.options
    keys: set[str] = set()

    def renamed(text: str) -> dict[str, Value]:
        values = json.loads(text)
        keys.update(values)
        moved = {options.renames.get(key, key): value for key, value in values.items()}
        if len(moved) < len(values):
            raise InputError(f"--rename gives two of {', '.join(values)} the same name.")
        return moved

    @lru_cache(maxsize=64)
    def origin_of(origin: Origin) -> Origin:
        kernel, device = options.kernel or origin.kernel, options.device or origin.device
        return replace(origin, kernel=kernel, device=device)

    @lru_cache(maxsize=4096)
    def shape_of(kernel: str, text: str) -> str:
        own = renamed(text)
        given = {key.casefold(): value for key, value in options.shape.items()}
        for key, value in own.items():
            if given.get(key.casefold(), value) != value:
                raise InputError(
                    f"{file.name} has rows with {key}={value}, and --shape says "
                    f"{key}={given[key.casefold()]}. It only adds keys, so leave {key} out."
                )
        held = set(map(str.casefold, own))
        added = {key: value for key, value in options.shape.items() if key.casefold() not in held}
        return to_json(as_tuned(kernel, own | added))

    @lru_cache(maxsize=65_536)
    def config_of(text: str) -> str:
        return to_json(renamed(text)) if text and options.renames else text

    def adjusted(row: Row) -> Row:
        origin = origin_of(row.origin)
        return Row(origin, shape_of(origin.kernel, row.shape), config_of(row.config), *row[3:])

    def sampled(rows: Iterator[Row]) -> Iterator[Row]:
        for row in islice(rows, _CONFIGS_FOR_NAMES):
            reading.parameters.update(json.loads(row.config or "{}"))
            yield row
        yield from rows

    changes = options.kernel or options.device or options.shape or options.renames
    for file, reader in assigned:
        rows = reader.rows(file, reading)
        yield sampled(map(adjusted, rows)) if changes else rows
        meter.done += file.size
    for old in options.renames:
        if keys and old not in keys:
            raise InputError(
                f"--rename: no shape key or parameter is named {old!r}."
                f"{suggestion(old, sorted(keys))} There are {listed(sorted(keys))}."
            )

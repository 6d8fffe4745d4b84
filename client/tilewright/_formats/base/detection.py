"""Finds the format of each file that is imported."""

import importlib
from collections.abc import Iterator, Sequence
from typing import Protocol, cast

from tilewright._formats.base.reading import Options, Reading
from tilewright._io.files import File
from tilewright._io.headers import likely_header, listed
from tilewright_core.errors import InputError, check_choice
from tilewright_core.imported import Row

FORMATS = {
    "tpugraphs": "tpugraphs",
    "table": "own_table.reader",
    "autoheuristic": "autoheuristic",
    "kernel-tuner": "kernel_tuner",
    "t4": "t4.reader",
    "t1": "t1.reader",
    "dbcsr": "dbcsr.parameters",
    "dbcsr-log": "dbcsr.logs",
    "dbcsr-raw": "dbcsr.raw",
    "moe": "moe.reader",
}
"""Modules of `tilewright._formats`, in the order in which they are asked."""
_BINARY = ("tpugraphs",)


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

"""Finds the format of each file that is imported."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from tilewright._formats import FORMATS, READABLE
from tilewright._formats.base import loading
from tilewright._formats.base.format import TABLE_OPTIONS, Format
from tilewright._formats.base.reading import Reading
from tilewright._io.files import File
from tilewright._io.headers import likely_header, listed
from tilewright_core.errors import InputError

_built_in = cache(loading.load)


def assign(files: Sequence[File], reading: Reading) -> list[tuple[File, Format]]:
    """Files that the user named must be known. Others, in folders and archives, may be skipped."""
    options, found = reading.options, []
    given = loading.for_import(options.format) if options.format else None
    installed = cache(partial(_installed, reading))
    reading.files = list(files)
    for file in files:
        candidates = [given] if given else _every_reader(installed)
        fitting = (one for one in candidates if one.binary or file.head.strip())
        forced = given and (file.named or not given.recognise)
        known = (one for one in fitting if forced or _recognises(one, file, reading))
        if match := next(known, None):
            found.append((file, match))
        elif file.named:
            raise InputError(_unknown(file))
        else:
            reading.skip("files in no known format", file.name)
    if not found and (options.time_column or options.config_columns or options.shape_columns):
        # The names are wrong, which the reader of tables explains best.
        found = [(file, loading.load("table")) for file in filter(likely_header, files)][:1]
    if not found:
        raise InputError(_unknown(files[0]) if files else "There are no files in what was given.")
    taken = {option for _, one in found for option in one.options}
    unused = [name for name in TABLE_OPTIONS if getattr(options, name) and name not in taken]
    if flags := " and ".join(f"--{name.replace('_', '-')}" for name in unused):
        raise InputError(
            f"Leave out {flags}: no file here is a table of your own. "
            f"The format of {found[0][0].name} sets its columns and its unit."
        )
    return found


def _every_reader(installed: Callable[[], list[Format]]) -> Iterator[Format]:
    """Other packages' code is loaded only for a file that no built-in format knows."""
    yield from map(_built_in, READABLE)
    yield from installed()


def _installed(reading: Reading) -> list[Format]:
    found = []
    for name in FORMATS.installed():
        try:
            found.append(loading.load(name))
        except InputError as error:
            reading.notes.append(str(error))
    return [one for one in found if one.read]


def _recognises(candidate: Format, file: File, reading: Reading) -> bool:
    try:
        return bool(candidate.recognise and candidate.recognise(file, reading))
    except loading.PluginError as error:
        if candidate.name not in reading.faulty_formats:
            reading.faulty_formats.add(candidate.name)
            reading.notes.append(str(error))
        return False


def _unknown(file: File) -> str:
    if not file.head.strip():
        return f"{file.name} is empty, or is not text."
    names, known = likely_header(file), ", ".join([*READABLE, *FORMATS.installed()])
    return (
        f"{file.name} is in none of the known formats ({known}). For a table of your "
        "own, name its columns with --shape-columns, --config-columns and --time-column."
        + (f" The columns are {listed(names)}." if names else "")
    )

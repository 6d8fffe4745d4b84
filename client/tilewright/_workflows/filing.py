"""Files imported rows as the user's options say, and checks that they can reach their kernel."""

import ast
import json
import symtable
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from tilewright._formats.base.format import Format
from tilewright._formats.base.reading import Reading
from tilewright._io.files import File, Meter
from tilewright._io.headers import listed
from tilewright_core.answer import Answer
from tilewright_core.bundle import SourceFile
from tilewright_core.errors import InputError, suggestion
from tilewright_core.imported import Origin, Row, to_json
from tilewright_core.sized import text_cache
from tilewright_core.values import Value

_CONFIGS_FOR_NAMES = 100
_MAX_KEYS = 10_000


def rows_by_file(
    assigned: Sequence[tuple[File, Format]],
    reading: Reading,
    meter: Meter,
    as_tuned: Callable[[dict[str, Value]], dict[str, Value]] = dict,
) -> Iterator[Iterator[Row]]:
    """`as_tuned` names a shape's keys as the kernel's own measurements do."""
    options = reading.options
    keys: set[str] = set()

    def renamed(text: str) -> dict[str, Value]:
        values = json.loads(text)
        keys.update(values if len(keys) < _MAX_KEYS else values.keys() & options.renames)
        moved = {options.renames.get(key, key): value for key, value in values.items()}
        if len(moved) < len(values):
            [(name, _)] = Counter(options.renames.get(key, key) for key in values).most_common(1)
            alike = [key for key in values if options.renames.get(key, key) == name]
            raise InputError(f"--rename gives {' and '.join(alike)} the same name, {name}.")
        return moved

    @lru_cache(maxsize=8)
    def origin_of(origin: Origin) -> Origin:
        kernel, device = options.kernel or origin.kernel, options.device or origin.device
        return replace(origin, kernel=kernel, device=device)

    @text_cache(4096)
    def shape_of(text: str) -> str:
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
        return to_json(as_tuned(own | added))

    @text_cache(65_536)
    def config_of(text: str) -> str:
        return to_json(renamed(text)) if text and options.renames else text

    def adjusted(row: Row) -> Row:
        return Row(origin_of(row.origin), shape_of(row.shape), config_of(row.config), *row[3:])

    def sampled(rows: Iterator[Row]) -> Iterator[Row]:
        for row in islice(rows, _CONFIGS_FOR_NAMES):
            reading.parameters.update(json.loads(row.config or "{}"))
            yield row
        yield from rows

    changes = options.kernel or options.device or options.shape or options.renames
    for file, its_format in assigned:
        assert its_format.read
        rows = iter(its_format.read(file, reading))
        yield sampled(map(adjusted, rows)) if changes else rows
        meter.done += file.size
    for old in options.renames:
        if keys and old not in keys:
            raise InputError(
                f"--rename: no shape key or parameter is named {old!r}."
                f"{suggestion(old, sorted(keys))} There are {listed(sorted(keys))}."
            )


def check_binds(file: SourceFile, name: str) -> None:
    """The file is parsed, never run: it may need packages or a device that are not here."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.content)
            scope = symtable.symtable(ast.unparse(tree), file.path, "exec")
    except SyntaxError as error:
        raise InputError(f"{file.path} is not Python: {error.msg}.") from None
    bound = [one.get_name() for one in scope.get_symbols() if one.is_local()]
    starred = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree))
    if name not in bound and not starred:
        raise InputError(f"{file.path} defines no {name!r}.{suggestion(name, bound)}")


def rename_notes(kernel: str, renames: Mapping[str, str], tuned: Sequence[Answer]) -> list[str]:
    """A shape key takes the case that it was tuned with, but a parameter must have it."""
    keys = {key for answer in tuned for key in answer.shape}
    names = keys | {name for answer in tuned for name in answer.config or {}}
    return [
        f"--rename {old}={new}: {kernel} was tuned with nothing named {new!r}."
        + suggestion(new, sorted(names))
        for old, new in renames.items()
        if tuned and new not in names and new.casefold() not in map(str.casefold, keys)
    ]


def parameter_notes(kernel: str, imported: Collection[str], tuned: Collection[str]) -> list[str]:
    if not (imported and tuned) or any(name in tuned for name in imported):
        return []
    return [
        f"The imported parameters ({', '.join(sorted(imported))}) share no name with those of "
        f"{kernel} ({', '.join(sorted(tuned))}), so its searches cannot use them. "
        "Import again with --rename OLD=NEW and --replace."
    ]

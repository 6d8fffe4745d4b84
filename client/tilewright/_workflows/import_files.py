"""Reads other tools' files into the store."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from tilewright._formats.base import detection
from tilewright._formats.base.reading import Options, Reading
from tilewright._io import files
from tilewright._io.shapes import ShapeLike, shapes_from
from tilewright._workflows import filing
from tilewright._workflows.connect import Db, connect
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.notes import told_on_error, warn_of
from tilewright_core.answer import Answer, Query
from tilewright_core.errors import InputError
from tilewright_core.imported import Imported
from tilewright_core.kernel import Kernel
from tilewright_core.progress import OnProgress, ignore
from tilewright_core.store import Store
from tilewright_core.values import Value

_Path = str | os.PathLike[str]
_Names = str | Iterable[str]


@dataclasses.dataclass(frozen=True)
class ImportOutcome:
    counts: Imported
    skipped: dict[str, int]
    """How many rows or files were left out, by reason."""
    notes: list[str]
    stored_name: str
    """For a kernel that was given by its source, the name that its rows are filed under."""

    def to_dict(self) -> dict[str, Any]:
        return vars(self.counts) | {"kernels": list(self.counts.kernels), "skipped": self.skipped}


def import_files(
    paths: _Path | Iterable[_Path],
    *,
    format: str = "",
    kernel: str | Kernel = "",
    device: str = "",
    shape: ShapeLike | None = None,
    rename: Mapping[str, str] | _Names = (),
    shape_columns: _Names = (),
    config_columns: _Names = (),
    time_column: str = "",
    unit: str = "",
    replace: bool = False,
    db: Db = None,
    server: str | None = None,
) -> dict[str, Any]:
    """Reads files into the store as `tilewright import` does, and returns what its `--json` prints.

    The keys are `kernels`, `rows` (new), `known` (already stored), `shapes`, `removed` and
    `skipped`. The command's notes, such as where the first skipped row is, are warnings here.

    Args:
        paths: Files, folders, `.gz` and `.zip`; one or several.
        format: By default, told from each file.
        kernel: Files the rows under this name, `"file.py:function"` or declared kernel.
        device: The device that they were timed on.
        shape: Keys to add to every shape: a dict, or text as `--shape` takes it.
        rename: New names for shape keys and parameters: a dict, or text such as `"old=new"`.
        shape_columns: In a table of your own, the shape's columns: a list, or `"m,n"`.
        config_columns: Likewise, those of the config.
        time_column: Likewise, that of the time.
        unit: That time's unit: `ns`, `us`, `ms` or `s`.
        replace: First remove the earlier imported rows of these shapes.
        db: The store's path or URL. By default `$TILEWRIGHT_DB`, or the user's own file.
        server: A coordinator's address, in place of `db`. By default `$TILEWRIGHT_SERVER`.

    Raises:
        InputError: A file or an option is wrong, or there is nothing to import. No row has landed.
        UnreachableError: The store or the server cannot be used.
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    options = import_options(
        format, device, shape, rename, shape_columns, config_columns, time_column, unit
    )
    done = run_import(list(map(Path, listed)), kernel, options, replace, db, server)
    warn_of(done.notes)
    return done.to_dict()


def import_options(
    format_name: str,
    device: str,
    shape: ShapeLike | None,
    rename: Mapping[str, str] | _Names,
    shape_columns: _Names,
    config_columns: _Names,
    time_column: str,
    unit: str,
) -> Options:
    return Options(
        format=format_name,
        device=device,
        shape=_one_shape(shape),
        renames=_renames(rename),
        shape_columns=_names(shape_columns),
        config_columns=_names(config_columns),
        time_column=time_column.strip(),
        unit=unit.strip(),
    )


def run_import(
    paths: list[Path],
    kernel: str | Kernel,
    options: Options,
    replace: bool,
    db: Db,
    server: str | None,
    progress: OnProgress = ignore,
) -> ImportOutcome:
    source, meter, reading = KernelSource.of(kernel), files.Meter(), Reading(options)
    if source.bundle:
        filing.check_binds(source.bundle.files[0], source.entry)
    with told_on_error(reading.notes):
        assigned = detection.assign(files.find(paths, meter), reading)
    total = sum(file.size for file, _ in assigned)
    meter.show = lambda name, done: progress(
        done / max(1, total), "Storing the rows" if done >= total else f"Reading {name}"
    )
    with closing(connect(db, server, create=True)) as store:
        name = kernel.name if isinstance(kernel, Kernel) else kernel and _stored_name(store, source)
        reading.options = dataclasses.replace(options, kernel=name)
        answers = store.find(Query(name, limit=100)).answers if name else ()
        tuned = [answer for answer in answers if answer.source == "measured"]
        rows = filing.rows_by_file(assigned, reading, meter, _in_case_of(tuned))
        counts = store.import_rows(rows, replace)
    parameters = {key for answer in tuned for key in answer.config or {}}
    notes = [
        *dict.fromkeys(reading.notes),
        *filing.rename_notes(name, options.renames, tuned),
        *filing.parameter_notes(name, reading.parameters, parameters),
        *(
            f"Skipped {reason}: {count:,} (first: {reading.first_skipped[reason]})."
            for reason, count in reading.skipped.items()
        ),
    ]
    if not counts.shapes:
        raise InputError("\n".join(["There was nothing to import.", *notes]))
    return ImportOutcome(counts, dict(reading.skipped), notes, name if source.bundle else "")


def _names(given: _Names) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else given
    return tuple(filter(None, map(str.strip, names)))


def _one_shape(given: ShapeLike | None) -> dict[str, Value]:
    shapes = shapes_from([given]) if given else [{}]
    if len(shapes) != 1:
        raise InputError("Here --shape takes one shape, with no list or range.")
    return shapes[0]


def _renames(given: Mapping[str, str] | _Names) -> dict[str, str]:
    if isinstance(given, Mapping):
        pairs = [[str(old), str(new)] for old, new in given.items()]
    else:
        texts = [given] if isinstance(given, str) else given
        pairs = [pair.split("=") for text in texts for pair in _names(text)]
    for pair in pairs:
        if len(pair) != 2 or not all(map(str.strip, pair)):
            raise InputError(f"--rename takes OLD=NEW, not {'='.join(pair)!r}.")
    return {old.strip(): new.strip() for old, new in pairs}


def _stored_name(store: Store, source: KernelSource) -> str:
    """A declaration may give its kernel another name than its function's."""
    found = store.find(dataclasses.replace(source.query((), ""), limit=1)).answers
    return found[0].kernel if found else source.entry


def _in_case_of(tuned: list[Answer]) -> Callable[[dict[str, Value]], dict[str, Value]]:
    """Gives a shape's keys the letter case that they have in the kernel's own measurements."""
    cases = {key.casefold(): key for answer in tuned for key in answer.shape}

    def as_tuned(shape: dict[str, Value]) -> dict[str, Value]:
        moved = {cases.get(key.casefold(), key): value for key, value in shape.items()}
        return moved if len(moved) == len(shape) else shape

    return as_tuned

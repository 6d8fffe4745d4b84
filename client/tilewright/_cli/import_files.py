"""`tilewright import`."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import completion, options
from tilewright._cli.output import literal, print_json, say, show
from tilewright._cli.progress import progress
from tilewright._io.shapes import shapes_from
from tilewright._workflows.connect import connect
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.answer import Answer, Query
from tilewright_core.errors import InputError
from tilewright_core.store import Store
from tilewright_core.values import Value

_FILING = "How rows are filed"
_TABLE = "A table of your own"


def _text(metavar: str, text: str, panel: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar=metavar, help=text, rich_help_panel=panel
    )
    return option


def import_files(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Files, folders, .gz and .zip.", readable=False),
    ],
    format_name: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="By default, told from each file.",
            autocompletion=completion.import_formats,
        ),
    ] = "",
    kernel: Annotated[
        str,
        typer.Option(
            "--kernel",
            metavar="KERNEL",
            help="File them under this name, or this file.py:function.",
            rich_help_panel=_FILING,
            autocompletion=completion.stored_kernels,
        ),
    ] = "",
    device: Annotated[str, _text("NAME", "The device that they were timed on.", _FILING)] = "",
    shape: Annotated[str, _text("SHAPE", "Keys to add to every shape.", _FILING)] = "",
    rename: Annotated[
        list[str] | None, _text("OLD=NEW", "Respell a shape key or a parameter.", _FILING)
    ] = None,
    shape_columns: Annotated[str, _text("A,B", "The columns of the shape.", _TABLE)] = "",
    config_columns: Annotated[str, _text("A,B", "The columns of the config.", _TABLE)] = "",
    time_column: Annotated[str, _text("NAME", "The column of the time.", _TABLE)] = "",
    unit: Annotated[
        str,
        typer.Option(
            "--unit",
            metavar="UNIT",
            help="The time's unit: ns, us, ms or s.",
            rich_help_panel=_TABLE,
            autocompletion=completion.one_of(["ns", "us", "ms", "s"]),
        ),
    ] = "",
    replacing: Annotated[
        bool, typer.Option("--replace", help="Remove the earlier imported rows of these shapes.")
    ] = False,
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """Read other tools' measurements into the store. Importing twice adds nothing."""
    from tilewright._formats.base import detection
    from tilewright._formats.base.reading import Options, Reading
    from tilewright._io import files
    from tilewright._workflows import filing

    given = Options(
        format=format_name,
        kernel=kernel,
        device=device,
        shape=_one_shape(shape),
        renames=_renames(rename or []),
        shape_columns=_names(shape_columns),
        config_columns=_names(config_columns),
        time_column=time_column.strip(),
        unit=unit.strip(),
    )
    source, meter, reading = KernelSource.of(kernel), files.Meter(), Reading(given)
    if source.bundle:
        filing.check_binds(source.bundle.files[0], source.entry)
    assigned = detection.assign(files.find(paths, meter), reading)
    with closing(connect(db, server, create=True)) as store:
        name = kernel and _stored_name(store, source)
        reading.options = replace(given, kernel=name)
        answers = store.find(Query(name, limit=100)).answers if name else ()
        tuned = [answer for answer in answers if answer.source == "measured"]
        with _progress(sum(file.size for file, _ in assigned)) as meter.show:
            rows = filing.rows_by_file(assigned, reading, meter, _speller(tuned))
            done = store.import_rows(rows, replacing)
    parameters = {key for answer in tuned for key in answer.config or {}}
    reading.notes += filing.parameter_notes(name, reading.parameters, parameters)
    for note in dict.fromkeys(reading.notes):
        say(note, "yellow")
    for reason, count in reading.skipped.items():
        say(f"Skipped {count:,} {reason} (first: {reading.first_skipped[reason]}).", "yellow")
    if not done.shapes:
        raise InputError("There was nothing to import.")
    if as_json:
        print_json(vars(done) | {"skipped": reading.skipped})
    else:
        known = f"; {done.known:,} more were already stored" if done.known else ""
        names = ", ".join(done.kernels)
        if done.removed:
            show(literal(f"Removed {done.removed:,} earlier imported rows."))
        show(literal(f"Added {done.rows:,} rows on {done.shapes:,} shapes of {names}{known}."))
        if source.bundle:
            say(f"They belong to no one version of the source: see `tilewright best {name}`.")


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def _one_shape(text: str) -> dict[str, Value]:
    shapes = shapes_from([text]) if text else [{}]
    if len(shapes) != 1:
        raise InputError("Here --shape takes one shape, with no list or range.")
    return shapes[0]


def _renames(texts: list[str]) -> dict[str, str]:
    pairs = [pair.split("=") for text in texts for pair in _names(text)]
    for pair in pairs:
        if len(pair) != 2 or not all(map(str.strip, pair)):
            raise InputError(f"--rename takes OLD=NEW, not {'='.join(pair)!r}.")
    return {old.strip(): new.strip() for old, new in pairs}


def _stored_name(store: Store, source: KernelSource) -> str:
    """A declaration may give its kernel another name than its function's."""
    found = store.find(replace(source.query((), ""), limit=1)).answers
    return found[0].kernel if found else source.entry


def _speller(tuned: list[Answer]) -> Callable[[str, dict[str, Value]], dict[str, Value]]:
    cases = {key.casefold(): key for answer in tuned for key in answer.shape}

    def as_tuned(kernel: str, shape: dict[str, Value]) -> dict[str, Value]:
        moved = {cases.get(key.casefold(), key): value for key, value in shape.items()}
        return moved if len(moved) == len(shape) else shape

    return as_tuned


@contextmanager
def _progress(total: int) -> Iterator[Callable[[str, int], None]]:
    with progress() as update:
        yield lambda name, done: update(
            done / max(1, total), "Storing the rows" if done >= total else f"Reading {name}"
        )

"""`tilewright import`."""

from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import completion, options
from tilewright._cli.output import literal, print_json, say, show
from tilewright._cli.progress import progress
from tilewright._formats import READABLE
from tilewright_core.wording import count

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
            autocompletion=completion.formats(READABLE),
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
    shape: Annotated[
        str,
        _text("SHAPE", "Keys to add to every shape. They replace a bare problem size.", _FILING),
    ] = "",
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
    """Read other tools' measurements into the store. Importing twice adds nothing.

    Rows are filed by kernel, device, shape and the tool that wrote them. A log that has grown adds
    only its new rows. A file in no known format is an error if you name it, and is skipped if it
    lies in a folder or an archive. Rows wait in a scratch file under `$TMPDIR` until all are read.

    `--json` prints `kernels`, `rows` (new), `known` (already stored), `removed`, `shapes` and
    `skipped`.
    """
    from tilewright._workflows.import_files import import_options, run_import

    given = import_options(
        format_name, device, shape, rename or (), shape_columns, config_columns, time_column, unit
    )
    with progress() as update:
        done = run_import(paths, kernel, given, replacing, db, server, update)
    for note in done.notes:
        say(note, "yellow")
    if as_json:
        print_json(done.to_dict())
        return
    counts = done.counts
    known = f"; {counts.known:,} more were already stored" if counts.known else ""
    names = ", ".join(counts.kernels)
    if counts.removed:
        show(literal(f"Removed {count(counts.removed, 'earlier imported row')}."))
    added = f"{count(counts.rows, 'row')} on {count(counts.shapes, 'shape')}"
    show(literal(f"Added {added} of {names}{known}."))
    if name := done.stored_name:
        say(f"They are filed under its name, not its source: see `tilewright best {name}`.")

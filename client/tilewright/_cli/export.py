"""`tilewright export`."""

from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import completion, options
from tilewright._cli.output import print_json, say, wrote
from tilewright._cli.progress import progress
from tilewright._formats import WRITABLE


def export(
    kernel: options.StoredOrCapture,
    format_name: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help=f"One of: {', '.join(WRITABLE)}; or an installed one.",
            autocompletion=completion.formats(WRITABLE),
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="PATH", help="The file to write; a folder if the format fixes names."),
    ],
    shape: options.Shapes = None,
    shapes: options.ShapeFiles = None,
    fill: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SHAPE", help="For dbcsr: predict a config for each of these that has none."
        ),
    ] = None,
    gpu: Annotated[
        str,
        typer.Option(metavar="NAME", help="For DBCSR, vLLM and SGLang: their name for the device."),
    ] = "",
    partial: Annotated[
        bool,
        typer.Option(
            "--partial", help="For vLLM and SGLang: write a table though it lacks batch sizes."
        ),
    ] = False,
    device: options.Device = "",
    timing: options.Timing = "",
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """Write a kernel's results for another tool, or a capture's winners for `run`."""
    from tilewright._workflows.export import run_export

    given = [*(shape or ()), *(shapes or ())]
    asked = kernel, given, format_name, out, fill or (), gpu, partial, device, timing, db, server
    with progress() as update:
        done = run_export(*asked, update)
    for note in done.notes:
        say(note, "yellow")
    files = wrote(done.files)
    if as_json:
        print_json(files)
    if not done.complete:
        raise typer.Exit(1)

"""`tilewright export`."""

import importlib
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import completion, options
from tilewright._cli.output import print_json, say, wrote
from tilewright._formats.base.writing import Export, NothingToExport
from tilewright._io.shapes import shapes_from
from tilewright._workflows import overwriting
from tilewright._workflows.connect import connect
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.writing import write
from tilewright_core.errors import check_choice
from tilewright_core.job import MAX_SHAPES

FORMATS = {
    "csv": "listings:as_csv",
    "json": "listings:as_json",
    "markdown": "listings:as_markdown",
    "t4": "t4.writer:export",
    "c": "smm.c_source:export",
    "cuda": "smm.cuda_source:export",
    "dbcsr": "dbcsr.parameters:export",
    "dbcsr-raw": "dbcsr.training:raw",
    "dbcsr-derived": "dbcsr.training:derived",
    "dbcsr-performance": "dbcsr.training:performance",
    "vllm": "moe.writer:vllm",
    "sglang": "moe.writer:sglang",
    "triton": "triton.writer:export",
    "jax": "jax_layouts:export",
}
"""Functions in `tilewright._formats`, from an `Export` to what is `Rendered`."""
_MAX_DBCSR_FILL = 80**3
"""Its tables list every shape that a program may meet, far more than any job tunes."""


def export(
    kernel: options.StoredKernel,
    format_name: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help=f"One of: {', '.join(FORMATS)}.",
            autocompletion=completion.one_of(FORMATS),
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
        typer.Option(metavar="SHAPE", help="Predict a config for each of these that has none."),
    ] = None,
    gpu: Annotated[
        str, typer.Option(metavar="NAME", help="The other tool's name for the device.")
    ] = "",
    partial: Annotated[
        bool,
        typer.Option("--partial", help="Write a table that its reader will stretch too far."),
    ] = False,
    device: options.Device = "",
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """Write a kernel's results as files that need no Tilewright."""
    check_choice("format", format_name, FORMATS)
    module, _, function = FORMATS[format_name].partition(":")
    render = getattr(importlib.import_module(f"tilewright._formats.{module}"), function)
    query = KernelSource.of(kernel).query(shapes_from([*(shape or ()), *(shapes or ())]), device)
    wanted = tuple(
        shapes_from(fill or (), _MAX_DBCSR_FILL if format_name == "dbcsr" else MAX_SHAPES)
    )
    with closing(connect(db, server)) as store:
        found = store.find(query)
        if not found.answers:
            raise NothingToExport(" ".join(found.notes))
        job = Export(store, query, found, wanted, gpu, partial, out, overwriting.check)
        try:
            written = write(out, render(job))
            job.notes += job.changes
        finally:
            for note in dict.fromkeys([*found.notes, *job.notes]):
                say(note, "yellow")
    files = wrote(written)
    if as_json:
        print_json(files)
    if (found.notes and not found.complete) or not job.complete:
        raise typer.Exit(1)

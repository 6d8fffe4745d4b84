"""`tilewright report`."""

from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import completion, options
from tilewright._cli.output import errors, print_json, say, wrote
from tilewright_core.wording import count


def report(
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    kernel: Annotated[
        str | None,
        typer.Argument(
            metavar="KERNEL",
            help="A stored name, file.py:function for that very source, or a capture. "
            "By default, all.",
            autocompletion=completion.stored_kernels,
        ),
    ] = None,
    job: Annotated[
        int | None,
        typer.Option("--job", metavar="JOB", help="Only this job, from `tilewright jobs`."),
    ] = None,
    shape: options.Shapes = None,
    shapes: options.ShapeFiles = None,
    kernels: options.Kernels = None,
    device: options.Device = "",
    timing: options.Timing = "",
    compare: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="A B",
            help="Two devices, toolchains, versions or timing modes, each by part of its name.",
        ),
    ] = None,
    png: Annotated[
        bool, typer.Option("--png", help="Also save each plot, in the folder FILE-plots.")
    ] = False,
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """Write one self-contained page on what won, how the search went, and why."""
    from tilewright._workflows.report import subject_of, write_report

    listed = options.all_shapes(shape, shapes)
    query, source = subject_of(kernel, kernels or (), listed, job, device, timing)
    with errors.status("") as status:
        written = write_report(query, out, compare, png, db, server, status.update, source)
    for note in written.notes:
        say(note, "yellow")
    plots = written.plots
    wrote([written.page], f"and {count(len(plots), 'plot')} in {plots[0].parent}" if plots else "")
    if as_json:
        print_json({"files": list(map(str, [written.page, *plots]))})

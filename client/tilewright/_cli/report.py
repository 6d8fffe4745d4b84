"""`tilewright report`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import completion, options
from tilewright._cli.output import errors, print_json, say, wrote
from tilewright._formats.base.writing import NothingToExport
from tilewright._workflows import overwriting
from tilewright._workflows.results import gather, query_for
from tilewright._workflows.writing import write


def report(
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    kernel: Annotated[
        str | None,
        typer.Argument(
            metavar="KERNEL",
            help="A stored name, or file.py:function for that very source. By default, all.",
            autocompletion=completion.stored_kernels,
        ),
    ] = None,
    job: Annotated[
        int | None,
        typer.Option("--job", metavar="JOB", help="Only this job, from `tilewright jobs`."),
    ] = None,
    shape: options.Shapes = None,
    shapes: options.ShapeFiles = None,
    device: options.Device = "",
    compare: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="A B", help="Two devices, toolchains or sources, each by a part of its name."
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
    overwriting.check(out.expanduser())
    gc.disable()  # It would walk the many rows over and over, and find nothing to free.
    query = query_for(kernel, [*(shape or ()), *(shapes or ())], job, device)
    with errors.status("Reading the results"):
        found = gather(query, db, server)
        from tilewright._report.setup import arrange

        setups, notes = arrange(found.records), list(found.notes)
    if not setups:
        raise NothingToExport(" ".join(notes) or "There are no results to report on yet.")
    with errors.status("Drawing"):
        from tilewright._report import page

        sections = page.sections(setups, compare, notes)
    kernels = sorted({record.answer.kernel for record in found.records})
    title = ", ".join(kernels) if len(kernels) <= 3 else f"{len(kernels):,} kernels"
    title += "" if job is None else f", job {job}"
    measurements = sum(len(record.results) for record in found.records)
    written = write(out, page.html(title, sections, measurements, notes))
    folder = out.with_name(f"{out.stem}-plots")
    if pictures := png and page.pictures(sections):
        written += write(folder, pictures)
    for note in notes:
        say(note, "yellow")
    wrote(written[:1], f"and {len(pictures)} plots in {folder}" if pictures else "")
    if as_json:
        print_json({"files": list(map(str, written))})

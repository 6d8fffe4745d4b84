"""One page on what won, how the search went, and why."""

import gc
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tilewright._formats.base.writing import NothingToExport
from tilewright._io.shapes import ShapeLike
from tilewright._workflows import overwriting
from tilewright._workflows.connect import Db
from tilewright._workflows.results import gather, query_for
from tilewright._workflows.writing import write
from tilewright_core.answer import Query
from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel


@dataclass(frozen=True)
class WrittenReport:
    page: Path
    plots: list[Path]
    notes: list[str]


def report(
    kernel: str | Kernel | None = None,
    shapes: ShapeLike | Iterable[ShapeLike] | None = None,
    *,
    out: str | os.PathLike[str],
    job: int | None = None,
    device: str = "",
    timing: str = "",
    compare: tuple[str, str] | None = None,
    png: bool = False,
    db: Db = None,
    server: str | None = None,
) -> list[Path]:
    """Writes one self-contained page, as `tilewright report` does, and returns the files' paths.

    The page comes first. What it leaves out is said on the page, and in warnings.

    Args:
        kernel: As for `best`. With neither this nor `job`, the whole store is read.
        shapes: Only these.
        out: The HTML file to write.
        job: Only this job's shapes, with its measurements and the earlier ones that it built on.
        device: A kind of device, or part of a model's name.
        timing: Only this timing mode.
        compare: Two devices, toolchains, sources or timing modes to set side by side, each by a
            part of its name.
        png: Also save each plot, in a folder beside the page: `smm-plots` for `smm.html`.
        db: The store's path or URL. By default `$TILEWRIGHT_DB`, or the user's own file.
        server: A coordinator's address, in place of `db`. By default `$TILEWRIGHT_SERVER`.

    Raises:
        InputError: There is nothing to report on, or `out` cannot be written.
        UnreachableError: The store or the server cannot be used.
    """
    match compare:
        case None | [str(), str()]:
            pass
        case _:
            raise InputError(
                f'compare takes two names, as in ("A100", "H100"), not {compare!r:.60}.'
            )
    query = query_for(kernel, shapes or (), job, device, timing)
    written = write_report(query, Path(out), compare, png, db, server)
    for note in written.notes:
        warnings.warn(note, stacklevel=2)
    return [written.page, *written.plots]


def write_report(
    query: Query,
    out: Path,
    compare: tuple[str, str] | None,
    png: bool,
    db: Db,
    server: str | None,
    progress: Callable[[str], None] = lambda doing: None,
) -> WrittenReport:
    overwriting.check(out.expanduser())
    with _no_garbage_collection():
        progress("Reading the results")
        found = gather(query, db, server)
        from tilewright._report.setup import arrange

        setups, notes = arrange(found.records), list(found.notes)
        if not setups:
            raise NothingToExport(" ".join(notes) or "There are no results to report on yet.")
        progress("Drawing")
        from tilewright._report import page

        sections = page.sections(setups, compare, notes)
    kernels = sorted({record.answer.kernel for record in found.records})
    title = ", ".join(kernels) if len(kernels) <= 3 else f"{len(kernels):,} kernels"
    title += "" if query.job is None else f", job {query.job}"
    measurements = sum(len(record.results) for record in found.records)
    [html] = write(out, page.html(title, sections, measurements, notes))
    pictures = page.pictures(sections) if png else {}
    plots = write(out.with_name(f"{out.stem}-plots"), pictures) if pictures else []
    return WrittenReport(html, plots, notes)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """It would walk the many rows over and over, and find nothing to free."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()

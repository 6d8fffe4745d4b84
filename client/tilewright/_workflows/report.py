"""One page on what won, how the search went, and why."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tilewright._formats.base.writing import NothingToExport
from tilewright._io.records import records_of
from tilewright._io.shapes import ShapeLike
from tilewright._report.blocks import Section
from tilewright._workflows import captured, overwriting
from tilewright._workflows.capture_source import CaptureSource, KernelLike, Names, source_of
from tilewright._workflows.connect import Db, connect
from tilewright._workflows.notes import warn_of
from tilewright._workflows.results import gather, query_for
from tilewright._workflows.writing import write
from tilewright_core.answer import Query
from tilewright_core.errors import InputError, NoStoreError
from tilewright_core.progress import ignore
from tilewright_core.record import Records


@dataclass(frozen=True)
class WrittenReport:
    page: Path
    plots: list[Path]
    notes: list[str]


def report(
    kernel: KernelLike | None = None,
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
    kernels: Names = (),
) -> list[Path]:
    """Writes one self-contained page, as `tilewright report` does, and returns the files' paths.

    The page comes first. What it leaves out is said on the page, and in warnings.

    Times compare only within one shape, version, device, toolchain and timing mode, so each such
    set-up has its own sections, and a plot over several shapes divides each time by its shape's
    best. A config's time is that of its last confirmation, or else its newest paired search time,
    or the median of its imported repeats. Correlations are Spearman's.

    Args:
        kernel: As for `best`. With neither this nor `job`, the whole store is read.
        shapes: Only these.
        out: The HTML file to write.
        job: Only this job's shapes, with its measurements and the earlier ones that it built on.
        device: A kind of device, or part of a model's name.
        timing: Only this timing mode.
        compare: Two devices, toolchains, sources or timing modes to set side by side, each by a
            part of its name. The newest that fits is taken; a toolchain's hash tells any two apart.
        png: Also save each plot, in a folder beside the page: `smm-plots` for `smm.html`.
        db: The store's path or URL. By default `$TILEWRIGHT_DB`, or the user's own file.
        server: A coordinator's address, in place of `db`. By default `$TILEWRIGHT_SERVER`.
        kernels: Of a capture, only the kernels with these names, which may have wildcards.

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
    query, source = subject_of(kernel, kernels, shapes or (), job, device, timing)
    written = write_report(query, Path(out), compare, png, db, server, source=source)
    warn_of(written.notes)
    return [written.page, *written.plots]


def subject_of(
    kernel: KernelLike | None,
    names: Names,
    shapes: ShapeLike | Iterable[ShapeLike],
    job: int | None,
    device: str,
    timing: str,
) -> tuple[Query, CaptureSource | None]:
    """For a capture, the query has only the device and the timing mode."""
    if isinstance(kernel, os.PathLike):
        kernel = os.fspath(kernel)
    if not isinstance(source := source_of(kernel or "", names, shapes), CaptureSource):
        return query_for(kernel, shapes, job, device, timing), None
    if job is not None:
        raise InputError("Give a capture or --job, not both.")
    return query_for(None, (), None, device, timing), source


def write_report(
    query: Query,
    out: Path,
    compare: tuple[str, str] | None,
    png: bool,
    db: Db,
    server: str | None,
    progress: Callable[[str], None] = ignore,
    source: CaptureSource | None = None,
) -> WrittenReport:
    overwriting.check(out.expanduser())
    with _no_garbage_collection():
        progress("Reading the results")
        heads: list[Section] = []
        if source:
            found, heads, order = _of_capture(source, query, db, server)
        else:
            found, order = gather(query, db, server), {}
            if found.records and query.job is not None:
                heads = _of_job(query.job, db, server)
        from tilewright._report.setup import arrange

        setups, notes = arrange(found.records), list(found.notes)
        if not setups:
            raise NothingToExport(" ".join(notes) or "There are no results to report on yet.")
        progress("Drawing")
        from tilewright._report import page

        setups.sort(key=lambda setup: -order.get(setup.records[0].answer.kernel_version, 0.0))
        sections = heads + page.sections(setups, compare, notes, "costliest" if order else "newest")
    kernels = sorted({record.answer.kernel for record in found.records})
    title = ", ".join(kernels) if len(kernels) <= 3 else f"{len(kernels):,} kernels"
    title += "" if query.job is None else f", job {query.job}"
    title = f"{source.name}: {title}" if source else title
    measurements = sum(len(record.results) for record in found.records)
    [html] = write(out, page.html(title, sections, measurements, notes))
    pictures = page.pictures(sections) if png else {}
    plots = write(out.with_name(f"{out.stem}-plots"), pictures) if pictures else []
    return WrittenReport(html, plots, notes)


def _of_capture(
    source: CaptureSource, query: Query, db: Db, server: str | None
) -> tuple[Records, list[Section], dict[str, float]]:
    """Its results, what they save, and the time that each kernel version takes."""
    from tilewright._report.capture import KernelShare, section

    try:
        with closing(connect(db, server)) as store:
            found = captured.answers_of(source, store, query.device, query.timing)
            asked = [
                captured.query_of(k, query.device, query.timing)
                for k in source.kernels
                if not k.error
            ]
            records = tuple(record for one in asked for record in records_of(store, one).records)
    except NoStoreError as error:
        return Records(notes=(str(error),)), [], {}
    heads, order = [], dict[str, float]()
    for name, own in captured.by_setup(found).items():
        if whole := captured.savings_of(source.kernels, own):
            shares = [
                KernelShare(k.name, k.calls, captured.savings_of([k], own)) for k in source.kernels
            ]
            heads.append(section(f"{source.name} on {name}", whole, shares))
    for _, called, answer in found:
        time_ns = called.calls * (answer.default_ns or 0.0)
        order[answer.kernel_version] = order.get(answer.kernel_version, 0.0) + time_ns
    return Records(records, captured.as_found(source, found).notes), heads, order


def _of_job(job: int, db: Db, server: str | None) -> list[Section]:
    from tilewright._report.capture import section

    with closing(connect(db, server)) as store:
        status = store.job(job, 1)
    return (
        [section(f"{status.kernel} on {status.device}", status.savings)] if status.savings else []
    )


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

"""Writes a kernel's results in another tool's format."""

import functools
import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tilewright._formats import WRITABLE
from tilewright._formats.base import loading
from tilewright._formats.base.format import Format
from tilewright._formats.base.writing import Export, NothingToExport
from tilewright._io.shapes import ShapeLike, shapes_from
from tilewright._workflows import overwriting
from tilewright._workflows.capture_source import CaptureSource, KernelLike, source_of
from tilewright._workflows.connect import Db, connect
from tilewright._workflows.notes import told_on_error, warn_of
from tilewright._workflows.writing import write
from tilewright_core.answer import unreferenced
from tilewright_core.errors import InputError
from tilewright_core.mode_choice import check_one_mode
from tilewright_core.progress import OnProgress, ignore

_MAX_FILL = 80**3
"""DBCSR's tables list every shape that a program may meet, far more than any job tunes."""


@dataclass(frozen=True)
class ExportOutcome:
    files: list[Path]
    notes: list[str]
    complete: bool
    """False when a shape was left out, which a note then says."""


def export(
    kernel: KernelLike,
    shapes: ShapeLike | Iterable[ShapeLike] | None = None,
    *,
    format: str,
    out: str | os.PathLike[str],
    fill: ShapeLike | Iterable[ShapeLike] | None = None,
    gpu: str = "",
    partial: bool = False,
    device: str = "",
    timing: str = "",
    db: Db = None,
    server: str | None = None,
) -> list[Path]:
    """Writes a kernel's results as `tilewright export` does, and returns the files' paths.

    The command's notes, such as that a shape was left out, are warnings here.

    Args:
        kernel: As for `best`; or a capture's folder, for the format `"winners"`.
        shapes: Only these.
        format: Such as `"csv"`, `"t4"` or `"triton"`, or one that a package adds.
        out: The file to write; a folder if the format fixes its files' names.
        fill: For `dbcsr`, shapes that get a predicted config if they have none.
        gpu: The other tool's name for the device.
        partial: For `vllm` and `sglang`, write a table that its reader will stretch too far.
        device: A kind of device, or part of a model's name.
        timing: Needed when a device has answers in several timing modes.
        db: The store's path or URL. By default `$TILEWRIGHT_DB`, or the user's own file.
        server: A coordinator's address, in place of `db`. By default `$TILEWRIGHT_SERVER`.

    Raises:
        InputError: There is nothing to write, the format does not suit the results or the options,
            or `out` cannot be written. No file has changed.
        UnreachableError: The store or the server cannot be used.
        TilewrightError: There is no store yet.
    """
    done = run_export(
        kernel,
        shapes or (),
        format,
        Path(out),
        fill or (),
        gpu,
        partial,
        device,
        timing,
        db,
        server,
    )
    warn_of(done.notes)
    return done.files


def run_export(
    kernel: KernelLike,
    shapes: ShapeLike | Iterable[ShapeLike],
    format_name: str,
    out: Path,
    fill: ShapeLike | Iterable[ShapeLike],
    gpu: str,
    partial: bool,
    device: str,
    timing: str,
    db: Db,
    server: str | None,
    progress: OnProgress = ignore,
) -> ExportOutcome:
    chosen = loading.for_export(format_name)
    assert chosen.write
    _refuse_unused(chosen, fill=fill, gpu=gpu, partial=partial)
    if isinstance(source := source_of(kernel, shapes=shapes), CaptureSource):
        if chosen.name != "winners":
            raise InputError(
                "A capture is exported with --format winners. For another format, give the name "
                "of one of its kernels."
            )
        from tilewright._workflows.export_capture import export_capture

        return ExportOutcome(*export_capture(source, out, device, timing, db, server))
    query = source.query(shapes_from(shapes), device, timing)
    wanted = tuple(shapes_from(fill, _MAX_FILL))
    with closing(connect(db, server)) as store:
        found = store.find(query)
        if not found.answers:
            raise NothingToExport(" ".join(found.notes))
        check_one_mode(found.answers)
        guard = functools.partial(overwriting.check, format_name=chosen.name)
        job = Export(store, query, found, wanted, gpu, partial, out, guard, progress=progress)
        job.notes += [*found.notes, *unreferenced(found.answers)]
        with told_on_error(job.notes):
            files = write(out, chosen.write(job), chosen.name)
    complete = job.complete and (found.complete or not found.notes)
    return ExportOutcome(files, list(dict.fromkeys(job.notes + job.changes)), complete)


def _refuse_unused(chosen: Format, **given: object) -> None:
    for option, value in given.items():
        if value and option not in chosen.options:
            users = ", ".join(name for name in WRITABLE if option in loading.load(name).options)
            raise InputError(f"This format has no use for --{option}, which is for {users}.")

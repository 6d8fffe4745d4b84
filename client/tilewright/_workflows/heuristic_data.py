"""Fetches the results that a heuristic learns from, and those that it is scored on."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tilewright._formats.base import detection
from tilewright._formats.base.reading import Options, Reading
from tilewright._formats.base.writing import NothingToExport
from tilewright._io import files
from tilewright._workflows import filing
from tilewright._workflows.connect import connect
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.answer import Answer, Query
from tilewright_core.errors import InputError
from tilewright_core.imported import TIMING
from tilewright_core.kernel import Kernel
from tilewright_core.mode_choice import check_one_mode, mode_words
from tilewright_core.store import Store
from tilewright_core.sweep import Sweep


def stored(store: Store, kernel: str | Kernel, device: str, timing: str) -> list[Sweep]:
    """A kernel's sweeps on one device, in one timing mode."""
    found = store.sweeps(KernelSource.of(kernel).query((), device, timing))
    name = kernel.name if isinstance(kernel, Kernel) else kernel
    if not found.sweeps:
        raise NothingToExport(" ".join(found.notes) or f"{name} has no results.")
    devices = sorted({sweep.answer.device for sweep in found.sweeps})
    if len(devices) > 1 and device not in devices:
        raise InputError(
            f"{name} has results for {len(devices)} devices, and a heuristic is for one. "
            f"Choose with --device: {'; '.join(devices)}."
        )
    sweeps = [s for s in found.sweeps if len(devices) == 1 or s.answer.device == device]
    check_one_mode(sweep.answer for sweep in sweeps)
    return sweeps


def named(store: Store, name: str, learnt: Sequence[Answer]) -> list[Sweep]:
    """Files, which are read without being added to the store, or else another stored kernel."""
    path, like = Path(name).expanduser(), learnt[0]
    if _exists(path):
        sweeps = _read(path, like.kernel)
    else:
        found = store.sweeps(KernelSource.of(name).query((), ""))
        if not (sweeps := list(found.sweeps)):
            raise InputError(f"--evaluate {name}: there is no such file. {' '.join(found.notes)}")
    devices = sorted({sweep.answer.device for sweep in sweeps})
    if len(devices) > 1 and like.device not in devices:
        raise InputError(
            f"--evaluate {name}: its results are for several devices, of which none is "
            f"{like.device}: {'; '.join(devices)}."
        )
    sweeps = [s for s in sweeps if len(devices) == 1 or s.answer.device == like.device]
    modes = {sweep.answer.timing for sweep in sweeps} - {TIMING}
    if len(modes) < 2:
        return sweeps
    if not (shared := modes & {answer.timing for answer in learnt}):
        raise InputError(
            f"--evaluate {name}: its results are in several timing modes, of which none is the "
            f"heuristic's: {', '.join(mode_words(modes))}."
        )
    return [sweep for sweep in sweeps if sweep.answer.timing in {*shared, TIMING}]


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False


def _read(path: Path, kernel: str) -> list[Sweep]:
    meter, reading = files.Meter(), Reading(Options())
    try:
        assigned = detection.assign(files.find([path], meter), reading)
    except InputError as error:
        raise InputError(
            f"--evaluate: {error} Files that need options go through `tilewright import` first; "
            "then give --evaluate their kernel's name."
        ) from None
    with (
        tempfile.TemporaryDirectory(prefix="tilewright-") as folder,
        closing(connect(Path(folder, "scratch.db"), None, create=True)) as scratch,
    ):
        names = scratch.import_rows(filing.rows_by_file(assigned, reading, meter)).kernels
        if kernel not in names and len(names) != 1:
            raise InputError(
                f"--evaluate {path}: it holds no results of {kernel}"
                + (f", only of {', '.join(names)}." if names else ".")
            )
        return list(scratch.sweeps(Query(kernel if kernel in names else names[0])).sweeps)

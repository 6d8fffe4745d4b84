"""Tuning vLLM's or SGLang's fused-MoE kernel for a model, up to the table that it loads."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tilewright._formats.moe import coverage, models
from tilewright._formats.moe.names import SGLANG, VLLM
from tilewright._workflows.answer_stores import located
from tilewright._workflows.compile import compile_all
from tilewright._workflows.compilers import CompileOutcome
from tilewright._workflows.connect import Db
from tilewright._workflows.export import run_export
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.notes import warn_of
from tilewright._workflows.session import EndedJob, JobWatcher, LocalFleet
from tilewright._workflows.tune import Tuning, run_tuning
from tilewright_core.answer import Answer
from tilewright_core.errors import InputError
from tilewright_core.job import DEFAULT_TIMEOUT_S
from tilewright_core.progress import ignore
from tilewright_core.target import Target
from tilewright_core.trial_budget import Trials
from tilewright_core.values import Value
from tilewright_worker.devices import accelerators
from tilewright_worker.frontends.gpu.properties import typical

BATCH_SIZES = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096)
"""Those of both packages' own tuning scripts."""
_LOADERS = {"vllm": VLLM, "sglang": SGLANG}
VARIABLES = {"vllm": "VLLM_TUNED_CONFIG_FOLDER", "sglang": "SGLANG_MOE_CONFIG_DIR"}


@dataclass(frozen=True)
class MoeTable:
    """One layer's table: what it is for, and what has been done towards it."""

    package: str
    kernel: str
    """The built-in kernel, by the name that the other commands take."""
    layer: dict[str, Value]
    """Its shape, less `tokens`."""
    batch_sizes: list[int]
    file_name: str
    """With `DEVICE` for the GPU's name where none is known."""
    compiled: list[CompileOutcome] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


def tune_moe(
    model: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    package: str = "",
    tp: int = 1,
    ep: int = 1,
    dtype: str = "auto",
    block: str | int | Sequence[int] | None = None,
    shared_experts: int | None = None,
    batch_sizes: Iterable[int] = (),
    partial: bool = False,
    gpu: str = "",
    dry_run: bool = False,
    target: str = "",
    trials: Trials | None = None,
    time: float | str | None = None,
    timeout: float | str = DEFAULT_TIMEOUT_S,
    timing: str = "",
    device: str = "",
    label: str = "",
    db: Db = None,
    server: str | None = None,
    ray: bool = True,
    workers: int | None = None,
    builders: int | None = None,
) -> MoeTable:
    """Tunes a model's fused-MoE layer and writes its table, as `tilewright moe` does.

    Returns an object with `package`, `kernel`, `layer` (the shape, less `tokens`), `batch_sizes`,
    `file_name`, `compiled`, `answers` and `files`. Arguments not listed here are those of `tune`.

    Args:
        model: A `config.json`, its folder, or a model's name on the Hugging Face Hub.
        out: The folder for the table.
        package: `vllm` or `sglang`. By default the one that is installed.
        tp: The tensor-parallel size.
        ep: The expert-parallel size.
        dtype: `bfloat16`, `float16`, `fp8_w8a8`, `int8_w8a8`, `int8_w8a16` or `int4_w4a16`. By
            default the checkpoint's.
        block: The weights that share a scale: `(n, k)`, or a group's size. By default the config's.
        shared_experts: How many shared experts run among the routed ones. By default as the
            package would have it.
        batch_sizes: By default the 18 of the packages' own scripts.
        partial: Write a table that its reader will stretch too far.
        gpu: The package's name for the device.
        dry_run: Only work out the sizes and the file's name.
        target: Only compile, for a GPU that need not be here, such as `"cuda:90"`.
        trials: Configs for each batch size: 100 unless there is a `time`, and with a `target` 1.
            Without one it may be `"auto"`.
    """
    table = planned(model, package, tp, ep, dtype, block, shared_experts, batch_sizes, gpu, target)
    notes: list[str] = []
    if target and not dry_run:
        table, notes = compiled(table, target, trials, timeout, builders)
    elif not dry_run:
        folder = checked_out(table, out, partial)
        search: dict[str, Any] = {
            "trials": trials,
            "time": time,
            "timeout": timeout,
            "timing": timing,
            "label": label,
        }
        fleet = LocalFleet(ray, workers, None, builders)
        ended = tuned(table, db, server, fleet, _tell, device=device, **search)
        ended.check()
        answers = located(ended.found.answers, db, server)
        table, notes = written(table, answers, folder, gpu, partial, db, server)
    warn_of(notes)
    return table


def _tell(note: str) -> None:
    print(note, file=sys.stderr)


def planned(
    model: str | os.PathLike[str],
    package: str,
    tp: int,
    ep: int,
    dtype: str,
    block: str | int | Sequence[int] | None,
    shared: int | None,
    batch_sizes: Iterable[Any],
    gpu: str,
    target: str,
) -> MoeTable:
    package = _package(package.lower())
    sizes = list(batch_sizes) or list(BATCH_SIZES)
    if not all(type(size) is int and 0 < size <= 2**20 for size in sizes):
        raise InputError(f"A batch size is a whole number from 1 to {2**20:,}.")
    config, loader = models.read(os.fspath(model)), _LOADERS[package]
    layer = models.layer(config, loader, tp, ep, dtype, _block(block), shared)
    name = loader.file_name(layer, gpu or _device(target))
    return MoeTable(package, f"{package}-moe", layer, sorted(set(sizes)), name)


def _package(given: str) -> str:
    if given and given not in _LOADERS:
        raise InputError(f"--package is vllm or sglang, not {given!r:.40}.")
    found = [given] if given else [name for name in _LOADERS if find_spec(name)]
    if len(found) != 1:
        here = "Both vLLM and SGLang are" if found else "Neither vLLM nor SGLang is"
        raise InputError(f"{here} installed here. Give --package vllm or --package sglang.")
    return found[0]


def _block(given: str | int | Sequence[int] | None) -> tuple[int, int] | None:
    if given is None:
        return None
    if not (
        match := re.fullmatch(r"(?:(\d{1,4}) *[,x] *)?([1-9]\d{0,3})", str(given).strip("[]() "))
    ):
        raise InputError(f"--block is two sizes such as 128,128 or a group's, not {given!r:.40}.")
    return int(match[1] or 0), int(match[2])


def _device(target: str) -> str:
    if not target:
        gpus = (slot.target for slot in accelerators.slots())
        return next((gpu.device for gpu in gpus if gpu.kind in ("cuda", "hip")), "DEVICE")
    if (where := Target.parse(target)).kind not in ("cuda", "hip"):
        raise InputError(f"--target is a GPU such as cuda:90 or hip:gfx942, not {target:.40}.")
    return str(typical(where).torch["name"])


def _shapes(table: MoeTable) -> list[dict[str, Value]]:
    return [{"tokens": size, **table.layer} for size in table.batch_sizes]


def compiled(
    table: MoeTable,
    target: str,
    trials: Trials | None,
    timeout: float | str,
    builders: int | None,
    progress: Callable[[int, int], None] = ignore,
) -> tuple[MoeTable, list[str]]:
    if trials == "auto":
        raise InputError("--target only compiles, so --trials needs a number.")
    done = compile_all(
        KernelSource.of(table.kernel),
        _shapes(table),
        target,
        trials=1 if trials is None else trials,
        timeout=timeout,
        seed=0,
        builders=builders,
        progress=progress,
    )
    return replace(table, compiled=done.outcomes), done.notes


def checked_out(table: MoeTable, out: str | os.PathLike[str] | None, partial: bool) -> Path:
    """Refuses before the search what the export would refuse after it."""
    if out is None:
        raise InputError("Give --out, the folder for the table. Or give --dry-run or --target.")
    folder = Path(out).expanduser()
    nearest = next(one for one in (folder.absolute(), *folder.absolute().parents) if one.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"--out is a folder, and {nearest} is not one that can be written to.")
    start = table.file_name.partition("device_name=")[0]
    gaps = coverage.gaps(table.batch_sizes)
    if gaps and not partial and not any(folder.rglob(f"{start}*.json")):
        raise InputError(
            f"With only these batch sizes, {'; '.join(map(str, gaps))}. Tune more of them, or "
            "give --partial if those never occur."
        )
    return folder


def tuned(
    table: MoeTable,
    db: Db,
    server: str | None,
    fleet: LocalFleet,
    note: Callable[[str], None],
    watcher: JobWatcher | None = None,
    **search: Any,
) -> EndedJob:
    tuning = Tuning.of(KernelSource.of(table.kernel), _shapes(table), **search)
    return run_tuning(tuning, db, server, fleet, note, watcher)


def written(
    table: MoeTable,
    answers: Sequence[Answer],
    out: Path,
    gpu: str,
    partial: bool,
    db: Db,
    server: str | None,
) -> tuple[MoeTable, list[str]]:
    """Exports the answers of one job, which are of one device and timing mode."""
    shapes, setup = [answer.shape for answer in answers], (answers[0].device, answers[0].timing)
    done = run_export(
        table.kernel, shapes, table.package, out, (), gpu, partial, *setup, db, server
    )
    name = _LOADERS[table.package].file_name(table.layer, gpu or answers[0].device)
    files = list(done.files)
    if table.package == "sglang":
        files += _keep_down_tables(next(file for file in files if file.name == name))
    return replace(table, file_name=name, answers=list(answers), files=files), done.notes


def _keep_down_tables(table: Path) -> list[Path]:
    """SGLang, pointed at another folder, would lose its own table for the second product."""
    spec = find_spec("sglang")
    own = Path(spec.origin).parent / "srt/layers/moe" if spec and spec.origin else None
    root, copies = os.environ.get(VARIABLES["sglang"]) or own, []
    for source in Path(root).rglob("configs/triton_*/*_down.json") if root else ():
        copy = table.parents[1] / source.parent.name / source.name
        if source.name == f"{table.stem}_down.json" and not copy.exists():
            try:
                copy.parent.mkdir(exist_ok=True)
                copies.append(shutil.copyfile(source, copy))
            except OSError as error:
                raise InputError(f"Cannot write {copy}: {error.strerror}.") from None
    return copies

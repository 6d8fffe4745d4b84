"""Searching for a kernel's fastest correct config."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilewright._io.config_text import configs_from
from tilewright._io.durations import seconds
from tilewright._io.shapes import ShapeLike, weighted_shapes
from tilewright._workflows import foresight
from tilewright._workflows.answer_stores import located
from tilewright._workflows.capture_source import GPUS, CaptureSource, KernelLike, Names, source_of
from tilewright._workflows.connect import Db, chosen_server
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.notes import warn_of
from tilewright._workflows.session import EndedJob, JobWatcher, LocalFleet, Session
from tilewright_core.answer import Answer
from tilewright_core.blob import Blob
from tilewright_core.errors import InputError
from tilewright_core.job import DEFAULT_TIMEOUT_S, MAX_SHAPES, JobRequest, Submitted
from tilewright_core.trial_budget import Trials, split
from tilewright_core.values import Config
from tilewright_model import strategies

if TYPE_CHECKING:
    from tilewright_proto.remote import Remote

_FEW_SHAPES = 20
_NO_GPU = (
    "Tuning a Triton kernel needs a GPU, and this host has none. Give a --server that has one; "
    "`tilewright compile` and `check` work without."
)


def tune(
    kernel: KernelLike,
    shapes: ShapeLike | Iterable[ShapeLike] | None = None,
    *,
    trials: Trials | None = None,
    time: float | str | None = None,
    total_trials: int | None = None,
    timeout: float | str = DEFAULT_TIMEOUT_S,
    seed: int = 0,
    strategy: str = "model",
    model: str | os.PathLike[str] | None = None,
    cold: bool = False,
    retry_failed: bool = False,
    timing: str = "",
    try_configs: str | Config | Iterable[str | Config] = (),
    device: str = "",
    priority: int = 0,
    label: str = "",
    db: Db = None,
    server: str | None = None,
    ray: bool = True,
    workers: int | None = None,
    cores: int | None = None,
    builders: int | None = None,
    kernels: Names = (),
) -> list[Answer]:
    """Tunes a kernel, as `tilewright tune` does, and returns one answer for each shape.

    Args:
        kernel: A declared kernel, `"file.py:function"`, a built-in name such as `"smm"`, or a
            capture's path. Of a capture's shapes, those that no budget reached have no answer.
        shapes: Dicts, text as `--shape` takes it, or paths of shape files; one or several.
            An HLO file needs none. Among a capture's, they choose those that have their values.
        trials: Distinct configs per shape, the default and stored ones included. 100 unless there
            is a budget. `"auto"` stops a shape when more is unlikely to pay, or at 500.
        time: A budget for the whole job, in seconds or as text such as `"10m"`.
        total_trials: A budget of configs for the whole job. Either budget goes to the shapes where
            it should gain most; a shape's key `weight` says how often it occurs.
        timeout: The limit for one trial: a build, and three calls at least.
        seed: Seeds the search.
        strategy: `model`, `random` or `exhaustive`.
        model: For a layout kernel, a file from `tilewright graph train` that steers the search.
        cold: No warm start: learn nothing from earlier searches.
        retry_failed: Try again the configs that failed in earlier jobs.
        timing: The timing mode: `warm`, `cold`, `graph`, `graph-cold` or `device`. By default the
            kernel's own.
        try_configs: Configs to time right after the default, which fills in what they leave out.
            Dicts, or text as `--try` takes it; one or several.
        device: A kind of device, part of a model's name, or `each` for every model.
        priority: On a server, jobs with a higher one go first. From -100 to 100.
        label: A few words that `tilewright jobs list` shows, and filters by.
        db: The store's path or URL. By default `$TILEWRIGHT_DB`, or the user's own file.
        server: A coordinator's address, in place of `db` and of workers on this host. By default
            `$TILEWRIGHT_SERVER`, unless `db` is given.
        ray: Whether this host's workers run on Ray or as plain processes.
        workers: The most workers to start for each kind of device.
        cores: How many cores each CPU worker gets. A kernel that starts threads needs it.
        builders: How many configs are compiled ahead of each device.
        kernels: Of a capture, only the kernels with these names, which may have wildcards.

    Raises:
        InputError: The request or the kernel's declaration is wrong.
        UnreachableError: The store or the server cannot be used.
        TilewrightError: Someone cancelled the job.
    """
    tuning = Tuning.of(
        source_of(kernel, kernels, shapes),
        shapes,
        time=time,
        timeout=timeout,
        model=model,
        trials=trials,
        total_trials=total_trials,
        cold=cold,
        retry_failed=retry_failed,
        seed=seed,
        strategy=strategy,
        timing=timing,
        try_configs=try_configs,
        device=device,
        priority=priority,
        label=label,
    )
    fleet = LocalFleet(ray, workers, cores, builders)
    ended = run_tuning(tuning, db, server, fleet, lambda note: print(note, file=sys.stderr))
    ended.check()
    warn_of(ended.found.notes)
    return located(ended.found.answers, db, server)


@dataclass(frozen=True)
class Tuning:
    """A request, and the files that go with it. A capture's has no shapes until it is sent."""

    source: KernelSource | CaptureSource
    request: JobRequest
    model: Blob | None = None

    @classmethod
    def of(
        cls,
        source: KernelSource | CaptureSource,
        shapes: ShapeLike | Iterable[ShapeLike] | None,
        *,
        trials: Trials | None = None,
        time: float | str | None = None,
        timeout: float | str = DEFAULT_TIMEOUT_S,
        model: str | os.PathLike[str] | None = None,
        try_configs: str | Config | Iterable[str | Config] = (),
        **fields: Any,
    ) -> "Tuning":
        """Reads the options of `tune`. `fields` are those that a request takes as they are."""
        trained = None if model is None else _layout_model(model)
        fields["trials"], fields["auto_trials"] = split(trials)
        fields |= {
            "time_s": None if time is None else seconds(time),
            "timeout_s": seconds(timeout),
            "model": trained.key if trained else "",
            "try_configs": configs_from(try_configs),
        }
        if isinstance(source, CaptureSource):
            return cls(source, JobRequest(source.name, (), **fields), trained)
        listed, weights = weighted_shapes(source.default_shapes if shapes is None else shapes)
        request = JobRequest(source.entry, listed, weights=weights, file=source.file, **fields)
        return cls(source, request, trained)


def run_tuning(
    tuning: Tuning,
    db: Db,
    server: str | None,
    fleet: LocalFleet,
    note: Callable[[str], None],
    watcher: JobWatcher | None = None,
) -> EndedJob:
    """`note` is told at once which of the user's files have left their folder."""
    with _submitted(tuning, db, server, fleet, note) as (session, submitted):
        return session.finish(submitted, watcher)


def submit_tuning(
    tuning: Tuning, db: Db, server: str | None, fleet: LocalFleet, note: Callable[[str], None]
) -> int:
    """Leaves the job to a server, and returns its number."""
    if not chosen_server(db, server):
        raise InputError("--detach needs --server: without one, the job ends with this command.")
    with _submitted(tuning, db, server, fleet, note) as (_, submitted):
        return submitted.job


@contextmanager
def _submitted(
    tuning: Tuning, db: Db, server: str | None, fleet: LocalFleet, note: Callable[[str], None]
) -> Iterator[tuple[Session, Submitted]]:
    source, request, is_local = tuning.source, tuning.request, not chosen_server(db, server)
    if isinstance(source, CaptureSource):
        source = _runnable(source, is_local, note)
        request = source.request(request)
    # A server's workers may have kernels installed that are not here.
    elif is_local:
        source.runnable_entry()
        # A plain worker says what is missing before Ray has even started.
        fleet = replace(fleet, ray=fleet.ray and not foresight.is_lacking(source.needs))
    request.validate()
    strategies.check(request.strategy, bool(tuning.model), request.auto_trials)
    with Session(db, server, fleet) as session:
        if isinstance(source, KernelSource):
            submitted = session.remote.submit(request, source.bundle, tuning.model)
        else:
            submitted = session.remote.submit_capture(request, source.bundles())
            for line in _warnings(source, request, None if is_local else session.remote):
                note(line)
        if sent := source.sent_note():
            note(sent)
        yield session, submitted


def _runnable(source: CaptureSource, is_local: bool, note: Callable[[str], None]) -> CaptureSource:
    from tilewright_worker.devices import accelerators

    if is_local and not any(slot.target.kind in GPUS for slot in accelerators.slots()):
        source = source.without_gpu(_NO_GPU)
    if left_out := source.shapes - (fitted := source.for_one_job()).shapes:
        note(f"A job takes {MAX_SHAPES:,} shapes, so the {left_out:,} least used are left out.")
    return fitted.with_launches()


def _warnings(source: CaptureSource, request: JobRequest, server: "Remote | None") -> list[str]:
    """What is better known before the wait than after it."""
    lines = source.errors()
    needs_gpu = server and any(kernel.triton and not kernel.error for kernel in source.kernels)
    if server and needs_gpu and not any(w.target.kind in GPUS for w in server.workers()):
        lines.append("The server has no worker with a GPU, so the Triton kernels wait for one.")
    if not request.is_campaign and source.shapes > _FEW_SHAPES:
        lines.append(
            f"With no --time or --total-trials, each of the {source.shapes:,} shapes is tuned in "
            "full, however little the program uses it."
        )
    return lines


def _layout_model(path: str | os.PathLike[str]) -> Blob:
    """A model's file, refused here by its name if it is damaged or knows nothing of layouts."""
    from tilewright_model.graph import model_file

    blob = Blob.read(Path(path).expanduser())
    model_file.read(blob.content, os.fspath(path)).part("layout")
    return blob

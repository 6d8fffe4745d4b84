"""Re-timing stored winners on today's toolchain."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tilewright._io.durations import seconds
from tilewright._io.shapes import ShapeLike, shapes_from
from tilewright._workflows import captured
from tilewright._workflows.answer_stores import located
from tilewright._workflows.capture_source import (
    CaptureSource,
    ChosenKernel,
    KernelLike,
    Names,
    source_of,
)
from tilewright._workflows.connect import Db, chosen_server
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.notes import warn_of
from tilewright._workflows.session import EndedJob, JobWatcher, LocalFleet, Session
from tilewright_core.answer import Answer, Found
from tilewright_core.errors import InputError
from tilewright_core.job import DEFAULT_TIMEOUT_S, MAX_SHAPES, JobRequest, JobState, Submitted
from tilewright_core.mode_choice import mode_word
from tilewright_core.recheck import NEVER_WON, Standing
from tilewright_core.retraction import HOW_TO_FORGET
from tilewright_core.trial_budget import Trials, split
from tilewright_core.values import canonical


@dataclass(frozen=True)
class RecheckedAnswer(Answer):
    verdict: str | None = None
    """On the old winner: `good`, `regressed` or `broken`. None if it could not be judged."""


@dataclass(frozen=True)
class Recheck:
    answers: tuple[RecheckedAnswer, ...]
    notes: tuple[str, ...]
    all_good: bool = False
    """Whether every shape asked for has a winner, and every winner is good."""
    jobs: tuple[EndedJob, ...] = ()
    """One for each timing mode that had a winner to re-time."""


def recheck(
    kernel: KernelLike,
    shapes: ShapeLike | Iterable[ShapeLike] | None = None,
    *,
    retune: bool = False,
    trials: Trials | None = None,
    timeout: float | str = DEFAULT_TIMEOUT_S,
    seed: int = 0,
    device: str = "",
    timing: str = "",
    priority: int = 0,
    label: str = "",
    db: Db = None,
    server: str | None = None,
    ray: bool = True,
    workers: int | None = None,
    cores: int | None = None,
    builders: int | None = None,
    kernels: Names = (),
) -> list[RecheckedAnswer]:
    """Re-times stored winners, as `tilewright recheck` does, and returns the answers that stand.

    Each answer has one more field, `verdict`, on the shape's old winner: `good`, `regressed`,
    `broken`, or None if it could not be judged. A warning gives the reason for each but `good`, and
    names each shape that has no winner to re-time, and so no answer in the list.

    Args:
        kernel: As for `best`. Given a stored name, it runs the source that was tuned last.
        shapes: Only these. By default, every shape that has a winner.
        retune: Search again for the regressed and broken shapes.
        trials: With `retune`, new configs for each such shape, or `"auto"`. 100 by default.
        timeout: The limit for one trial.
        seed: Seeds the search.
        device: A kind of device, or part of a model's name.
        timing: Only the winners of this timing mode. Each is re-timed in the mode that it won in.
        priority: On a server, jobs with a higher one go first. From -100 to 100.
        label: A few words that `tilewright jobs list` shows, and filters by.
        db: The store's path or URL. By default `$TILEWRIGHT_DB`, or the user's own file.
        server: A coordinator's address, in place of `db` and of workers on this host. By default
            `$TILEWRIGHT_SERVER`, unless `db` is given.
        ray: Whether this host's workers run on Ray. Without `retune` they never do.
        workers: The most workers to start for each kind of device.
        cores: How many cores each CPU worker gets. A kernel that starts threads needs it.
        builders: How many configs are compiled ahead of each device.
        kernels: Of a capture, only the kernels with these names, which may have wildcards.

    Raises:
        InputError: The request or the kernel's declaration is wrong.
        UnreachableError: The store or the server cannot be used.
        TilewrightError: There is no store, or someone cancelled the job.
    """
    done = run_recheck(
        source_of(kernel, kernels, shapes),
        shapes or (),
        db,
        server,
        LocalFleet(ray, workers, cores, builders),
        retune=retune,
        trials=trials,
        timeout=timeout,
        seed=seed,
        device=device,
        timing=timing,
        priority=priority,
        label=label,
    )
    for job in done.jobs:
        job.check()
    warn_of(done.notes)
    return located(done.answers, db, server)


def run_recheck(
    source: KernelSource | CaptureSource,
    shapes: ShapeLike | Iterable[ShapeLike],
    db: Db,
    server: str | None,
    fleet: LocalFleet,
    watcher: JobWatcher | None = None,
    *,
    retune: bool,
    trials: Trials | None,
    timeout: float | str,
    seed: int,
    device: str,
    timing: str,
    priority: int,
    label: str,
) -> Recheck:
    if trials is not None and not retune:
        raise InputError("--trials needs --retune.")
    limit, auto = split(trials)
    request = JobRequest(
        entry=source.entry if isinstance(source, KernelSource) else source.name,
        shapes=tuple(shapes_from(shapes)),
        trials=limit,
        auto_trials=auto,
        timeout_s=seconds(timeout),
        seed=seed,
        device=device,
        timing=timing,
        recheck=True,
        retune=retune,
        priority=priority,
        label=label,
    )
    request.validate()
    # Starting Ray would take longer than the few timings that a plain recheck makes.
    with Session(db, server, replace(fleet, ray=fleet.ray and retune), create=False) as session:
        if isinstance(source, CaptureSource):
            is_local = not chosen_server(db, server)
            known, done = _of_capture(session, source, request, watcher, is_local)
        else:
            known, done = _of_kernel(session, source, request, watcher)
    answers = tuple(answer for _, some in done for answer in some)
    jobs, notes = tuple(job for job, _ in done), list(known.notes)
    modes = {job.status.timing for job in jobs}
    for job in jobs:
        mode = f"With {mode_word(job.status.timing)} timing: " * (len(modes) > 1)
        notes += [mode + note for note in job.found.notes]
    complete = (known.complete or not known.notes) and all(job.found.complete for job in jobs)
    all_good = complete and {answer.verdict for answer in answers} == {Standing.GOOD}
    return Recheck(answers, tuple(notes), all_good, jobs)


_Judged = tuple[EndedJob, list[RecheckedAnswer]]


def _of_kernel(
    session: Session, source: KernelSource, request: JobRequest, watcher: JobWatcher | None
) -> tuple[Found, list[_Judged]]:
    known = session.remote.find(source.query(request.shapes, request.device, request.timing))
    if not known.answers:
        return known, []

    def judged(asked: JobRequest) -> _Judged:
        submitted = session.remote.submit(asked, source.bundle)
        return _judged(session, submitted, watcher, only_winners=not request.shapes)

    # The coordinator chooses the device, and one of its modes. The others follow there.
    done = [judged(request)]
    device, first = done[0][0].status.device, done[0][0].status.timing
    modes = {a.timing for a in known.answers if a.device == device and a.source == "measured"}
    for mode in sorted(modes - {first}):
        if done[-1][0].status.state is JobState.DONE:
            done.append(judged(replace(request, device=device, timing=mode)))
    return known, done


def _of_capture(
    session: Session,
    source: CaptureSource,
    request: JobRequest,
    watcher: JobWatcher | None,
    is_local: bool,
) -> tuple[Found, list[_Judged]]:
    """A job for each device and timing mode. A kernel's device is the one it was tuned on last."""
    from tilewright_worker.devices import discovery

    found = captured.answers_of(source, session.remote, request.device, request.timing)
    served = {
        one.target.device
        for one in (discovery.discover() if is_local else session.remote.workers())
    }
    groups: dict[tuple[str, str], list[ChosenKernel]] = {}
    for kernel in source.kernels:
        own = [one for one in found if one.kernel is kernel and one.answer.confirmed]
        own.sort(key=lambda one: (one.answer.device in served, one.answer.measured_at or ""))
        own = [one for one in own if one.answer.device == own[-1].answer.device]
        for mode in sorted({one.answer.timing for one in own}):
            shapes = tuple(one.called for one in own if one.answer.timing == mode)
            tuned = replace(kernel, shapes=shapes, calls=sum(one.calls for one in shapes))
            groups.setdefault((own[0].answer.device, mode), []).append(tuned)
    known = captured.as_found(source, found)
    notes, done = list(known.notes), list[_Judged]()
    for (device, mode), kernels in groups.items():
        if is_local and device not in served:
            notes.append(
                f"The winners for {device} are not re-timed: this host has no such device."
            )
        elif all(job.status.state is JobState.DONE for job, _ in done):
            some = replace(source, kernels=tuple(kernels)).for_one_job().with_launches()
            asked = some.request(replace(request, device=device, timing=mode))
            submitted = session.remote.submit_capture(asked, some.bundles())
            done.append(_judged(session, submitted, watcher))
    complete = len(done) == len(groups) and not any(k.error and k.shapes for k in source.kernels)
    return Found(notes=tuple(notes), complete=complete), done


def _judged(
    session: Session, submitted: Submitted, watcher: JobWatcher | None, only_winners: bool = False
) -> _Judged:
    job = session.finish(submitted, watcher)
    if job.status.state is JobState.FAILED:
        raise InputError(job.status.message)
    tasks = session.remote.job(job.status.id, MAX_SHAPES).tasks
    never_won = {canonical(task.shape) for task in tasks if task.message == NEVER_WON}
    if never_won and only_winners:
        kept = tuple(one for one in job.found.answers if canonical(one.shape) not in never_won)
        notes = (*job.found.notes, HOW_TO_FORGET)
        job = replace(job, found=Found(kept, notes, all(one.config for one in kept)))
    # A shape whose re-timing did not take place has no verdict, and a note that says why.
    named = bool(job.status.kernels)
    verdicts = {canonical([t.kernel * named, t.shape]): t.verdict or None for t in tasks}
    return job, [
        RecheckedAnswer(**vars(a), verdict=verdicts.get(canonical([a.kernel * named, a.shape])))
        for a in job.found.answers
    ]

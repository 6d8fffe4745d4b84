"""Rechecks: works out what one covers, and has each stored winner re-timed."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from tilewright_core.answer import Query
from tilewright_core.bundle import Bundle
from tilewright_core.codec import to_data
from tilewright_core.errors import InputError
from tilewright_core.job import DEFAULT_TIMEOUT_S, JobRequest, TaskState
from tilewright_core.recheck import NEVER_WON, judge
from tilewright_core.target import Target
from tilewright_core.trial import TrialKind
from tilewright_core.values import canonical
from tilewright_db.queue import jobs, tasks
from tilewright_db.results import answers, families, history, winners
from tilewright_server.planning.confirmations import earlier_winners, start_afresh, to_beat
from tilewright_server.planning.shape_view import ShapeView


def resolve(
    connection: sa.Connection, request: JobRequest, bundle: Bundle | None, live: Sequence[Target]
) -> JobRequest:
    """Takes the device and timing mode tuned last, of those with a worker, and their newest source.

    A job times in one mode, so the winners of any other need a job of their own.
    """
    version = bundle.version(request.entry) if bundle else ""
    query = Query(
        request.entry, version, shapes=request.shapes, device=request.device, timing=request.timing
    )
    stored = [one for one in answers.find(connection, query).answers if one.source == "measured"]
    if not stored:
        raise InputError(f"There is no stored winner of {request.entry} to recheck.")
    served = {target.device for target in live}
    newest = max(stored, key=lambda answer: (answer.device in served, answer.measured_at or ""))
    [source] = families.every_version(connection, Query(version=newest.kernel_version))[-1:]
    if source.captured:
        raise InputError(
            f"{source.name} was tuned from a capture, whose launches the store does not hold. "
            f"Give the capture: tilewright recheck CAPTURE --kernel {source.name}"
        )
    return replace(
        with_timeout(connection, request, source.name),
        entry=request.entry if bundle else source.entry,
        bundle=request.bundle or source.bundle,
        shapes=tuple(
            one.shape
            for one in stored
            if (one.device, one.timing) == (newest.device, newest.timing)
        ),
        device=newest.device,
        timing=newest.timing,
    )


def with_timeout(connection: sa.Connection, request: JobRequest, name: str) -> JobRequest:
    """A winner that needed longer than the usual limit is not broken for that."""
    if request.timeout_s != DEFAULT_TIMEOUT_S:
        return request
    longest_s = jobs.longest_timeout_s(connection, name)
    return replace(request, timeout_s=max(request.timeout_s, longest_s))


def queue(view: ShapeView) -> None:
    """Has a shape's stored winner re-timed beside its runners-up and the default."""
    task = view.task
    with view.job.database.read() as connection:
        tuned = history.tuned_winner(connection, task.problem_id)
        earlier = earlier_winners(winners.of(connection, task.problem_id), view.described)
    first = to_beat(view.described, view.known)
    wanted = [*first, tuned.config, *tuned.runners_up, *earlier] if tuned else []
    configs = {canonical(config): config for config in wanted if view.space.allows(config)}
    if configs:
        trial = view.trial(TrialKind.CONFIRM, list(configs.values()))
        view.save([trial], state=TaskState.CONFIRMING, baseline=to_data(tuned))
    elif tuned:
        standing, reason = judge(tuned, (), view.default, "")
        with view.job.write() as connection:
            state = start_afresh(connection, task, 0)
            tasks.update(connection, task.id, state=state, verdict=standing, message=reason)
    else:
        with view.job.database.read() as connection:
            has_lost = history.has_lost_a_winner(connection, task.problem_id)
        message = "Its winner lost an earlier recheck, and none has taken its place."
        view.save(state=TaskState.DONE, message=message if has_lost else NEVER_WON)

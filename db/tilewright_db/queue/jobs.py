"""Creates, owns and ends jobs."""

from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from tilewright_core.codec import from_data, to_data
from tilewright_core.errors import InputError
from tilewright_core.job import JobFilter, JobRequest, JobState, Submitted
from tilewright_core.libraries import Libraries, as_of_now
from tilewright_core.person import NotAllowedError, Person
from tilewright_core.target import Target
from tilewright_core.trial import Description
from tilewright_core.values import digest
from tilewright_db.engine.tables import jobs, kernels, now, problems, tasks
from tilewright_db.queue import ownership, stalls, trials

IS_OPEN = jobs.c.state.in_([JobState.QUEUED, JobState.RUNNING])
ELAPSED_S = jobs.c.carried_s + sa.func.coalesce(
    sa.func.coalesce(jobs.c.finished_at, now()) - jobs.c.started_at, 0.0
)
SILENT_S = now() - jobs.c.owner_seen_at


@dataclass(frozen=True)
class KernelState:
    """One kernel of a capture's job. It finds its device as a job for one kernel does."""

    name: str
    entry: str
    bundle: str
    shapes: int
    calls: float
    device_kinds: tuple[str, ...] = ()
    declined: dict[str, str] = field(default_factory=dict)
    target: Target | None = None
    compiles: bool = False
    error: str = ""
    """Why it has no tasks, and never will."""


@dataclass(frozen=True)
class Job:
    """The parts of an open job that change as it runs."""

    id: int
    state: JobState
    message: str
    device_kinds: tuple[str, ...]
    compiles: bool
    siblings: tuple[int, ...] | None
    declined: dict[str, str]
    """By target key, why a worker could not read the kernel."""
    target: Target | None
    elapsed_s: float
    priority: int = 0
    kernels: tuple[KernelState, ...] | None = None
    carried_s: float = 0.0
    """How much of `elapsed_s` went by in the interrupted jobs that it resumes."""

    def for_kernel(self, index: int | None) -> "Job":
        """The job as it would stand with only that kernel."""
        if index is None or not self.kernels:
            return self
        own = self.kernels[index]
        return replace(
            self,
            device_kinds=own.device_kinds,
            declined=own.declined,
            target=own.target,
            compiles=own.compiles,
        )


def submit(connection: sa.Connection, request: JobRequest, owner: str, shared: bool) -> Submitted:
    """A request that is under way is joined, and takes the higher of the two priorities.

    Another person's never is, so nobody's Ctrl-C or priority acts on a job that is not theirs.
    """
    data = to_data(request)
    # An interrupted job is found by its key, so new fields do not change that of an old request.
    newer = ("model", "timing", "try_configs", "kernels", "auto_trials", "label")
    left_out = {"priority", "file", "submitter"} | {name for name in newer if not data[name]}
    key = digest({name: value for name, value in data.items() if name not in left_out})
    before_names = sa.and_(jobs.c.submitter == "", ~jobs.c.shared)
    last = connection.execute(
        sa.select(*jobs.c["id", "state", "owner", "shared", "priority"])
        .add_columns(ELAPSED_S.label("elapsed_s"), SILENT_S.label("silent_s"))
        .where(jobs.c.key == key, sa.or_(jobs.c.submitter == request.submitter, before_names))
        .order_by(IS_OPEN.desc(), jobs.c.id.desc())
        .limit(1)
    ).first()
    if last and JobState(last.state).is_open and (last.owner == owner or (shared and last.shared)):
        update(connection, last.id, priority=max(last.priority, request.priority))
        return Submitted(last.id, created=False)
    carried_s = last.elapsed_s if last and last.state == JobState.INTERRUPTED else 0.0
    unshared = last and JobState(last.state).is_open and not last.shared
    if last and unshared and not ownership.is_alive(last.owner, last.silent_s, shared=False):
        _interrupt(connection, last.id)  # The same command, run again, takes its place.
        carried_s = max(0.0, last.elapsed_s - last.silent_s)
    states = [from_data(KernelState, kernel) for kernel in data["kernels"]]
    created = connection.execute(
        sa.insert(jobs)
        .values(
            key=key,
            kernel=request.entry,
            entry=request.entry,
            bundle=request.bundle,
            strategy=request.strategy,
            timing=request.timing,
            timeout_s=request.timeout_s,
            time_s=request.time_s,
            total_trials=request.total_trials,
            request=data,
            priority=request.priority,
            submitter=request.submitter,
            label=request.label,
            state=JobState.QUEUED,
            shared=shared,
            owner=owner,
            owner_seen_at=now(),
            declined={},
            device_kinds=[],
            submitted_at=now(),
            carried_s=carried_s,
            kernels=to_data(states) or None,
        )
        .returning(jobs.c.id)
    )
    return Submitted(created.scalar_one(), created=True)


def request(connection: sa.Connection, job: int) -> JobRequest:
    return from_data(JobRequest, connection.scalar(sa.select(jobs.c.request).filter_by(id=job)))


_OWNED = (
    sa.select(jobs.c.id)
    .where(IS_OPEN, jobs.c.owner == sa.bindparam("owner"))
    .order_by(jobs.c.priority.desc(), jobs.c.id)
)
_LOAD = sa.select(
    *jobs.c["id", "state", "message", "device_kinds", "compiles", "siblings", "declined", "target"],
    *jobs.c["priority", "kernels", "carried_s"],
    ELAPSED_S.label("elapsed_s"),
).where(jobs.c.id == sa.bindparam("job"))


def owned(connection: sa.Connection, owner: str) -> list[int]:
    return list(connection.scalars(_OWNED, {"owner": owner}))


def load(connection: sa.Connection, job: int) -> Job:
    return from_data(Job, connection.execute(_LOAD, {"job": job}).mappings().one())


def update(connection: sa.Connection, job: int, **values: Any) -> bool:
    """Changes a job that is still open. On PostgreSQL that also locks it until the commit."""
    statement = sa.update(jobs).where(jobs.c.id == job, IS_OPEN).values(values)
    return bool(connection.execute(statement).rowcount)


def update_kernel(connection: sa.Connection, job: int, index: int | None, **values: Any) -> bool:
    """Changes one of a capture's kernels or, with no index, the job whose only kernel it is."""
    if index is None:
        return update(connection, job, **values)
    states = connection.execute(sa.select(jobs.c.kernels).filter_by(id=job)).scalar_one()
    states[index] |= values
    return update(connection, job, kernels=states)


def fail_kernel(connection: sa.Connection, job: int, index: int | None, reason: str) -> None:
    """One of a capture's kernels fails alone."""
    if index is None:
        finish(connection, job, JobState.FAILED, reason)
    else:
        update_kernel(connection, job, index, error=reason)


def start(
    connection: sa.Connection,
    job: int,
    description: Description,
    imported: Libraries,
    index: int | None = None,
) -> bool:
    target = to_data(description.target)
    own = {
        "target": target,
        "device_kinds": description.device_kinds,
        "compiles": description.compiles,
    }
    before = connection.execute(
        sa.select(*jobs.c["target", "libraries", "installed"]).filter_by(id=job)
    ).one()
    if index is None:
        changes = own | {"kernel": description.name}
    else:
        update_kernel(connection, job, index, name=description.name, **own)
        changes = {} if before.target and description.target.kind == "cpu" else {"target": target}
    # A library that one kernel's worker lacks may be on another's.
    found = {name: content for name, content in (before.libraries or {}).items() if content}
    there = {name: content for name, content in (before.installed or {}).items() if content}
    return update(
        connection,
        job,
        state=JobState.RUNNING,
        libraries=(before.libraries or {}) | imported | found,
        installed=(before.installed or {}) | description.installed | there,
        started_at=sa.func.coalesce(jobs.c.started_at, now()),
        message="",
        **changes,
    )


_LIBRARIES = sa.select(jobs.c.libraries).where(jobs.c.id == sa.bindparam("job"))


def libraries(connection: sa.Connection, job: int) -> Libraries:
    """Those that its trials have imported."""
    return connection.scalar(_LIBRARIES, {"job": job}) or {}


def present(connection: sa.Connection, job: int) -> Libraries:
    """Those, and the others that earlier jobs imported."""
    both = sa.select(*jobs.c["installed", "libraries"]).filter_by(id=job)
    return as_of_now(*connection.execute(both).one())


def decline(
    connection: sa.Connection, job: int, index: int | None, target_key: str, reason: str
) -> None:
    declined = load(connection, job).for_kernel(index).declined
    update_kernel(connection, job, index, declined={**declined, target_key: reason})


def longest_timeout_s(connection: sa.Connection, kernel: str) -> float:
    return (
        connection.scalar(sa.select(sa.func.max(jobs.c.timeout_s)).filter_by(kernel=kernel)) or 0.0
    )


def is_shared(connection: sa.Connection, job: int) -> bool:
    return bool(connection.scalar(sa.select(jobs.c.shared).filter_by(id=job)))


def add_model_time(connection: sa.Connection, job: int, owner: str, seconds: float) -> bool:
    """Says whether the job is still open, and still this owner's."""
    mine = sa.update(jobs).where(jobs.c.id == job, IS_OPEN, jobs.c.owner == owner)
    return bool(connection.execute(mine.values(model_s=jobs.c.model_s + seconds)).rowcount)


def finish(connection: sa.Connection, job: int, state: JobState, message: str = "") -> None:
    if update(connection, job, state=state, message=message, finished_at=now()):
        trials.drop(connection, job)


def cancel(connection: sa.Connection, job: int, interrupt: bool, by: Person) -> None:
    """Tokens that have no name count as one person, whose jobs include those of older releases."""
    row = connection.execute(sa.select(*jobs.c["siblings", "submitter"]).filter_by(id=job)).first()
    if row is None:
        raise no_such_job(job)
    is_own = row.submitter == by.name
    if not (is_own or by.is_operator):
        whose = f"is {row.submitter}'s" if row.submitter else "was submitted with no name"
        raise NotAllowedError(f"job {job} {whose}. Only its submitter or an operator cancels it.")
    state = JobState.INTERRUPTED if interrupt else JobState.CANCELLED
    message = f"Cancelled by {by.name or 'an operator'}." if row.submitter and not is_own else ""
    for one in [job, *(row.siblings or ())]:
        finish(connection, one, state, message)


def chosen_by(only: JobFilter, by: Person) -> sa.ColumnElement[bool]:
    """A job that is open here passes for an interrupted one, since its command may be dead."""
    only.validate()
    equal = {name: text for name in ("submitter", "label") if (text := vars(only)[name])}
    if only.mine:
        equal["submitter"] = by.name
    state: sa.ColumnElement[bool] = jobs.c.state.in_(only.states)
    if JobState.INTERRUPTED in only.states:
        state = sa.or_(state, sa.and_(IS_OPEN, ~jobs.c.shared))
    conditions = [state, *(jobs.c[name] == text for name, text in equal.items())]
    if only.kernel:  # A capture's job is not named after any of its kernels.
        tuning = sa.select(tasks.c.job_id).select_from(tasks.join(problems).join(kernels))
        tuning = tuning.where(kernels.c.name == only.kernel).correlate(None)
        conditions.append(sa.or_(jobs.c.kernel == only.kernel, jobs.c.id.in_(tuning)))
    return sa.and_(*conditions)


def no_such_job(job: int) -> InputError:
    return InputError(f"There is no job {job}. `tilewright jobs list` shows those that exist.")


def keep(connection: sa.Connection, owner: str, adopt: bool) -> list[int]:
    """Renews this owner's claim, deals with dead owners' jobs, and returns those it has taken."""
    stalls.end_stalled_writes(connection)
    adopted = []
    mine = sa.update(jobs).where(IS_OPEN, jobs.c.owner == owner)
    connection.execute(mine.values(owner_seen_at=now()))
    others = connection.execute(
        sa.select(jobs.c.id, jobs.c.owner, jobs.c.shared, SILENT_S.label("silent_s"))
        .where(IS_OPEN, jobs.c.owner != owner)
        .with_for_update(skip_locked=True)
    )
    for job in others.all():
        if ownership.is_alive(job.owner, job.silent_s, job.shared):
            continue
        if not job.shared:
            # A silent command on another host may only be paused. It shows as interrupted anyway.
            if ownership.is_local(job.owner):
                _interrupt(connection, job.id)
        elif adopt:
            # Time with no coordinator is not time spent on the budget.
            started_at = jobs.c.started_at + job.silent_s
            update(connection, job.id, owner=owner, owner_seen_at=now(), started_at=started_at)
            adopted.append(job.id)
        elif job.owner:
            update(connection, job.id, owner="")
    return adopted


def _interrupt(connection: sa.Connection, job: int) -> None:
    update(connection, job, state=JobState.INTERRUPTED, finished_at=jobs.c.owner_seen_at)
    trials.drop(connection, job)


def postpone(connection: sa.Connection, owner: str, paused_s: float) -> None:
    """Leaves the time for which their owner was paused out of its jobs' budgets."""
    later = jobs.c.started_at + paused_s
    started_at = sa.case((later > now(), now()), else_=later)
    mine = sa.update(jobs).where(IS_OPEN, jobs.c.owner == owner)
    connection.execute(mine.values(started_at=started_at, owner_seen_at=now()))


def release(connection: sa.Connection, owner: str) -> None:
    """Gives up an owner's jobs: shared ones wait for the next coordinator, and the others end."""
    mine = sa.and_(IS_OPEN, jobs.c.owner == owner)
    for job in connection.scalars(sa.select(jobs.c.id).where(mine, ~jobs.c.shared)).all():
        finish(connection, job, JobState.INTERRUPTED)
    connection.execute(sa.update(jobs).where(mine).values(owner="", owner_seen_at=now()))


def stranded(connection: sa.Connection, owner: str) -> list[int]:
    """Other servers' jobs that say that they have no worker."""
    theirs = sa.select(jobs.c.id).where(IS_OPEN, jobs.c.shared, jobs.c.owner != owner)
    return list(connection.scalars(theirs.where(jobs.c.message != "")))


def take(connection: sa.Connection, job: int, owner: str) -> bool:
    return update(connection, job, owner=owner, owner_seen_at=now(), message="")

"""Makes, undoes and lists retractions."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import islice

import sqlalchemy as sa

from tilewright_core.answer import timestamp
from tilewright_core.errors import InputError
from tilewright_core.job import TaskState
from tilewright_core.person import Person
from tilewright_core.retraction import MAX_CHANGES, ForgetRequest, Forgotten, Retraction
from tilewright_core.trial import Phase
from tilewright_db.engine.database import Database
from tilewright_db.engine.tables import jobs, kernels, now, problems, retractions, tasks
from tilewright_db.queue import ownership
from tilewright_db.queue.jobs import IS_OPEN, SILENT_S
from tilewright_db.results import units
from tilewright_db.retracting import changes, ledger, repair, selection
from tilewright_db.retracting.ledger import AnswerRow
from tilewright_db.retracting.selection import Rule

_AT_ONCE = 100


def run(database: Database, asked: ForgetRequest, by: Person) -> Forgotten:
    """A preview only reads. The change is one transaction, and waits for any import or load."""
    asked.validate()
    if not asked.apply:
        with database.read() as connection:
            return _run(connection, asked, by)
    with database.for_loading() as turns, turns.alone():
        return _run(turns.connection, asked, by)


def _run(connection: sa.Connection, asked: ForgetRequest, by: Person) -> Forgotten:
    before = selection.in_force(connection)
    if asked.undo is None:
        rule = selection.new_rule(connection, asked, by)
        after = [*before, rule]
    else:
        rule = _to_undo(connection, asked.undo)
        after = [one for one in before if one.id != rule.id]
    reach = selection.reach(connection, [rule])
    busy = _at_work(connection, reach, lock=asked.apply)
    if rule.job_id in busy:
        raise InputError(
            f"Job {rule.job_id} has not ended. Stop it with `tilewright jobs cancel {rule.job_id}`."
        )
    results, touched, lanes = 0, set[int](), set[str]()
    old, new = dict[int, AnswerRow | None](), dict[int, AnswerRow | None]()
    planned = (
        repair.plan(connection, one, before) for one in ledger.read(connection, reach, after)
    )
    while some := list(islice(planned, _AT_ONCE)):
        for one in some:
            moving, problem = one.ledger.moving, one.ledger.problem.id
            results += len(moving)
            if asked.undo is not None:
                _check_units(one.ledger)
            lanes |= {entry.lane for entry in moving if entry.lane}
            if one.is_needed:
                touched.add(problem)
                old[problem], new[problem] = one.ledger.answer, one.answer
        if asked.apply:
            repair.write(connection, [one for one in some if one.is_needed])
    if waits := [str(job) for job, own in sorted(busy.items()) if own & touched]:
        raise InputError(
            f"Nothing was changed, since these shapes are being tuned by job {', '.join(waits)}. "
            "Wait, or cancel it: its command resumes when it is run again."
        )
    if asked.undo is None and not touched:
        subject = _described(connection, rule).subject
        raise InputError(f"There are no results of {subject}, or they are retracted already.")
    if asked.expected not in (None, results):
        raise InputError("Nothing was changed: the results are no longer those that were shown.")
    changed = changes.in_best(connection, old, new)
    if asked.undo is None:
        rule = replace(rule, results=results)
    if asked.apply:
        rule = _record(connection, rule, by)
    workers = tuple(sorted(set(map(selection.worker_of, lanes))))
    return Forgotten(
        _described(connection, rule),
        asked.apply,
        results,
        len(touched),
        workers,
        len(changed),
        tuple(changed[:MAX_CHANGES]),
    )


def _check_units(problem: ledger.Ledger) -> None:
    """The rows that come back may have been retracted for their unit, and imported again."""
    rows = [
        (0, one.config, one.was_out, one.median_ns)
        for one in problem.live
        if one.phase == Phase.IMPORTED and one.median_ns
    ]
    advice = "Nothing was changed. To have the retracted times, import them again with --replace."
    units.check(sorted(rows), advice)


def _to_undo(connection: sa.Connection, number: int) -> Rule:
    rule = next((one for one in selection.stored(connection) if one.id == number), None)
    if rule is None:
        raise InputError(f"There is no retraction {number}. `db forget --list` shows them.")
    if rule.undone_at is not None:
        raise InputError(f"Retraction {number} has been undone already.")
    return rule


def _at_work(connection: sa.Connection, reach: Sequence[int], lock: bool) -> dict[int, set[int]]:
    """Each live job's unfinished problems. With `lock`, none can begin on those within reach."""
    for start in range(0, len(reach) if lock else 0, 10_000):
        rows = sa.select(problems.c.id).where(problems.c.id.in_(reach[start : start + 10_000]))
        connection.execute(rows.order_by(problems.c.id).with_for_update())
    open_jobs = sa.select(jobs.c.id, jobs.c.owner, jobs.c.shared, SILENT_S).where(IS_OPEN)
    unfinished = sa.select(tasks.c.problem_id).where(
        tasks.c.state.not_in([TaskState.DONE, TaskState.FAILED])
    )
    return {
        job: set(connection.scalars(unfinished.filter_by(job_id=job)))
        for job, owner, shared, silent_s in connection.execute(open_jobs).all()
        if shared or ownership.is_alive(owner, silent_s, shared)
    }


def _record(connection: sa.Connection, rule: Rule, by: Person) -> Rule:
    if rule.id is None:
        values = {name: value for name, value in asdict(rule).items() if name != "id"}
        made = connection.execute(sa.insert(retractions).returning(retractions.c.id), values)
        return replace(rule, id=made.scalar_one())
    undone = sa.update(retractions).filter_by(id=rule.id).values(undone_by=by.name, undone_at=now())
    at = connection.execute(undone.returning(retractions.c.undone_at)).scalar_one()
    return replace(rule, undone_by=by.name, undone_at=at)


def listed(connection: sa.Connection) -> list[Retraction]:
    """The newest first."""
    return [_described(connection, rule) for rule in reversed(selection.stored(connection))]


def _described(connection: sa.Connection, rule: Rule) -> Retraction:
    def when(seconds: float | None) -> str | None:
        return None if seconds is None else timestamp(seconds)

    named = sa.select(kernels.c.name + "@" + kernels.c.version).filter_by(id=rule.kernel_id)
    return Retraction(
        id=rule.id,
        job=rule.job_id,
        worker=rule.worker,
        kernel="" if rule.kernel_id is None else connection.execute(named).scalar_one(),
        since=when(rule.since_at),
        until=when(rule.until_at),
        reason=rule.reason,
        results=rule.results,
        made_by=rule.made_by,
        made_at=timestamp(rule.made_at),
        undone_by=rule.undone_by,
        undone_at=when(rule.undone_at),
    )

"""A capture's job has thousands of tasks, so these read and end them in bulk."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tilewright_core.job import TaskState
from tilewright_core.savings import Savings, ShapeCost, savings
from tilewright_core.trial import Phase
from tilewright_db.engine.tables import answers, measurements, problems, tasks
from tilewright_db.queue import jobs

_SIZE = sa.func.coalesce(problems.c.bytes, problems.c.flops)


class TaskFacts(NamedTuple):
    """What is known of a task before it begins."""

    kernel_index: int
    calls: float
    size: float | None
    rivals: int
    has_results: bool
    is_confirmed: bool


def facts(connection: sa.Connection, job: int) -> dict[int, TaskFacts]:
    has_results = sa.exists().where(measurements.c.problem_id == problems.c.id)
    rows = connection.execute(
        sa.select(*tasks.c["id", "kernel_index", "weight"], _SIZE, problems.c.rivals)
        .add_columns(has_results, answers.c.confirmed)
        .select_from(tasks.join(problems).outerjoin(answers))
        .where(tasks.c.job_id == job)
    )
    return {
        task: TaskFacts(index, calls, size, len(rivals["configs"]) if rivals else 0, has, bool(won))
        for task, index, calls, size, rivals, has, won in rows
    }


def states(connection: sa.Connection, job: int) -> Sequence[Any]:
    columns = tasks.c["id", "state", "message", "tried", "twins", "default_ns", "best_ns"]
    return connection.execute(sa.select(*columns).filter_by(job_id=job).order_by("id")).all()


def end_waiting(
    connection: sa.Connection, ids: Sequence[int], state: TaskState, message: str
) -> None:
    waiting = sa.update(tasks).where(tasks.c.id.in_(ids), tasks.c.state == TaskState.WAITING)
    connection.execute(waiting.values(state=state, message=message))


def confirmations_s(connection: sa.Connection, job: int) -> dict[int, float]:
    """How long each task's re-timing took."""
    rows = connection.execute(
        sa.select(tasks.c.id, sa.func.sum(measurements.c.timing_s))
        .select_from(measurements.join(tasks, tasks.c.problem_id == measurements.c.problem_id))
        .where(tasks.c.job_id == job, measurements.c.job_id == job)
        .where(measurements.c.phase.in_([Phase.CONFIRM, Phase.BASELINE]))
        .group_by(tasks.c.id)
    )
    return {row[0]: row[1] for row in rows}


def savings_of(connection: sa.Connection, job: int) -> Savings | None:
    rows = connection.execute(
        sa.select(*tasks.c["kernel_index", "weight"], _SIZE)
        .add_columns(sa.func.coalesce(answers.c.default_ns, tasks.c.default_ns))
        .add_columns(sa.case((answers.c.confirmed, answers.c.speedup)))
        .select_from(tasks.join(problems).outerjoin(answers))
        .where(tasks.c.job_id == job)
    )
    kernels = jobs.load(connection, job).kernels or ()
    totals = {index: (kernel.shapes, kernel.calls) for index, kernel in enumerate(kernels)}
    return savings(list(map(ShapeCost._make, rows)), totals)

"""Writes down what a job or a shape is waiting for, and how a job has ended."""

import logging
from collections.abc import Mapping, Sequence

from tilewright_core.job import JobState, TaskState
from tilewright_db.engine.database import Database
from tilewright_db.queue import conflicts, jobs, tasks
from tilewright_db.queue.jobs import Job
from tilewright_db.queue.tasks import Task

log = logging.getLogger("tilewright_server.planner")


def explain(database: Database, job: Job, message: str) -> None:
    if message != job.message:
        with database.write() as connection:
            jobs.update(connection, job.id, message=message)


def finish(database: Database, job: int, state: JobState, message: str) -> bool:
    with database.write() as connection:
        jobs.finish(connection, job, state, message)
    why = f": {message}" if message else ""
    log.info("job %d: %s%s", job, state, why, extra={"job": job, "state": state})
    return True


def mark_blocked(
    database: Database, unfinished: Sequence[Task], blocked: Mapping[int, int], out_of_time: bool
) -> bool:
    """Says whom each blocked shape waits for, or ends the wait. Returns whether any changed."""
    state = TaskState.DONE if out_of_time else TaskState.WAITING
    start = "Time ran out waiting for" if out_of_time else "Waiting for"
    wanted = {task: f"{start} {conflicts.naming(job)}" for task, job in blocked.items()}
    changed = [t.id for t in unfinished if wanted.get(t.id, t.message) != t.message]
    if changed:
        with database.write() as connection:
            for task in changed:
                tasks.update(connection, task, state=state, message=wanted[task])
    return bool(changed)

"""Tasks: the shapes of a job, each tied to the problem that it is solving."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tilewright_core.bundle import has_private, source_key
from tilewright_core.codec import from_data, to_data
from tilewright_core.job import JobRequest, TaskState
from tilewright_core.libraries import Libraries, as_of_now
from tilewright_core.recheck import TunedWinner
from tilewright_core.rivals import Rivals
from tilewright_core.space import Space
from tilewright_core.trial import Description, ShapeDescription
from tilewright_core.trial_budget import trials_left
from tilewright_core.values import Config, Shape, Value, digest
from tilewright_db.engine.database import insert
from tilewright_db.engine.tables import jobs, kernels, problems, tasks
from tilewright_db.queue import bundles
from tilewright_db.queue.jobs import IS_OPEN

_ACTIVE = [TaskState.SEARCHING, TaskState.CONFIRMING]
_DESCRIBED = ("space", "default_config", "flops", "bytes", "rivals")
_TASKS = sa.select(tasks, tasks.c.baseline.label("as_tuned"))


@dataclass(frozen=True)
class Task:
    id: int
    job_id: int
    problem_id: int
    state: TaskState
    message: str
    tried: int
    """Trials, as a budget counts them."""
    reused: int
    planned: int | None
    rounds: int
    spent_s: float
    best_ns: float | None
    default_ns: float | None
    best_config: dict[str, Value] | None
    weight: float
    gain: float | None
    as_tuned: TunedWinner | None
    """In a recheck, the winner that is on trial."""
    verdict: str
    kernel_index: int | None = None
    twins: int = 0
    space_size: float | None = None
    stopped: str = ""

    @property
    def configs(self) -> int:
        return self.tried + self.twins


def counts(configs: int, twins: int) -> dict[str, int]:
    """The columns of a task that has this many results, of which `twins` were not timed."""
    free = min(twins, max(0, configs - 1))  # A shape with no trial is taken not to have begun.
    return {"tried": configs - free, "twins": free}


def create(
    connection: sa.Connection,
    job: int,
    request: JobRequest,
    description: Description,
    index: int | None = None,
) -> None:
    """Adds one task for each distinct shape, and the kernel and problems that they refer to."""
    named = {"name": description.name, "version": description.version}
    connection.execute(
        insert(connection, kernels).on_conflict_do_nothing(),
        named
        | {
            "entry": request.entry,
            "bundle": source_key(request.bundle),
            "captured": has_private(request.bundle),
            "shape_defaults": description.shape_defaults,
            "fixed_space": description.fixed_space,
        },
    )
    kernel = connection.execute(sa.select(*kernels.c["id", "files"]).filter_by(**named)).one()
    if request.file and request.file not in (files := kernel.files or []):
        connection.execute(
            sa.update(kernels).filter_by(id=kernel.id).values(files=[*files, request.file])
        )
    where = {
        "kernel_id": kernel.id,
        "device": description.target.device,
        "toolchain": description.target.toolchain,
        "timing": description.timing,
    }
    shapes = {digest(shape.space.shape): shape for shape in description.shapes}
    _keep_spaces_in_use(connection, where, shapes)
    new = insert(connection, problems)
    changes: dict[str, Any] = {name: new.excluded[name] for name in _DESCRIBED}
    # The config to beat stays the fastest of a list that has not changed.
    same_list = new.excluded.rivals == problems.c.rivals
    changes["default_config"] = sa.case(
        (same_list, problems.c.default_config), else_=new.excluded.default_config
    )
    if description.checked_against == "default":
        # Never the other way: a reference that turns up later has not seen the stored results.
        changes["checked_against"] = "default"
    connection.execute(
        new.on_conflict_do_update(
            index_elements=["kernel_id", "shape_key", "device", "toolchain", "timing"],
            set_=changes,
        ),
        [
            where
            | {
                "shape_key": key,
                "kind": description.target.kind,
                "arch": description.target.arch,
                "shape": shape.space.shape,
                "space": to_data(shape.space),
                "default_config": shape.default,
                "flops": shape.flops,
                "bytes": shape.bytes,
                "rivals": to_data(shape.rivals),
                "checked_against": description.checked_against,
            }
            for key, shape in shapes.items()
        ],
    )
    stored = connection.execute(sa.select(problems.c.shape_key, problems.c.id).filter_by(**where))
    ids = {row.shape_key: row.id for row in stored}
    for key, shape in shapes.items():
        if shape.program:
            bundles.save_blob(connection, blob := shape.program.to_blob())
            details = {"program": blob.key}
            connection.execute(sa.update(problems).filter_by(id=ids[key]).values(details=details))
    common = {
        "job_id": job,
        "kernel_index": index,
        "state": TaskState.WAITING,
        "planned": None if request.recheck else request.trial_limit,
    }
    weights: dict[str, float] = dict.fromkeys(shapes, 0.0 if request.weights else 1.0)
    for shape, weight in zip(description.shapes, request.weights, strict=False):
        weights[digest(shape.space.shape)] += weight
    rows = [common | {"problem_id": ids[key], "weight": weight} for key, weight in weights.items()]
    connection.execute(sa.insert(tasks), rows)


def _keep_spaces_in_use(
    connection: sa.Connection, where: dict[str, Any], shapes: dict[str, ShapeDescription]
) -> None:
    """A job under way keeps the space that it was given, where a new one is given another."""
    in_use = (
        sa.select(tasks.c.id, problems.c.shape_key, *problems.c[_DESCRIBED])
        .select_from(tasks.join(problems).join(jobs))
        .where(*(problems.c[name] == value for name, value in where.items()))
        .where(IS_OPEN, tasks.c.described.is_(None))
    )
    for row in connection.execute(in_use).all():
        if (
            row.shape_key in shapes
            and (before := _of_problem(row)).key != shapes[row.shape_key].key
        ):
            update(connection, row.id, described=to_data(before))


def left_of(connection: sa.Connection, job: int, total_trials: int) -> int:
    """With one trial set aside for the default of each shape that has not begun."""
    tried = sa.case((tasks.c.tried > 0, tasks.c.tried), else_=1)
    sums = sa.select(sa.func.sum(tried), sa.func.sum(tasks.c.twins)).where(tasks.c.job_id == job)
    return trials_left(total_trials, *(int(one or 0) for one in connection.execute(sums).one()))


def described(connection: sa.Connection, task: Task) -> ShapeDescription:
    both = sa.select(problems, tasks.c.described).join(tasks).where(tasks.c.id == task.id)
    row = connection.execute(both).one()
    return from_data(ShapeDescription, row.described) if row.described else _of_problem(row)


def _of_problem(row: Any) -> ShapeDescription:
    rivals = from_data(Rivals, row.rivals) if row.rivals else None
    default = rivals.configs[0] if rivals else row.default_config
    space = from_data(Space, row.space)
    return ShapeDescription(space, default, row.flops, bytes=row.bytes, rivals=rivals)


def set_default(connection: sa.Connection, problem: int, config: Config) -> None:
    """Notes which of an autotuner's list is the fastest."""
    connection.execute(sa.update(problems).filter_by(id=problem).values(default_config=config))


def program_key(connection: sa.Connection, problem: int) -> str:
    """Empty unless a model has steered a search of it."""
    details = connection.scalar(sa.select(problems.c.details).filter_by(id=problem))
    return str((details or {}).get("program", ""))


_UNFINISHED = _TASKS.where(
    tasks.c.job_id == sa.bindparam("job"), tasks.c.state.in_([TaskState.WAITING, *_ACTIVE])
).order_by(tasks.c.id)


def unfinished(connection: sa.Connection, job: int) -> list[Task]:
    rows = connection.execute(_UNFINISHED, {"job": job}).mappings()
    return [from_data(Task, row) for row in rows]


def load(connection: sa.Connection, task: int) -> Task:
    return from_data(Task, connection.execute(_TASKS.where(tasks.c.id == task)).mappings().one())


def under_way(connection: sa.Connection, job: int) -> list[Task]:
    active = _TASKS.where(tasks.c.job_id == job, tasks.c.state.in_(_ACTIVE)).order_by(tasks.c.id)
    return [from_data(Task, row) for row in connection.execute(active).mappings()]


@dataclass(frozen=True)
class Context:
    """What a report is filed against."""

    task: Task
    default: dict[str, Value]
    timing: str
    timeout_s: float
    libraries: Libraries
    """Those that the job's trials have imported."""
    present: Libraries
    """As `jobs.present` gives them."""
    rivals: Rivals | None = None


_CONTEXT = (
    _TASKS.add_columns(*problems.c["default_config", "timing", "rivals"])
    .add_columns(*jobs.c["timeout_s", "libraries", "installed"])
    .select_from(tasks.join(problems).join(jobs))
    .where(tasks.c.id == sa.bindparam("task"))
    .with_for_update(of=tasks, key_share=True)
)


def context(connection: sa.Connection, task: int) -> Context:
    row = connection.execute(_CONTEXT, {"task": task}).mappings().one()
    default = row["described"]["default"] if row["described"] else row["default_config"]
    listed = row["described"].get("rivals") if row["described"] else row["rivals"]
    rivals = from_data(Rivals, listed) if listed else None
    libraries = row["libraries"] or {}
    present = as_of_now(row["installed"], libraries)
    return Context(
        from_data(Task, row), default, row["timing"], row["timeout_s"], libraries, present, rivals
    )


_UPDATE = sa.update(tasks).where(tasks.c.id == sa.bindparam("task"))


def update(connection: sa.Connection, task: int, **values: Any) -> None:
    connection.execute(_UPDATE, {"task": task, **values})


def end_unanswered(connection: sa.Connection, task: int, message: str) -> None:
    update(connection, task, state=TaskState.DONE, message=message, best_config=None, best_ns=None)


def expected_gains(connection: sa.Connection, task: Task) -> dict[int, tuple[Shape, float | None]]:
    """For each of its kernel's searching tasks, the shape and what the next round should gain."""
    rows = connection.execute(
        sa.select(tasks.c.id, problems.c.shape, tasks.c.gain)
        .join(problems)
        .where(tasks.c.job_id == task.job_id, tasks.c.state == TaskState.SEARCHING)
        .where(tasks.c.kernel_index == task.kernel_index)
    )
    return {row.id: (row.shape, row.gain) for row in rows}


def first_error(connection: sa.Connection, job: int) -> str | None:
    failed = sa.select(tasks.c.message).filter_by(job_id=job, state=TaskState.FAILED)
    message: str | None = connection.scalar(failed.order_by(tasks.c.id).limit(1))
    return message


def room(connection: sa.Connection, job: int, each: int, indexes: Sequence[int] = ()) -> int:
    """How many trials could be out at once, with at most `each` for one shape."""
    left = sa.func.coalesce(tasks.c.planned - tasks.c.tried, each)
    wanted = sa.case(
        (sa.or_(tasks.c.state == TaskState.CONFIRMING, left < 1), 1),
        (left < each, left),
        else_=each,
    )
    unfinished = tasks.c.state.in_([TaskState.WAITING, *_ACTIVE])
    total = sa.select(sa.func.sum(wanted)).where(tasks.c.job_id == job, unfinished)
    if indexes:
        total = total.where(tasks.c.kernel_index.in_(indexes))
    return int(connection.scalar(total) or 0)

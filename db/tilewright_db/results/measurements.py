"""Measurements: appended, never changed."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from tilewright_core import times
from tilewright_core.job import JobRequest
from tilewright_core.libraries import Libraries, still_there
from tilewright_core.space import Space
from tilewright_core.trial import Measurement, Phase, Status
from tilewright_core.values import Config, Value, canonical, digest, format_values, storable
from tilewright_db.engine.tables import measurements, now, problems, trials
from tilewright_db.queue.tasks import Context, Task

MAX_MESSAGE_LENGTH = 4000
_INSERT = sa.insert(measurements).values(measured_at=now())


class KnownResult(NamedTuple):
    """What is known of one config. Rounds make these by the thousand, hence a tuple."""

    key: str
    config: dict[str, Value]
    status: Status
    message: str
    time_ns: float | None
    """The search's, with drift taken out; None if it has failed."""
    cost_s: float
    is_duplicate: bool
    """It was not timed, since it is the same kernel as a config that was."""
    build: str = ""
    """As an `Observation` has it."""
    expected_gain: float | None = None
    """What the model expected of the round that it was tried in."""
    is_reused: bool = False


class TrialRows(NamedTuple):
    trial: int
    taken: Sequence[Measurement]
    paired_ns: float | None = None
    libraries: Libraries | None = None
    """Those that it imported. By default, all of the job's."""


def append(connection: sa.Connection, context: Context, entries: Sequence[TrialRows]) -> None:
    rows = [
        {
            "problem_id": context.task.problem_id,
            "job_id": context.task.job_id,
            "trial_id": trial,
            "config": one.config,
            "phase": one.phase,
            "status": one.status,
            "message": storable(one.message[:MAX_MESSAGE_LENGTH]),
            "median_ns": one.median_ns,
            "paired_ns": paired_ns if one.phase is Phase.SEARCH else None,
            "samples_ns": [float(f"{sample:.6g}") for sample in one.samples_ns],
            "build_s": one.build_s,
            "check_s": one.check_s,
            "timing_s": one.timing_s,
            "timeout_s": context.timeout_s,
            "binary": one.binary or None,
            "reads": one.reads if one.binary else None,
            "libraries": context.libraries if libraries is None else libraries,
        }
        for trial, taken, paired_ns, libraries in entries
        for one in taken
    ]
    connection.execute(_INSERT, rows)


_m = measurements.c
_IS_FRESH = _m.id > (
    sa.select(problems.c.stale_through)
    .where(problems.c.id == sa.bindparam("problem"))
    .scalar_subquery()
)
_SAME_BINARY = sa.select(measurements).where(
    _m.problem_id == sa.bindparam("problem"),
    _m.phase == Phase.SEARCH,
    _m.binary == sa.bindparam("binary"),
    _IS_FRESH,
)


def same_binary(connection: sa.Connection, context: Context, config: Config, binary: str) -> Any:
    """The measurement of a config with this binary that agrees on every parameter that it read."""
    given = {"problem": context.task.problem_id, "binary": binary}
    for row in connection.execute(_SAME_BINARY, given).all():
        if still_there(row.libraries, context.present) and all(
            canonical(row.config.get(name)) == canonical(config.get(name)) for name in row.reads
        ):
            return row
    return None


def append_duplicate(
    connection: sa.Connection, job: int, trial: int, config: Config, of: Any
) -> None:
    same = ("problem_id", "median_ns", "paired_ns", "build_s", "libraries")
    shared = {name: getattr(of, name) for name in same}
    own = {"job_id": job, "trial_id": trial, "config": config, "twin_of": of.id, "samples_ns": []}
    message = f"Not timed: it is the same kernel as {format_values(of.config)}."
    outcome = {"phase": Phase.SEARCH, "status": Status.OK, "message": message}
    connection.execute(_INSERT, {**shared, **own, **outcome, "check_s": 0.0, "timing_s": 0.0})


_KNOWN = (
    sa.select(
        sa.cast(_m.config, sa.Text).label("config"),
        *_m["phase", "status", "message", "median_ns", "paired_ns", "timeout_s", "twin_of"],
        *_m["id", "binary"],
        sa.cast(_m.reads, sa.Text).label("reads"),
        trials.c.expected_gain,
        _m.job_id.label("job"),
        (_m.build_s + _m.check_s + _m.timing_s).label("cost_s"),
        sa.cast(_m.libraries, sa.Text).label("libraries"),
    )
    .select_from(measurements.outerjoin(trials))
    .where(_m.problem_id == sa.bindparam("problem"), _m.phase.in_([Phase.SEARCH, Phase.CONFIRM]))
    .where(_IS_FRESH)
    .order_by(_m.id)
)


def known(
    connection: sa.Connection, task: Task, request: JobRequest, space: Space, present: Libraries
) -> list[KnownResult]:
    """One result for each config of the space that need not be tried again, oldest first."""
    rows: Sequence[Any] = connection.execute(_KNOWN, {"problem": task.problem_id}).all()
    job, used = task.job_id, {row.libraries for row in rows}
    same_code = {text for text in used if text and still_there(json.loads(text), present)}
    worked = any(row.median_ns and row.job != job and row.libraries in same_code for row in rows)

    def counts(row: Any) -> bool:
        if row.job == job:
            return True
        stands = row.median_ns or times.failure_stands(row.status, row.timeout_s, request, worked)
        return bool(stands) and row.libraries in same_code and _allows(space, row.config)

    builds = {row.id: _build(row.binary, row.reads, row.config) for row in rows if row.binary}
    found = times.by_config(((row.config, row) for row in filter(counts, rows)), False)
    return [
        KnownResult(
            *_config(text),
            Status(rows[-1].status),
            rows[-1].message,
            time_ns,
            (trial or rows[-1]).cost_s,
            trial is not None and trial.twin_of is not None,
            builds.get(trial.twin_of or trial.id, "") if trial else "",
            trial.expected_gain if trial else None,
            rows[-1].job != job,
        )
        for text, (time_ns, rows, trial) in found.items()
    ]


@lru_cache(maxsize=20_000)
def _config(text: str) -> tuple[str, dict[str, Value]]:
    """Every round reads all of a shape's results again, so each config is decoded only once."""
    config = json.loads(text)
    return canonical(config), config


@lru_cache(maxsize=20_000)
def _build(binary: str, reads: str | None, text: str) -> str:
    """One binary is another kernel under other launch parameters."""
    config = _config(text)[1]
    return digest([binary, {name: config.get(name) for name in json.loads(reads or "[]") or ()}])


@lru_cache(maxsize=20_000)
def _allows(space: Space, text: str) -> bool:
    return space.allows(_config(text)[1])


def make_stale(connection: sa.Connection, problem: int) -> None:
    """Has every config of the problem measured again when it is next wanted."""
    last = sa.select(sa.func.coalesce(sa.func.max(_m.id), 0)).filter_by(problem_id=problem)
    stale = sa.update(problems).filter_by(id=problem)
    connection.execute(stale.values(stale_through=last.scalar_subquery()))


def searched_since_confirming(connection: sa.Connection, problem: int) -> bool:
    """Whether the newest time is a search's."""
    newest = connection.scalar(
        sa.select(_m.phase)
        .where(_m.problem_id == problem, _m.phase.in_([Phase.SEARCH, Phase.CONFIRM]))
        .where(_m.status == Status.OK)
        .order_by(_m.id.desc())
        .limit(1)
    )
    return bool(newest != Phase.CONFIRM)


def failed_baseline(connection: sa.Connection, problem: int) -> Measurement | None:
    """The newest measurement of the kernel's baseline, if that is a failure."""
    rows = sa.select(_m.status, _m.message).filter_by(problem_id=problem, phase=Phase.BASELINE)
    row = connection.execute(rows.order_by(_m.id.desc()).limit(1)).first()
    if row is None or row.status == Status.OK:
        return None
    return Measurement({}, Phase.BASELINE, Status(row.status), row.message)

"""Reads what a kernel's other searches found, as priors for a new one."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tilewright_core.answer import Query
from tilewright_core.codec import from_data
from tilewright_core.history import Observation, Precedent, Source, distance
from tilewright_core.recheck import RUNNERS_UP, Baseline
from tilewright_core.space import Space
from tilewright_core.target import Target, matching
from tilewright_core.trial import Phase, Status
from tilewright_core.values import Shape, canonical
from tilewright_db import answers as answer_queries
from tilewright_db.tables import answers, kernels, measurements, problems

SAME_SHAPE_SOURCES = 8
OTHER_SHAPE_SOURCES = 64
SAME_SHAPE_ROWS = 25_000
OTHER_SHAPE_ROWS = 400
"""The most results read from one source. Past that, the fastest half and an even spread."""
_CACHED_ROWS = 300_000

_SEARCHES = (
    sa.select(
        *problems.c["id", "kernel_id", "shape", "shape_key", "device", "kind", "default_config"],
        *answers.c["trials", "measured_at", "confirmed"],
    )
    .select_from(answers.join(problems).join(kernels))
    .order_by(answers.c.given_at.desc(), problems.c.id)
)


class Memory:
    """Keeps sources that have not changed, since every round of every shape asks for them."""

    def __init__(self) -> None:
        self._cache: dict[int, Source] = {}

    def around(self, connection: sa.Connection, problem: int) -> tuple[Source, ...]:
        """The most telling other searches of this problem's kernel, nearest first."""
        own = connection.execute(
            sa.select(kernels.c.name, *problems.c["shape", "shape_key", "device", "kind"])
            .join(kernels)
            .where(problems.c.id == problem)
        ).one()
        others = connection.execute(
            _SEARCHES.where(kernels.c.name == own.name).where(
                sa.or_(problems.c.id != problem, problems.c.stale_through > 0)
            )
        ).all()
        others = sorted(others, key=lambda row: row.device != own.device)
        same = [row for row in others if row.shape_key == own.shape_key][:SAME_SHAPE_SOURCES]
        # Other shapes are learnt as one, which would mix up kinds of device.
        alike = [row for row in others if row.shape_key != own.shape_key and row.kind == own.kind]
        near = _nearest(alike, own.shape)
        sources = [self._source(connection, row, SAME_SHAPE_ROWS) for row in same]
        sources += [self._source(connection, row, OTHER_SHAPE_ROWS) for row in near]
        return tuple(source for source in sources if source.observations)

    def precedents(self, connection: sa.Connection, query: Query) -> list[Precedent]:
        """For the query's one shape, a precedent from each device that has tuned the kernel."""
        versions = {row.id: row for row in answer_queries.versions(connection, query)}
        rows = connection.execute(
            _SEARCHES.where(problems.c.kernel_id.in_(versions), answers.c.config.is_not(None))
        ).all()
        found = []
        for device in matching(((row.kind, row.device) for row in rows), query.device):
            here = [row for row in rows if row.device == device]
            version = versions[here[0].kernel_id]
            shape = answer_queries.as_stored(query.shapes[0], version, here[0].shape)
            near = _nearest(here, shape)
            nearest = connection.execute(
                sa.select(problems).filter_by(id=_nearest_of(here, version.id, shape))
            ).one()
            found.append(
                Precedent(
                    kernel=version.name,
                    kernel_version=version.version,
                    target=Target(nearest.kind, device, nearest.toolchain, nearest.arch),
                    timing=nearest.timing,
                    shape=shape,
                    space=from_data(Space, nearest.space),
                    default=nearest.default_config,
                    fixed_space=version.fixed_space,
                    sources=tuple(self._source(connection, r, OTHER_SHAPE_ROWS) for r in near),
                )
            )
        return found

    def _source(self, connection: sa.Connection, row: Any, limit: int) -> Source:
        key = f"{row.id}/{row.trials}/{row.measured_at}/{limit}"
        if row.id not in self._cache or self._cache[row.id].key != key:
            if sum(len(source.observations) for source in self._cache.values()) > _CACHED_ROWS:
                self._cache.clear()
            seen = _observations(connection, row.id)
            if len(seen) > limit:
                rest = seen[limit // 2 :]
                seen = seen[: limit // 2] + rest[:: -(-2 * len(rest) // limit)]
            default = row.default_config or {}
            self._cache[row.id] = Source(key, tuple(seen), row.shape, default, row.device)
        return self._cache[row.id]


def _nearest(rows: Sequence[Any], shape: Shape) -> list[Any]:
    """The first of `rows` for each shape, nearest first. A lone default teaches nothing."""
    first = {row.shape_key: row for row in reversed(rows)}
    # The first may be a recheck's few configs, so a far larger search of the shape counts too.
    largest = {row.shape_key: row for row in sorted(rows, key=lambda row: row.trials)}
    kept = [*first.values(), *(r for k, r in largest.items() if r.trials > 2 * first[k].trials)]
    ranked = sorted(kept, key=lambda row: (row.trials < 2, distance(row.shape, shape), row.id))
    return ranked[:OTHER_SHAPE_SOURCES]


def _nearest_of(rows: Sequence[Any], version: int, shape: Shape) -> int:
    own = [row for row in rows if row.kernel_id == version]
    return int(min(own, key=lambda row: distance(row.shape, shape)).id)


def _observations(connection: sa.Connection, problem: int) -> list[Observation]:
    """One for each config, fastest first. A confirmation's time is the surer, so it wins."""
    m = measurements.c
    rows = connection.execute(
        sa.select(m.config, m.phase, m.status, m.trial_id, m.median_ns, m.paired_ns)
        .add_columns((m.build_s + m.check_s + m.timing_s).label("cost_s"))
        .where(m.problem_id == problem, m.phase != Phase.REFERENCE, m.status != Status.LOST)
        .order_by(m.id)
    ).all()
    found: dict[str, Observation] = {}
    finals: dict[int, list[Any]] = {}
    for row in rows:
        if row.phase == Phase.CONFIRM and row.median_ns:
            finals.setdefault(row.trial_id, []).append(row)
        else:
            seen = Observation(row.config, row.paired_ns or row.median_ns, row.cost_s or None)
            found[canonical(row.config)] = seen
    for final in list(finals.values())[-1:]:
        # The search's first config is its reference, which sets the scale of its times.
        known = ((row, found.get(canonical(row.config))) for row in final)
        scale = next((s.time_ns / r.median_ns for r, s in known if s and s.time_ns), 1.0)
        for row in final:
            before = found.get(canonical(row.config))
            cost_s = before.cost_s if before else None
            found[canonical(row.config)] = Observation(row.config, row.median_ns * scale, cost_s)
    return sorted(found.values(), key=lambda seen: seen.time_ns or float("inf"))


def baseline(connection: sa.Connection, problem: int) -> Baseline | None:
    """The winner to recheck: this problem's own, or else the newest for its shape and device."""
    own = connection.execute(
        sa.select(kernels.c.name, *problems.c["kernel_id", "shape_key", "device", "timing"])
        .join(kernels)
        .where(problems.c.id == problem)
    ).one()
    row = connection.execute(
        sa.select(answers, problems.c.kernel_id)
        .select_from(answers.join(problems).join(kernels))
        .where(kernels.c.name == own.name, problems.c.shape_key == own.shape_key)
        .where(problems.c.device == own.device, problems.c.timing == own.timing)
        .where(sa.or_(answers.c.config.is_not(None), answers.c.baseline.is_not(None)))
        .order_by(
            sa.or_(answers.c.confirmed, answers.c.baseline.is_not(None)).desc(),
            (problems.c.id == problem).desc(),
            (problems.c.kernel_id == own.kernel_id).desc(),
            answers.c.given_at.desc(),
        )
        .limit(1)
    ).first()
    if row is None:
        return None
    edited = row.kernel_id != own.kernel_id
    if row.baseline:
        return from_data(Baseline, row.baseline | ({"edited": True} if edited else {}))
    default = connection.scalar(sa.select(problems.c.default_config).filter_by(id=row.problem_id))
    leaders = {canonical(row.config), canonical(default)}
    timed = [seen.config for seen in _observations(connection, row.problem_id) if seen.time_ns]
    runners_up = [config for config in timed if canonical(config) not in leaders][:RUNNERS_UP]
    return Baseline(row.config, row.median_ns, row.speedup, tuple(runners_up), edited)

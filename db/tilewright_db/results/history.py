"""Reads what a kernel's other searches found, as priors for a new one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import sqlalchemy as sa

from tilewright_core.answer import Query
from tilewright_core.codec import from_data
from tilewright_core.history import (
    OTHER_SHAPE_SOURCES,
    Observation,
    Precedent,
    Source,
    distance,
    folded,
    most_telling,
    nearest_shapes,
    thinned,
)
from tilewright_core.imported import TIMING
from tilewright_core.libraries import Libraries, still_there
from tilewright_core.mode_choice import is_wanted
from tilewright_core.recheck import RUNNERS_UP, TunedWinner
from tilewright_core.space import Parameter, Space
from tilewright_core.target import Target, matching
from tilewright_core.values import Shape, Value, canonical
from tilewright_db.engine.tables import answers, kernels, measurements, problems, retractions
from tilewright_db.results import answers as answer_queries
from tilewright_db.results import families, sweeps

if TYPE_CHECKING:
    from tilewright_db.results.catalog import Catalog

SAME_SHAPE_ROWS = 25_000
OTHER_SHAPE_ROWS = 400
"""The most results read from one source."""
SUGGESTIONS = 4
_CACHED_ROWS = 300_000
_READ_WHOLE = 128
"""A kernel with more searches than this gets a catalog."""

_RETRACTING = sa.select(sa.func.count() + sa.func.count(retractions.c.undone_at)).scalar_subquery()
"""It grows whenever results go or come back, which may leave their answer as it was."""
_SEARCHES = (
    sa.select(
        *problems.c["id", "kernel_id", "shape", "shape_key", "device", "kind", "default_config"],
        problems.c.timing,
        *answers.c["trials", "measured_at", "confirmed"],
        _RETRACTING.label("retracting"),
    )
    .select_from(answers.join(problems).join(kernels))
    .where(answers.c.trials > 0)
    .order_by((answers.c.source == "measured").desc(), answers.c.given_at.desc(), problems.c.id)
)


class Reach(NamedTuple):
    """How many other shapes a round learns from, and how many results of each."""

    shapes: int = OTHER_SHAPE_SOURCES
    rows: int = OTHER_SHAPE_ROWS


_FULL = Reach()


class History:
    """Keeps sources that have not changed, since every round of every shape asks for them."""

    def __init__(self) -> None:
        self._cache: dict[int, Source] = {}
        self._cached_rows = 0
        self._catalogs: dict[tuple[str, str], Catalog] = {}

    def look_again(self) -> None:
        """Has the next round find all that the store has gained."""
        self._catalogs.clear()

    def around(
        self, connection: sa.Connection, problem: int, present: Libraries, reach: Reach = _FULL
    ) -> tuple[Source, ...]:
        """The most telling other searches of this problem's kernel, nearest first.

        The problem is among them if some of its results are stale, or ran other libraries.
        """
        used = sa.select(measurements.c.libraries).filter_by(problem_id=problem).distinct()
        other_code = not all(still_there(one, present) for one in connection.scalars(used))
        own = connection.execute(
            sa.select(kernels.c.name, *problems.c["shape", "shape_key", "device", "kind", "timing"])
            .add_columns(problems.c.stale_through)
            .join(kernels)
            .where(problems.c.id == problem)
        ).one()
        others = [
            row
            for row in self._searches(connection, own)
            if row.id != problem or own.stale_through or other_code
        ]
        alike_first = sorted(others, key=lambda row: row.timing != own.timing)
        same, near = most_telling(alike_first, own.shape, own.device, own.kind)
        sources = [
            replace(self._source(connection, row, SAME_SHAPE_ROWS), shape=own.shape) for row in same
        ]
        sources += [self._source(connection, row, reach.rows) for row in near[: reach.shapes]]
        return tuple(source for source in sources if source.observations)

    def _searches(self, connection: sa.Connection, own: Any) -> Sequence[Any]:
        """A kernel's searches; of thousands, only those that may be chosen for this shape."""
        named = sa.select(kernels.c.id).filter_by(name=own.name).correlate(None)
        statement = _SEARCHES.where(problems.c.kernel_id.in_(named))
        catalog = self._catalogs.pop((own.name, own.kind), None)
        if not catalog or catalog.is_stale:
            rows = connection.execute(statement).all()
            if len(rows) <= _READ_WHOLE:
                return rows
            from tilewright_db.results.catalog import Catalog  # `best` does without NumPy.

            catalog = Catalog(rows, own.kind)
        self._catalogs[own.name, own.kind] = catalog
        keys = catalog.around(own.shape_key, own.shape)
        return connection.execute(statement.where(problems.c.shape_key.in_(keys))).all()

    def precedents(self, connection: sa.Connection, query: Query) -> list[Precedent]:
        """For the query's one shape, a precedent for each device and timing mode with answers."""
        versions = {row.id: row for row in families.one_kernel(connection, query)[0]}
        rows = connection.execute(
            _SEARCHES.where(problems.c.kernel_id.in_(versions), answers.c.config.is_not(None))
        ).all()
        found = []
        for here in _by_device_and_mode(rows, query):
            version = versions[here[0].kernel_id]
            shape = answer_queries.as_stored(query.shapes[0], version, here[0].shape)
            near = nearest_shapes(here, shape)
            nearest = connection.execute(
                sa.select(problems).filter_by(id=_nearest_of(here, version.id, shape))
            ).one()
            sources = tuple(self._source(connection, row, OTHER_SHAPE_ROWS) for row in near)
            space = nearest.space and from_data(Space, nearest.space)
            found.append(
                Precedent(
                    kernel=version.name,
                    kernel_version=version.version,
                    target=Target(nearest.kind, nearest.device, nearest.toolchain, nearest.arch),
                    timing=nearest.timing,
                    shape=shape,
                    space=space or _space_of(nearest.shape, sources),
                    default=nearest.default_config or {},
                    fixed_space=version.fixed_space,
                    sources=sources,
                )
            )
        return found

    def _source(self, connection: sa.Connection, row: Any, limit: int) -> Source:
        key = f"{row.id}/{row.trials}/{row.measured_at}/{limit}/{row.retracting}"
        if row.id not in self._cache or self._cache[row.id].key != key:
            if self._cached_rows > _CACHED_ROWS:
                self._cache, self._cached_rows = {}, 0
            seen = thinned(_observations(connection, row.id), limit)
            before = self._cache.get(row.id)
            self._cached_rows += len(seen) - (len(before.observations) if before else 0)
            default = row.default_config or {}
            self._cache[row.id] = Source(key, tuple(seen), row.shape, default, row.device)
        return self._cache[row.id]


def _by_device_and_mode(rows: Sequence[Any], query: Query) -> Iterator[list[Any]]:
    """Imports have no mode, so they go with each, or else by themselves."""
    for device in matching(((row.kind, row.device) for row in rows), query.device):
        here = [row for row in rows if row.device == device]
        modes = sorted({row.timing for row in here} - {TIMING})
        for mode in [mode for mode in modes if is_wanted(mode, query.timing)] or [TIMING]:
            if group := [row for row in here if row.timing in (mode, TIMING)]:
                yield group


def _nearest_of(rows: Sequence[Any], version: int, shape: Shape) -> int:
    own = [row for row in rows if row.kernel_id == version]
    return int(min(own, key=lambda row: distance(row.shape, shape)).id)


def _observations(connection: sa.Connection, problem: int) -> list[Observation]:
    found = sweeps.of_problem(connection, problem)
    return [Observation(one.config, one.time_ns, cost_s or None) for one, cost_s in found]


def _space_of(shape: Shape, sources: Sequence[Source]) -> Space:
    """An import has no declaration, so its space is what its files hold."""
    values: dict[str, dict[tuple[type, Value], Value]] = {}
    for seen in (seen for source in sources for seen in source.observations):
        for name, value in seen.config.items():
            values.setdefault(name, {})[type(value), value] = value
    return Space(tuple(Parameter(n, tuple(v.values())) for n, v in values.items()), (), dict(shape))


def suggestions(connection: sa.Connection, problem: int) -> list[dict[str, Value]]:
    """Imported winners that have no time, those of the nearest shapes first."""
    own = connection.execute(
        sa.select(kernels.c.name, problems.c.shape).join(kernels).where(problems.c.id == problem)
    ).one()
    rows = connection.execute(
        sa.select(problems.c.shape, answers.c.config)
        .select_from(answers.join(problems).join(kernels))
        .where(kernels.c.name == own.name, kernels.c.entry == "", answers.c.source == "imported")
        .where(answers.c.median_ns.is_(None), answers.c.config.is_not(None))
        .order_by(problems.c.id)
    ).all()
    wanted = folded(own.shape)
    nearest = sorted(rows, key=lambda row: distance(folded(row.shape), wanted))
    return list({canonical(row.config): row.config for row in nearest}.values())[:SUGGESTIONS]


def _alike(connection: sa.Connection, problem: int) -> tuple[int, sa.ColumnElement[bool]]:
    """Its kernel, and the problems that differ from it only in version or toolchain."""
    own = connection.execute(
        sa.select(kernels.c.name, *problems.c["kernel_id", "shape_key", "device", "timing"])
        .join(kernels)
        .where(problems.c.id == problem)
    ).one()
    [kin] = [f.ids for f in families.named(connection, own.name) if own.kernel_id in f.ids]
    same = (problems.c[name] == getattr(own, name) for name in ("shape_key", "device", "timing"))
    return own.kernel_id, sa.and_(problems.c.kernel_id.in_(kin), *same)


def has_lost_a_winner(connection: sa.Connection, problem: int) -> bool:
    """Whether a recheck has ever found a loser for its shape and device."""
    lost = sa.exists().where(_alike(connection, problem)[1], problems.c.stale_through > 0)
    return bool(connection.scalar(sa.select(lost)))


def tuned_winner(connection: sa.Connection, problem: int) -> TunedWinner | None:
    """The winner to recheck: this problem's own, or else the newest for its shape and device."""
    kernel, alike = _alike(connection, problem)
    row = connection.execute(
        sa.select(answers, problems.c.kernel_id)
        .join(problems)
        .where(alike, answers.c.config.is_not(None))
        .order_by(
            answers.c.confirmed.desc(),
            answers.c.set_aside,
            (problems.c.id == problem).desc(),
            (problems.c.kernel_id == kernel).desc(),
            answers.c.given_at.desc(),
        )
        .limit(1)
    ).first()
    if row is None:
        return None
    edited = row.kernel_id != kernel
    if row.baseline:
        return from_data(TunedWinner, row.baseline | ({"edited": True} if edited else {}))
    default = connection.scalar(sa.select(problems.c.default_config).filter_by(id=row.problem_id))
    leaders = {canonical(row.config), canonical(default)}
    timed = [seen.config for seen in _observations(connection, row.problem_id) if seen.time_ns]
    runners_up = [config for config in timed if canonical(config) not in leaders][:RUNNERS_UP]
    return TunedWinner(row.config, row.median_ns, row.speedup, tuple(runners_up), edited)

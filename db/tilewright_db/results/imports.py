"""Lands staged rows in the store, leaving out those that it already has."""

import gc
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from tilewright_core.imported import TIMING, Imported, Origin, Role, Row
from tilewright_core.times import of_repeats
from tilewright_core.trial import Phase, Status
from tilewright_core.values import canonical
from tilewright_db.engine import postgresql
from tilewright_db.engine.database import Database, insert
from tilewright_db.engine.tables import (
    answers,
    kernels,
    measurements,
    now,
    problems,
    replaced_imports,
    retracted,
)
from tilewright_db.engine.turns import Turns
from tilewright_db.results.staging import (
    BYTES_AT_ONCE,
    ROWS_AT_ONCE,
    STORED,
    StagedShape,
    Staging,
    staging,
)

_SHAPES_AT_ONCE = 1000
_COLUMNS = (
    *("problem_id", "config", "status", "median_ns", "message", "build_s", "samples_ns"),
    *("phase", "check_s", "timing_s", "measured_at"),
)


@dataclass
class _Outcome:
    """What one shape's rows, old and new, come to."""

    added: int = 0
    configs: int = 0
    best: tuple[float, str] | None = None
    untimed: tuple[bool, int, str] | None = None
    """The last config given with no time, a winner before a prediction."""
    wrong: set[int] = field(default_factory=set)
    """Hashes of the configs that ever gave a wrong result, which can be no answer."""


def run(database: Database, files: Iterable[Iterable[Row]], replace: bool) -> Imported:
    """Whatever can be refused is refused before the store is touched."""
    with staging() as staged:
        for rows in files:
            staged.add_file(rows)
        staged.seal()
        # Imports take turns, or two of one file would both add it.
        with database.for_loading() as turns:
            landing = _Landing(turns, staged, replace)
            for shapes in staged.shapes(_SHAPES_AT_ONCE):
                landing.copy_stored(shapes)
            staged.check_units()
            turns.begin()
            for number, shapes in enumerate(staged.shapes(_SHAPES_AT_ONCE)):
                if number:
                    turns.offer()
                landing.add(shapes)
                # Statements keep their values in cycles, and Python counts objects, not bytes.
                gc.collect(1)
        known = landing.known + staged.repeated
        return Imported(staged.kernels, landing.rows, known, landing.shapes, landing.removed)


def remove_rows(turns: Turns, table: sa.Table, wanted: Any) -> int:
    """Gives way to other writers as it goes. Returns how many there were."""
    some, removed = sa.select(table.c.id).where(wanted), 0
    if turns.is_shared:
        some = some.limit(ROWS_AT_ONCE)
    delete = sa.delete(table).where(table.c.id.in_(some.correlate(None)))
    while count := turns.connection.execute(delete).rowcount:
        removed += count
        if count == ROWS_AT_ONCE:
            turns.offer()
    return removed


class _Landing:
    """A shape's answer is written after the last of its rows, so it never rests on a part."""

    def __init__(self, turns: Turns, staged: Staging, replace: bool) -> None:
        self._turns, self._connection = turns, turns.connection
        self._staged, self._replace = staged, replace
        self._now = self._connection.scalar(sa.select(now()))
        self._kernels: dict[str, int] = {}
        self._waiting: list[tuple[Any, ...]] = []
        self._read = self._read_bytes = 0
        self.rows = self.known = self.shapes = self.removed = 0

    def copy_stored(self, shapes: Sequence[StagedShape]) -> None:
        """It needs no lock, since only imports and loads write to these problems."""
        found = self._stored_problems(shapes)
        kept = {row.id: shape for shape, row in found.items() if not self._replaces(shape)}
        if kept:
            self._staged.add_stored(self._stored(kept))

    def _replaces(self, shape: int) -> bool:
        return self._replace and self._staged.has_rows(shape)

    def add(self, shapes: Sequence[StagedShape]) -> None:
        ids, old = self._problems(shapes)
        if replaced := [ids[shape] for shape in old if self._replaces(shape)]:
            self._remove(replaced)
        outcomes = {problem: _Outcome() for problem in ids.values()}
        for (shape, config), rows in groupby(self._staged.rows(shapes), itemgetter(0, 1)):
            self._add_config(ids[shape], config, rows, outcomes[ids[shape]])
        self._flush()
        self._answer(outcomes)
        self.shapes += len(shapes)

    def _remove(self, ids: list[int]) -> None:
        """These problems have the timing mode of imports, so nothing in them was measured here."""
        for table in (answers, measurements, retracted):
            going = sa.select(table.c.problem_id, table.c.measured_at).distinct()
            # An import of the same millisecond cannot be told from this one.
            going = going.where(table.c.problem_id.in_(ids), table.c.measured_at != self._now)
            noted = insert(self._connection, replaced_imports)
            noted = noted.from_select(replaced_imports.c.keys(), going)
            self._connection.execute(noted.on_conflict_do_nothing())
        self._connection.execute(sa.delete(answers).where(answers.c.problem_id.in_(ids)))
        for table in (measurements, retracted):
            self.removed += remove_rows(self._turns, table, table.c.problem_id.in_(ids))

    def _kernel(self, origin: Origin) -> int:
        if origin.kernel not in self._kernels:
            named = {"name": origin.kernel, "version": origin.version}
            blank = {"entry": "", "bundle": "", "shape_defaults": {}, "fixed_space": True}
            new = insert(self._connection, kernels).on_conflict_do_nothing()
            self._connection.execute(new, named | blank)
            found = self._connection.execute(sa.select(kernels.c.id).filter_by(**named))
            self._kernels[origin.kernel] = found.scalar_one()
        return self._kernels[origin.kernel]

    def _stored_problems(self, shapes: Sequence[StagedShape]) -> dict[int, Any]:
        """By staged shape."""
        wanted = {
            (o.kernel, o.version, one.key, o.device, o.tool): one.id
            for one in shapes
            for o in [one.origin]
        }
        named = sa.select(kernels.c.id).where(kernels.c.version.in_({key[1] for key in wanted}))
        statement = (
            sa.select(
                *kernels.c["name", "version"], *problems.c["shape_key", "device", "toolchain"]
            )
            .add_columns(problems.c.id, problems.c.details)
            .select_from(problems.join(kernels))
            .where(
                problems.c.kernel_id.in_(self._connection.scalars(named).all()),
                problems.c.shape_key.in_({key[2] for key in wanted}),
                problems.c.timing == TIMING,
            )
        )
        rows = self._connection.execute(statement)
        return {wanted[key]: row for row in rows if (key := tuple(row[:5])) in wanted}

    def _problems(self, shapes: Sequence[StagedShape]) -> tuple[dict[int, int], list[int]]:
        """Each staged shape's problem, and the shapes that had one before."""
        before, new = self._stored_problems(shapes), []
        for one in shapes:
            if (row := before.get(one.id)) is None:
                new.append(
                    {"kernel_id": self._kernel(one.origin), "shape_key": one.key}
                    | {"device": one.origin.device, "toolchain": one.origin.tool}
                    | {"timing": TIMING, "kind": one.origin.kind, "arch": ""}
                    | {"shape": json.loads(one.shape), "details": one.details or None}
                )
            elif (merged := (row.details or {}) | one.details) != (row.details or {}):
                changed = sa.update(problems).filter_by(id=row.id).values(details=merged)
                self._connection.execute(changed)
        if new:
            self._connection.execute(sa.insert(problems), new)
        after = self._stored_problems(shapes) if new else before
        return {shape: row.id for shape, row in after.items()}, list(before)

    def _stored(self, shapes: dict[int, int]) -> Iterator[tuple[int, str, str, float]]:
        m, sqlite = measurements.c, self._connection.dialect.name == "sqlite"
        statement = sa.select(m.problem_id, sa.cast(m.config, sa.Text), m.status, m.median_ns)
        statement = statement.where(m.problem_id.in_(shapes)).execution_options(yield_per=200)
        last = config = ""
        for problem, text, status, time_ns in self._connection.execute(statement):
            if text != last:
                last, config = text, text if sqlite else canonical(json.loads(text))
            yield shapes[problem], config, status, time_ns or 0.0

    def _add_config(
        self, problem: int, config: str, rows: Iterable[Any], outcome: _Outcome
    ) -> None:
        """Equal rows are counted, not merged: a config may well have taken the same time twice."""
        stored: dict[tuple[str, float], int] = {}
        times, timed, wrong, offered = [], False, False, outcome.untimed
        for _, _, role, status, time_ns, message, build_s, samples, place in rows:
            if self._read >= ROWS_AT_ONCE or self._read_bytes >= BYTES_AT_ONCE:
                self._flush()
                self._turns.offer()
            self._read += 1
            self._read_bytes += len(config) + len(message) + len(samples)
            if role in (Role.WINNER, Role.PREDICTED):
                offer = role == Role.WINNER, place, config
                offered = max(offered or offer, offer)
                self.known += 1  # Unless it turns out to change the answer.
                continue
            if role == STORED:
                stored[status, time_ns] = stored.get((status, time_ns), 0) + 1
            elif stored and stored.get((status, time_ns)):
                stored[status, time_ns] -= 1
                self.known += 1
                continue
            else:
                self._waiting.append(
                    (problem, config, status, time_ns or None, message, build_s, samples)
                )
                outcome.added += 1
            timed = True
            if status == Status.OK:
                times.append(time_ns)
            elif status == Status.WRONG_RESULT:
                wrong = True
        outcome.configs += timed
        if wrong:
            outcome.wrong.add(hash(config))
        else:
            outcome.untimed = offered
        if typical_ns := of_repeats(times, wrong):
            result = typical_ns, config
            outcome.best = min(outcome.best or result, result)

    def _flush(self) -> None:
        """Past SQLAlchemy, whose handling of each value would take most of the time."""
        rest = (Phase.IMPORTED.value, 0.0, 0.0, self._now)
        rows = [row + rest for row in self._waiting]
        self.rows, self._waiting = self.rows + len(rows), []
        self._read = self._read_bytes = 0
        if rows and self._connection.dialect.name == "postgresql":
            rows = [(row[0], postgresql.exact(row[1]), *row[2:]) for row in rows]
            postgresql.copy(self._connection, measurements, rows, _COLUMNS)
        elif rows:
            names, marks = ", ".join(_COLUMNS), ", ".join("?" * len(_COLUMNS))
            self._connection.exec_driver_sql(
                f"INSERT INTO measurements ({names}) VALUES ({marks})", rows
            )

    def _answer(self, outcomes: dict[int, _Outcome]) -> None:
        standing = sa.select(*answers.c["problem_id", "config", "source", "median_ns", "trials"])
        rows = self._connection.execute(standing.where(answers.c.problem_id.in_(outcomes)))
        before, changed = {row.problem_id: row for row in rows}, []
        for problem, outcome in outcomes.items():
            old, source = before.get(problem), "imported"
            if old and outcome.wrong and hash(canonical(old.config)) in outcome.wrong:
                old = None
            time_ns, config = outcome.best or (None, "null")
            if outcome.untimed and not outcome.best:
                is_winner, _, config = outcome.untimed
                source = "imported" if is_winner else "predicted"
                same = old and (canonical(old.config), old.source) == (config, source)
                if same or (old and old.config and old.source == "imported" and not is_winner):
                    continue
                self.rows, self.known = self.rows + 1, self.known - 1
            elif not outcome.configs:
                continue  # Only details, such as a space: there is nothing to answer with.
            elif old and old.config and not outcome.best:
                continue
            elif (
                old
                and not outcome.added
                and (old.median_ns, old.trials) == (time_ns, outcome.configs)
            ):
                continue  # They differ where an import was cut short between its rows and this.
            changed.append(
                {"problem_id": problem, "config": json.loads(config), "source": source}
                | {"median_ns": time_ns, "trials": outcome.configs}
                | {"is_default": False, "confirmed": False}
                | {"measured_at": self._now, "given_at": self._now}
            )
        if changed:
            new = insert(self._connection, answers)
            columns = {name: new.excluded[name] for name in changed[0]}
            upsert = new.on_conflict_do_update(index_elements=["problem_id"], set_=columns)
            self._connection.execute(upsert, changed)

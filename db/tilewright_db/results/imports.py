"""Lands staged rows in the store, leaving out those that it already has."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from tilewright_core.imported import TIMING, Imported, Origin, Role
from tilewright_core.times import of_repeats
from tilewright_core.trial import Phase, Status
from tilewright_core.values import canonical, digest
from tilewright_db.engine import postgresql
from tilewright_db.engine.database import insert
from tilewright_db.engine.tables import answers, kernels, measurements, now, problems
from tilewright_db.results.staging import STORED, StagedShape, Staging

_SHAPES_AT_ONCE = 1000
_ROWS_AT_ONCE = 10_000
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
    wrong: set[str] = field(default_factory=set)
    """The configs that ever gave a wrong result, which can be no answer."""


def land(connection: sa.Connection, staged: Staging, replace: bool = False) -> Imported:
    if connection.dialect.name == "postgresql":
        postgresql.lock_for_loading(connection)  # Or two imports of one file would both add it.
    landing = _Landing(connection, staged)
    for shapes in staged.shapes(_SHAPES_AT_ONCE):
        landing.add(shapes, replace)
    known = landing.known + staged.repeated
    return Imported(staged.kernels, landing.rows, known, landing.shapes, landing.removed)


class _Landing:
    def __init__(self, connection: sa.Connection, staged: Staging) -> None:
        self._connection, self._staged = connection, staged
        self._now = connection.scalar(sa.select(now()))
        self._kernels: dict[str, int] = {}
        self._waiting: list[tuple[Any, ...]] = []
        self.rows = self.known = self.shapes = self.removed = 0

    def add(self, shapes: Sequence[StagedShape], replace: bool) -> None:
        ids, old = self._problems(shapes)
        if replace:
            self._remove([ids[shape] for shape in old if self._staged.has_rows(shape)])
        self._staged.add_stored(self._stored({ids[shape]: shape for shape in old}))
        outcomes = {problem: _Outcome() for problem in ids.values()}
        for (shape, config), rows in groupby(self._staged.rows(shapes), itemgetter(0, 1)):
            self._add_config(ids[shape], config, list(rows), outcomes[ids[shape]])
        self._flush()
        self._answer(outcomes)
        self.shapes += len(shapes)

    def _remove(self, ids: list[int]) -> None:
        """These problems have the timing mode of imports, so nothing in them was measured here."""
        rows = sa.delete(measurements).where(measurements.c.problem_id.in_(ids))
        self.removed += self._connection.execute(rows).rowcount
        self._connection.execute(sa.delete(answers).where(answers.c.problem_id.in_(ids)))

    def _kernel(self, origin: Origin) -> int:
        if origin.kernel not in self._kernels:
            named = {"name": origin.kernel, "version": origin.version}
            blank = {"entry": "", "bundle": "", "shape_defaults": {}, "fixed_space": True}
            new = insert(self._connection, kernels).on_conflict_do_nothing()
            self._connection.execute(new, named | blank)
            found = self._connection.execute(sa.select(kernels.c.id).filter_by(**named))
            self._kernels[origin.kernel] = found.scalar_one()
        return self._kernels[origin.kernel]

    def _problems(self, shapes: Sequence[StagedShape]) -> tuple[dict[int, int], list[int]]:
        """Each staged shape's problem, and the shapes that had one before."""
        wanted = {}
        for one in shapes:
            shape, origin = json.loads(one.shape), one.origin
            wanted[self._kernel(origin), digest(shape), origin.device, origin.tool] = one, shape
        identity = problems.c["kernel_id", "shape_key", "device", "toolchain"]
        statement = sa.select(problems.c.id, problems.c.details, *identity).where(
            problems.c.kernel_id.in_({key[0] for key in wanted}),
            problems.c.shape_key.in_({key[1] for key in wanted}),
            problems.c.timing == TIMING,
        )

        def stored() -> dict[Any, Any]:
            rows = self._connection.execute(statement)
            return {key: row for row in rows if (key := tuple(row[2:])) in wanted}

        before, new = stored(), []
        for key, (one, shape) in wanted.items():
            if (row := before.get(key)) is None:
                named = dict(zip(identity.keys(), key, strict=True))
                rest = {"timing": TIMING, "kind": one.origin.kind, "arch": ""}
                new.append(named | rest | {"shape": shape, "details": one.details or None})
            elif (merged := (row.details or {}) | one.details) != (row.details or {}):
                changed = sa.update(problems).filter_by(id=row.id).values(details=merged)
                self._connection.execute(changed)
        if new:
            self._connection.execute(sa.insert(problems), new)
        ids = {wanted[key][0].id: row.id for key, row in (stored() if new else before).items()}
        return ids, [wanted[key][0].id for key in before]

    def _stored(self, shapes: dict[int, int]) -> Iterator[tuple[int, str, str, float]]:
        m, sqlite = measurements.c, self._connection.dialect.name == "sqlite"
        statement = sa.select(m.problem_id, sa.cast(m.config, sa.Text), m.status, m.median_ns)
        statement = statement.where(m.problem_id.in_(shapes)).execution_options(yield_per=10_000)
        last = config = ""
        for problem, text, status, time_ns in self._connection.execute(statement) if shapes else ():
            if text != last:
                last, config = text, text if sqlite else canonical(json.loads(text))
            yield shapes[problem], config, status, time_ns or 0.0

    def _add_config(self, problem: int, config: str, rows: list[Any], outcome: _Outcome) -> None:
        """Equal rows are counted, not merged: a config may well have taken the same time twice."""
        stored = (
            Counter(row[3:5] for row in rows if row[2] == STORED) if rows[-1][2] == STORED else None
        )
        times, timed, wrong, offered = [], False, False, outcome.untimed
        for _, _, role, status, time_ns, message, build_s, samples, place in rows:
            if role in (Role.WINNER, Role.PREDICTED):
                offer = role == Role.WINNER, place, config
                offered = max(offered or offer, offer)
                self.known += 1  # Unless it turns out to change the answer.
                continue
            if role != STORED:
                if stored and stored[status, time_ns] > 0:
                    stored[status, time_ns] -= 1
                    self.known += 1
                    continue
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
            outcome.wrong.add(config)
        else:
            outcome.untimed = offered
        if typical_ns := of_repeats(times, wrong):
            result = typical_ns, config
            outcome.best = min(outcome.best or result, result)
        if len(self._waiting) >= _ROWS_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        """Past SQLAlchemy, whose handling of each value would take most of the time."""
        rest = (Phase.IMPORTED.value, 0.0, 0.0, self._now)
        rows = [row + rest for row in self._waiting]
        self.rows, self._waiting = self.rows + len(rows), []
        if rows and self._connection.dialect.name == "postgresql":
            rows = [(row[0], postgresql.exact(row[1]), *row[2:]) for row in rows]
            postgresql.copy(self._connection, measurements, rows, _COLUMNS)
        elif rows:
            names, marks = ", ".join(_COLUMNS), ", ".join("?" * len(_COLUMNS))
            self._connection.exec_driver_sql(
                f"INSERT INTO measurements ({names}) VALUES ({marks})", rows
            )

    def _answer(self, outcomes: dict[int, _Outcome]) -> None:
        standing = sa.select(*answers.c["problem_id", "config", "source"])
        rows = self._connection.execute(standing.where(answers.c.problem_id.in_(outcomes)))
        before, changed = {row.problem_id: row for row in rows}, []
        for problem, outcome in outcomes.items():
            old, source = before.get(problem), "imported"
            if old and outcome.wrong and canonical(old.config) in outcome.wrong:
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
            elif old and (not outcome.added or (old.config and not outcome.best)):
                continue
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

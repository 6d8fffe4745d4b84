"""Reads all that a problem has ever had, retracted or not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from tilewright_core.trial import Phase
from tilewright_core.values import digest
from tilewright_db.engine.tables import (
    answers,
    earlier_answers,
    measurements,
    problems,
    retracted,
    tasks,
    trials,
)
from tilewright_db.retracting.selection import Rule

_AT_ONCE = 100

AnswerRow = dict[str, Any]
"""A row of `answers`, without its problem."""


@dataclass(slots=True)
class Posting:
    """A measurement, and what its trial says of it."""

    id: int
    job: int | None
    trial: int | None
    config: str
    phase: str
    status: str
    median_ns: float | None
    paired_ns: float | None
    first_paired_ns: float | None
    twin_of: int | None
    measured_at: float
    task: int | None
    lane: str | None
    reference_ns: float | None
    was_out: bool
    is_out: bool = False
    """Whether it is retracted, before and after the change."""


@dataclass
class Ledger:
    problem: Any
    rules: Sequence[Rule]
    """Those in force after the change."""
    entries: list[Posting] = field(default_factory=list)
    """Oldest first."""
    answer: AnswerRow | None = None
    earlier: list[Any] = field(default_factory=list)
    """Rows of `earlier_answers`, oldest first."""
    tasks: dict[int, Any] = field(default_factory=dict)

    @property
    def live(self) -> list[Posting]:
        return [one for one in self.entries if not one.is_out]

    @property
    def moving(self) -> list[Posting]:
        return [one for one in self.entries if one.is_out != one.was_out]

    def is_emptied_by(self, rule: Rule) -> bool:
        """A shape with an empty space has an answer but no results, so that goes with any job."""
        return not self.entries and any(t.job_id == rule.job_id for t in self.tasks.values())

    def basis(self, entries: Sequence[Posting], rules: Sequence[Rule]) -> str:
        """Stands for a set of results, in any store. An imported answer may have no rows at all."""
        kernel = self.problem.kernel_id
        whole = sorted(
            one.key for one in rules if one.kernel_id == kernel or self.is_emptied_by(one)
        )
        return digest([sorted(one.measured_at for one in entries), whole])


def answer_row(row: Any) -> AnswerRow:
    return {name: row._mapping[name] for name in answers.c.keys()[1:]}


def read(connection: sa.Connection, ids: Sequence[int], rules: Sequence[Rule]) -> Iterator[Ledger]:
    for start in range(0, len(ids), _AT_ONCE):
        some = ids[start : start + _AT_ONCE]
        about = problems.c["id", "kernel_id", "timing", "default_config", "stale_through", "rivals"]
        rows = connection.execute(sa.select(*about).where(problems.c.id.in_(some)).order_by("id"))
        found = {row.id: Ledger(row, rules) for row in rows}
        for table in (measurements, retracted):
            for problem, *values in connection.execute(_entries(table, some)):
                found[problem].entries.append(Posting(*values, table is retracted))  # type: ignore[call-arg]
        for row in connection.execute(sa.select(answers).where(answers.c.problem_id.in_(some))):
            found[row.problem_id].answer = answer_row(row)
        earlier = sa.select(earlier_answers).where(earlier_answers.c.problem_id.in_(some))
        for row in connection.execute(earlier.order_by("kept_at", "id")):
            found[row.problem_id].earlier.append(row)
        for row in connection.execute(sa.select(tasks).where(tasks.c.problem_id.in_(some))):
            found[row.problem_id].tasks[row.id] = row
        for ledger in found.values():
            ledger.entries.sort(key=lambda one: one.id)
            _mark(ledger)
            yield ledger


def _entries(table: sa.Table, ids: Sequence[int]) -> Any:
    return (
        sa.select(
            *table.c["problem_id", "id", "job_id", "trial_id"],
            sa.cast(table.c.config, sa.Text),
            *table.c["phase", "status", "median_ns", "paired_ns", "first_paired_ns", "twin_of"],
            table.c.measured_at,
            *trials.c["task_id", "worker", "reference_ns"],
        )
        .select_from(table.outerjoin(trials, trials.c.id == table.c.trial_id))
        .where(table.c.problem_id.in_(ids))
    )


def _mark(ledger: Ledger) -> None:
    kernel, entries = ledger.problem.kernel_id, ledger.entries
    covered = {
        one.id
        for one in entries
        if any(rule.covers(kernel, one.job, one.lane, one.measured_at) for rule in ledger.rules)
    }
    # A trial goes whole, and an identical build with the measurement whose time it shares.
    whole = {one.trial for one in entries if one.id in covered} - {None}
    covered |= {one.id for one in entries if one.trial in whole}
    imported: dict[bool, list[Posting]] = defaultdict(list)
    for one in entries:
        one.is_out = one.id in covered or one.twin_of in covered
        if one.phase == Phase.IMPORTED and not one.is_out:
            imported[one.was_out].append(one)
    # What has been imported again meanwhile must not come back as well.
    again = Counter((one.config, one.status, one.median_ns) for one in imported[False])
    for one in imported[True]:
        one.is_out = again[key := (one.config, one.status, one.median_ns)] > 0
        again[key] -= 1

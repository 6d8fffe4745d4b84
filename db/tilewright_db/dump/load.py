"""Merges a dump into a store, once all of it has been checked.

That is one transaction, unless another writer waits for a SQLite file. The load then commits
between two pieces. Parents come before their rows and answers last, so the store is sound at each
of those places, and the same load goes on from any of them.

Where both sides timed a config, both rows stay. Of two answers, measured beats imported, and
confirmed beats unconfirmed. Of two winners, the one that was timed beside the other stands, and
failing that the store's own. An empty store keeps the dump's job and measurement ids.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tilewright_core.incumbent import displaces
from tilewright_core.job import JobState
from tilewright_db.dump import freshness, identity, ids, merge_imports, merge_winners, pieces
from tilewright_db.dump.dump import Progress
from tilewright_db.dump.ids import IDS
from tilewright_db.dump.lines import DumpReader
from tilewright_db.dump.pieces import Piece, within
from tilewright_db.dump.staging import STAGED, siblings, stage
from tilewright_db.engine.database import Database, insert
from tilewright_db.engine.tables import (
    answers,
    jobs,
    measurements,
    problems,
    replaced_imports,
    tasks,
    trials,
)
from tilewright_db.engine.turns import Turns
from tilewright_db.queue.trials import DROPPED, LEASED, QUEUED
from tilewright_db.results import families
from tilewright_db.results.winners import as_winner
from tilewright_db.retracting.enforcing import Enforcer

_PAGE = 500


@dataclass(frozen=True)
class Loaded:
    rows: dict[str, int]
    """By table, how many the dump holds."""
    added: dict[str, int]
    answers_replaced: int
    jobs_updated: int
    """Those that an earlier dump caught under way, and that have gone further since."""
    removed: int
    """The store's imported rows that the dump has replaced."""
    left_out: int
    """The dump's that the store has replaced."""


def load(database: Database, reader: DumpReader, progress: Progress | None = None) -> Loaded:
    with database.for_loading() as turns:
        connection = turns.connection
        rows = stage(connection, reader, progress)
        _end_open_jobs(connection)
        ids.match_all(connection)
        left_out = merge_imports.leave_out_replaced(connection)
        merge_imports.check_units(connection)
        merge = _Merge(turns)
        turns.begin()
        added = {table.name: merge.add(table) for table in STAGED if table is not answers}
        removed = sum(
            merge_imports.remove_replaced(turns, piece) for piece in merge.pieces(replaced_imports)
        )
        # Rows that a live coordinator may want come last, so that they are locked only briefly.
        updated = merge.update_jobs()
        for piece in merge.pieces(problems):
            _complete_problems(connection, piece)
        families.record(connection)
        added[answers.name] = replaced = 0
        for shapes in merge.pieces(answers):
            new, changed = _merge_answers(turns, shapes, merge.enforcer)
            added[answers.name], replaced = added[answers.name] + new, replaced + changed
        merge.enforcer.mend(turns.offer)
        return Loaded(rows, added, replaced, updated, removed, left_out)


class _Merge:
    def __init__(self, turns: Turns) -> None:
        """Does the slow steps that need no lock."""
        self._turns, self._connection = turns, turns.connection
        self.enforcer = Enforcer(turns.connection)
        self._pieces = {table: self._cut(table) for table in STAGED}
        self._seen: int | None = None
        """The last stored measurement that the dump's have been held against."""
        self._has_looked = False
        if turns.is_shared and not ids.may_keep(self._connection, measurements):
            self._look_for_overtaken()

    def _cut(self, table: sa.Table) -> list[Piece]:
        """Answers go by their shape's key, since a shape's winners are weighed together."""
        if table is answers:
            return pieces.cut(self._connection, STAGED[problems].c.shape_key)
        if table is jobs or not self._turns.is_shared:  # A job may name later ones as siblings.
            return [None]
        return pieces.cut(self._connection, _first_key(table))

    def pieces(self, table: sa.Table) -> Iterator[Piece]:
        """The store may be given up before each."""
        for piece in self._pieces[table]:
            if len(self._pieces[table]) > 1:
                self._turns.offer()
            yield piece

    def add(self, table: sa.Table) -> int:
        connection, added = self._connection, 0
        keep = table in IDS and ids.may_keep(connection, table)
        if table is measurements and keep and self._seen is None:
            self._seen = 0
        for piece in self.pieces(table):
            if table is measurements and (self._turns.is_shared or not keep):
                self._look_for_overtaken()
            if table in IDS:
                ids.assign(connection, table, piece, keep)
            added += _insert(connection, table, within(_first_key(table), piece))
            if table in IDS and identity.is_unique(table):
                ids.match_again(connection, table, piece)
            if table is jobs:
                _renumber_siblings(connection)
            if table is measurements:
                freshness.carry_staleness(connection, piece)
                rows = ids.translated(table, within(_first_key(table), piece)).subquery().c
                self.enforcer.hide(sa.select(rows.problem_id).where(rows.is_new).distinct())
                self._seen = ids.last(connection, table)
        return added

    def _look_for_overtaken(self) -> None:
        if (last := ids.last(self._connection, measurements)) != self._seen:
            # The first look is at every problem, for the sake of the dump's own negative ids.
            since = self._seen if self._has_looked else None
            ids.put_behind(self._connection, measurements, freshness.overtaken(since))
            self._seen, self._has_looked = last, True

    def update_jobs(self) -> int:
        job = ids.translated(jobs).subquery().c
        further = sa.select(jobs.c.id).where(
            jobs.c.id == job.id,
            ~job.is_new,
            jobs.c.state == JobState.INTERRUPTED,
            sa.or_(job.state != JobState.INTERRUPTED, job.finished_at > jobs.c.finished_at),
        )
        counted = sa.select(sa.func.count()).select_from(further.subquery())
        count = self._connection.scalar(counted) or 0
        for table in (trials, tasks, jobs) if count else ():
            for piece in self.pieces(table):
                theirs = ids.translated(table, within(STAGED[table].c.id, piece)).subquery().c
                its_job = theirs.id if table is jobs else theirs.job_id
                wanted = its_job.in_(further.correlate(None))
                _overwrite(self._connection, table, theirs, ~theirs.is_new, wanted)
        return count


def _first_key(table: sa.Table) -> sa.Column[Any]:
    return STAGED[table].c[table.primary_key.columns[0].name]


def _end_open_jobs(connection: sa.Connection) -> None:
    """As if their coordinator had died when it was last heard from."""
    job, trial = STAGED[jobs], STAGED[trials]
    connection.execute(
        sa.update(job)
        .where(job.c.state.in_([state for state in JobState if state.is_open]))
        .values(state=JobState.INTERRUPTED, message="", finished_at=job.c.owner_seen_at)
    )
    waiting = sa.update(trial).where(trial.c.state.in_([QUEUED, LEASED]))
    connection.execute(waiting.values(state=DROPPED))


def _insert(connection: sa.Connection, table: sa.Table, wanted: Any) -> int:
    rows = ids.translated(table, wanted).subquery().c
    values = {column.name: rows[column.name] for column in table.c}
    if table is problems:
        values["stale_through"] = sa.literal(0)  # Set once the measurements have their ids.
    new = sa.select(*values.values()).where(rows.is_new if table in IDS else sa.true())
    statement = insert(connection, table).from_select(list(values), new)
    if identity.is_unique(table):
        statement = statement.on_conflict_do_nothing()
    added: int = connection.execute(statement.execution_options(preserve_rowcount=True)).rowcount
    return added


def _renumber_siblings(connection: sa.Connection) -> None:
    """They are ids in a JSON list, out of reach of a join that both databases would run."""
    job, known = STAGED[jobs], sa.select(IDS[jobs].c.stored)
    for number, _, listed in siblings(connection):
        stored = [connection.scalar(known.filter_by(dumped=sibling)) for sibling in listed]
        if stored != listed:
            connection.execute(sa.update(job).filter_by(id=number).values(siblings=stored))
            new = known.filter_by(dumped=number, is_new=True).scalar_subquery()
            connection.execute(sa.update(jobs).where(jobs.c.id == new).values(siblings=stored))


def _complete_problems(connection: sa.Connection, piece: Piece) -> None:
    """A problem that was only imported here takes its space from the side that tuned it."""
    theirs = ids.translated(problems, within(STAGED[problems].c.id, piece)).subquery().c
    optional = [column for column in problems.c if column.nullable]
    lacking = [sa.and_(column.is_(None), theirs[column.name].is_not(None)) for column in optional]
    connection.execute(
        sa.update(problems)
        .where(problems.c.id == theirs.id, sa.or_(*lacking))
        .values({column: sa.func.coalesce(column, theirs[column.name]) for column in optional})
    )


def _merge_answers(turns: Turns, shapes: Piece, enforcer: Enforcer) -> tuple[int, int]:
    """Returns how many were added, and how many replaced."""
    connection, problem = turns.connection, STAGED[problems].c
    listed = sa.select(problem.id).where(within(problem.shape_key, shapes))
    wanted = STAGED[answers].c.problem_id.in_(listed)
    withdrawn = enforcer.withdrawn(ids.translated(answers, wanted).subquery())
    for start in range(0, len(withdrawn), _PAGE):
        page = IDS[problems].c.stored.in_(withdrawn[start : start + _PAGE])
        dumped = sa.select(IDS[problems].c.dumped).where(page)
        connection.execute(
            sa.delete(STAGED[answers]).where(STAGED[answers].c.problem_id.in_(dumped))
        )
    added, replaced = merge_imports.settle(turns, shapes)
    winners = merge_winners.confirmed(connection, shapes)
    added += _insert(connection, answers, wanted)
    replaced += _replace_answers(connection, wanted)
    merge_winners.settle(connection, shapes, winners)
    return added, replaced


def _replace_answers(connection: sa.Connection, wanted: Any) -> int:
    theirs = ids.translated(answers, wanted).subquery().c

    def standing(answer: Any) -> Any:
        flags = (answer.source == "measured", answer.confirmed, answer.config.is_not(None))
        ranks = (sa.case((flag, 1), else_=0) for flag in flags)
        return sa.tuple_(*ranks, answer.measured_at, answer.given_at)

    differ = sa.cast(theirs.config, sa.Text) != sa.cast(answers.c.config, sa.Text)
    contested = sa.and_(theirs.confirmed, answers.c.confirmed, differ)
    same = theirs.problem_id == answers.c.problem_id
    ours, others = (
        connection.execute(sa.select(*side).where(same, contested).order_by(side.problem_id)).all()
        for side in (answers.c, theirs)
    )
    pairs = zip(map(as_winner, others), map(as_winner, ours), strict=True)
    won = [own.problem_id for other, own in pairs if displaces(other, own)]
    count = _overwrite(
        connection, answers, theirs, standing(theirs) > standing(answers.c), contested.is_not(True)
    )
    for start in range(0, len(won), _PAGE):
        count += _overwrite(
            connection, answers, theirs, answers.c.problem_id.in_(won[start : start + _PAGE])
        )
    return count


def _overwrite(connection: sa.Connection, table: sa.Table, theirs: Any, *conditions: Any) -> int:
    same = [column == theirs[column.name] for column in table.primary_key]
    values = {column: theirs[column.name] for column in table.c if not column.primary_key}
    return connection.execute(sa.update(table).where(*same, *conditions).values(values)).rowcount

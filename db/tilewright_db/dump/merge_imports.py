"""Merges imported results so that they come to what importing both sides' files would have."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from tilewright_core.imported import TIMING
from tilewright_core.sized import batches
from tilewright_core.times import of_repeats
from tilewright_core.trial import Phase, Status
from tilewright_core.values import canonical
from tilewright_db.dump import ids
from tilewright_db.dump.pieces import Piece, within
from tilewright_db.dump.staging import STAGED
from tilewright_db.engine.tables import answers, measurements, problems, replaced_imports, retracted
from tilewright_db.engine.turns import Turns
from tilewright_db.results import units
from tilewright_db.results.imports import remove_rows
from tilewright_db.retracting.ledger import AnswerRow, answer_row
from tilewright_db.retracting.standing import BLANK

_PROBLEMS_AT_ONCE, _ROWS_AT_ONCE = 500, 50_000
_GIST = itemgetter("config", "source", "median_ns", "trials")


def leave_out_replaced(connection: sa.Connection) -> int:
    """Takes out of the dump what the store has replaced. Returns how many measurements went."""
    known, gone, counts = ids.IDS[problems].c, replaced_imports.c, []
    listed = sa.select(known.dumped, gone.measured_at).where(known.stored == gone.problem_id)
    for staged in (STAGED[measurements], STAGED[answers]):
        wanted = sa.tuple_(staged.c.problem_id, staged.c.measured_at).in_(listed)
        counts.append(connection.execute(sa.delete(staged).where(wanted)).rowcount)
    return counts[0]


def check_units(connection: sa.Connection) -> None:
    """Of the rows that will stay, in the imported problems to which the dump adds some."""
    staged, known = STAGED[measurements].c, ids.IDS[problems].c
    is_new = ~sa.exists().where(ids.IDS[measurements].c.dumped == staged.id)
    adding = sa.select(staged.problem_id).where(staged.phase == Phase.IMPORTED, is_new)
    shared = sa.select(known.stored).where(known.dumped.in_(adding.correlate(None))).correlate(None)
    sides = []
    for number, side in enumerate((sa.select(measurements), ids.translated(measurements))):
        row = side.subquery().c
        stays = ids.as_compared(row)["measured_at"].is_(None)
        sides.append(
            sa.select(row.problem_id, sa.cast(row.config, sa.Text).label("text"))
            .add_columns(sa.literal(number), row.median_ns)
            .where(row.problem_id.in_(shared), row.status == Status.OK, stays)
        )
    both = sa.union_all(*sides).order_by("problem_id", "text")
    with connection.execute(both.execution_options(yield_per=1000)) as rows:
        units.check(
            rows,
            "Nothing was loaded. In the store that is wrong, import the file again with --replace.",
        )


def remove_replaced(turns: Turns, piece: Piece) -> int:
    """Takes out of the store what the dump has replaced. Returns how many measurements went."""
    listed = ids.translated(replaced_imports, within(STAGED[replaced_imports].c.problem_id, piece))

    def among(table: sa.Table) -> Any:
        return sa.tuple_(table.c.problem_id, table.c.measured_at).in_(listed)

    turns.connection.execute(sa.delete(answers).where(among(answers)))
    return sum(remove_rows(turns, table, among(table)) for table in (measurements, retracted))


def settle(turns: Turns, shapes: Piece) -> tuple[int, int]:
    """Answers anew wherever the store had imports of its own, and drops the dump's answers there.

    Returns how many answers were added, and how many replaced.
    """
    connection, added, replaced = turns.connection, 0, 0
    shared = connection.execute(_shared(shapes)).all()
    for page in batches(shared, lambda row: row.rows, _PROBLEMS_AT_ONCE, _ROWS_AT_ONCE):
        turns.offer()
        stored = [row.stored for row in page]
        dumped = STAGED[answers].c.problem_id.in_([row.dumped for row in page])
        ours, theirs = (
            {row.problem_id: answer_row(row) for row in connection.execute(side)}
            for side in (
                sa.select(answers).where(answers.c.problem_id.in_(stored)),
                ids.translated(answers, dumped),
            )
        )
        connection.execute(sa.delete(STAGED[answers]).where(dumped))
        results, changed = dict(_results(connection, stored)), {}
        for problem in stored:
            offered = [side[problem] for side in (ours, theirs) if problem in side]
            answer = _answer(results.get(problem, []), offered)
            if answer and not (problem in ours and _GIST(ours[problem]) == _GIST(answer)):
                changed[problem] = answer | {"problem_id": problem}
        if changed:
            old = sa.delete(answers).where(answers.c.problem_id.in_(changed))
            count = connection.execute(old).rowcount
            connection.execute(sa.insert(answers), list(changed.values()))
            added, replaced = added + len(changed) - count, replaced + count
    return added, replaced


def _shared(shapes: Piece) -> Any:
    """The dump's imported problems for which the store has an answer, or other rows."""
    problem, known = STAGED[problems].c, ids.IDS[problems].c
    ours, theirs = (
        sa.select(sa.func.count()).where(table.c.problem_id == number).scalar_subquery()
        for table, number in ((measurements, known.stored), (STAGED[measurements], known.dumped))
    )
    return (
        sa.select(known.dumped, known.stored, ours.label("rows"))
        .where(known.dumped == problem.id, problem.timing == TIMING)
        .where(within(problem.shape_key, shapes))
        .where(sa.or_(sa.exists().where(answers.c.problem_id == known.stored), ours != theirs))
    )


_Result = tuple[str, float | None, bool, float]
"""A config, its time, whether it was ever wrong, and when it was last imported."""


def _results(connection: sa.Connection, some: Sequence[int]) -> Iterator[tuple[int, list[_Result]]]:
    m = measurements.c
    key = m.problem_id, sa.cast(m.config, sa.Text).label("text")
    rows = sa.select(*key, m.status, m.median_ns, m.measured_at).where(m.problem_id.in_(some))
    for problem, own in groupby(connection.execute(rows.order_by(*key)), itemgetter(0)):
        found: list[_Result] = []
        for text, repeats in groupby(own, itemgetter(1)):
            _, _, statuses, times, moments = zip(*repeats, strict=True)
            wrong = Status.WRONG_RESULT in statuses
            time_ns = of_repeats(list(filter(None, times)), wrong)
            found.append((canonical(json.loads(text)), time_ns, wrong, max(moments)))
        yield problem, found


def _answer(results: Sequence[_Result], offered: Sequence[AnswerRow]) -> AnswerRow | None:
    """The fastest config; else the later winner that came with no time; else a prediction."""
    best = min(((time_ns, config) for config, time_ns, *_ in results if time_ns), default=None)
    wrong = {config for config, _, is_wrong, _ in results if is_wrong}
    untimed = [
        one
        for one in offered
        if one["config"] and not one["median_ns"] and canonical(one["config"]) not in wrong
    ]
    if untimed and not best:
        return max(untimed, key=lambda one: (one["source"] == "imported", one["measured_at"]))
    if not results:
        return None
    (time_ns, config), at = best or (None, "null"), max(result[3] for result in results)
    return BLANK | {
        "config": json.loads(config),
        "is_default": False,
        "confirmed": False,
        "median_ns": time_ns,
        "trials": len(results),
        "source": "imported",
        "measured_at": at,
        "given_at": at,
    }

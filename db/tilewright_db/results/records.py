"""Reads measurements row by row, a page at a time."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from tilewright_core.codec import from_data
from tilewright_core.conditions import Condition
from tilewright_core.errors import InputError
from tilewright_core.record import Record, RecordQuery, Records, Result
from tilewright_db.engine.tables import jobs, measurements, problems, tasks, trials
from tilewright_db.queue.jobs import no_such_job
from tilewright_db.results import answers

PAGE_ROWS = 20_000
# A failure's message may be a compiler's whole output, so rows alone do not bound a page.
_PAGE_CHARACTERS = 8 * 2**20
_PAGE_RECORDS = 500
_m = measurements.c


def find(connection: sa.Connection, asked: RecordQuery) -> Records:
    """Pages are cut by ids, so rows that arrive meanwhile are neither repeated nor in the way."""
    last_job = _last_job(connection, asked.query.job)
    found, notes = answers.every(connection, asked.query)
    first, after = _place(asked.page)
    left = [row for row in found if row.problem_id >= first]
    part = {row.problem_id: row for row in left[:_PAGE_RECORDS]}
    following = f"{left[_PAGE_RECORDS].problem_id}" if left[_PAGE_RECORDS:] else ""

    statement = _results(list(part), asked.samples).limit(PAGE_ROWS + 1)
    if after is not None:
        statement = statement.where((_m.problem_id > first) | (_m.id > after))
    if last_job is not None:
        statement = statement.where(_m.job_id <= last_job)
    rows = connection.execute(statement).all()
    if (count := _fitting(rows)) < len(rows):
        rows = rows[:count]
        following = f"{rows[-1].problem_id}:{rows[-1].id}"
        part = {number: row for number, row in part.items() if number <= rows[-1].problem_id}
    results = {
        number: tuple(map(_result, group)) for number, group in groupby(rows, lambda row: row[0])
    }
    records = _described(connection, part, last_job)
    filled = (replace(record, results=results.get(record.number, ())) for record in records)
    return Records(tuple(filled), notes, following)


def _last_job(connection: sa.Connection, job: int | None) -> int | None:
    """A job builds on what earlier ones measured, so only later jobs' rows are left out."""
    if job is None:
        return None
    row = connection.execute(sa.select(jobs.c.siblings).filter_by(id=job)).first()
    if row is None:
        raise no_such_job(job)
    return max([job, *(row.siblings or ())])


def _place(page: str) -> tuple[int, int | None]:
    """The record that a page begins in, and the last of its rows that has been sent."""
    number, _, after = page.partition(":")
    try:
        place = int(number or -(2**63)), int(after) if after else None
    except ValueError:
        place = 2**63, None
    if not all(-(2**63) <= (value or 0) < 2**63 for value in place):
        raise InputError(f"{page!r:.60} is not a page that this store gave.")
    return place


def _results(numbers: list[int], samples: bool) -> sa.Select[Any]:
    return (
        sa.select(
            *_m["problem_id", "id", "job_id"],
            sa.cast(_m.config, sa.Text).label("config"),
            *_m["phase", "status", "message", "median_ns", "paired_ns"],
            (sa.cast(_m.samples_ns, sa.Text) if samples else sa.literal("")).label("samples"),
            *_m["build_s", "check_s", "timing_s", "measured_at"],
            *trials.c["origin", "predicted_ns"],
            sa.func.coalesce(sa.cast(_m.libraries, sa.Text), "null"),
        )
        .select_from(measurements.outerjoin(trials))
        .where(_m.problem_id.in_(numbers))
        .order_by(_m.problem_id, _m.id)
    )


def _fitting(rows: Sequence[Any]) -> int:
    size = 0
    for count, row in enumerate(rows):
        if count == PAGE_ROWS or size > _PAGE_CHARACTERS:
            return count
        size += len(row[3]) + len(row[6]) + len(row[9]) + len(row[-1])
    return len(rows)


def _result(row: Any) -> Result:
    _, *before, samples, build_s, check_s, timing_s, measured_s, origin, predicted_ns, used = row
    # A trial also times the reference, of which the model said nothing.
    chosen = (origin or "", predicted_ns) if row[4] == "search" else ("", None)
    samples_ns = tuple(json.loads(samples)) if samples else ()
    return Result(*before, samples_ns, build_s, check_s, timing_s, measured_s, *chosen, used)  # type: ignore[call-arg]


def _described(
    connection: sa.Connection, found: dict[int, Any], last_job: int | None
) -> list[Record]:
    wanted = [*problems.c["id", "default_config", "flops", "bytes"], problems.c.space["conditions"]]
    about = sa.select(*wanted).where(problems.c.id.in_(found))
    records = {
        number: Record(
            number,
            answers.as_answer(found[number]),
            default,
            flops,
            bytes=moved,
            conditions=tuple(from_data(Condition, one) for one in conditions or ()),
        )
        for number, default, flops, moved, conditions in connection.execute(about.order_by("id"))
    }
    own = sa.select(tasks.c.job_id).where(tasks.c.problem_id.in_(found))
    if last_job is not None:
        own = own.where(tasks.c.job_id <= last_job)
    total = sa.func.nullif(sa.func.sum(tasks.c.rounds), 0)
    paces = (
        sa.select(jobs.c.id, jobs.c.model_s / sa.cast(total, sa.Double))
        .select_from(tasks.join(jobs))
        .where(jobs.c.id.in_(own))
        .group_by(jobs.c.id, jobs.c.model_s)
    )
    round_s = {job: seconds or 0.0 for job, seconds in connection.execute(paces)}
    searches = own.add_columns(*tasks.c["problem_id", "space_size", "pruned_share", "rounds"])
    for job, number, size, pruned, rounds in connection.execute(searches.order_by(tasks.c.id)):
        record = records[number]
        records[number] = replace(
            record,
            space_size=size or record.space_size,
            pruned_share=pruned if rounds else record.pruned_share,
            model_s=record.model_s + rounds * round_s[job],
        )
    return list(records.values())

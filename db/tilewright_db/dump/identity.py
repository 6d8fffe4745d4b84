"""What makes a row of a dump the same row as a stored one, and which columns hold ids."""

from typing import Any

import sqlalchemy as sa

from tilewright_db.engine import tables

KEYS = {
    "bundle_files": ("bundle", "position"),
    "kernels": ("name", "version"),
    "problems": ("kernel_id", "shape_key", "device", "toolchain", "timing"),
    "jobs": ("key", "submitted_at", "owner"),
    "tasks": ("job_id", "problem_id"),
    "trials": ("job_id", "task_id", "kind", "round", "configs"),
    "measurements": (
        *("problem_id", "job_id", "trial_id", "measured_at"),
        *("config", "phase", "status", "median_ns", "samples_ns"),
    ),
    "answers": ("problem_id",),
    "retractions": ("key",),
    "earlier_answers": ("problem_id", "kept_at", "basis"),
    "replaced_imports": ("problem_id", "measured_at"),
}
"""Columns that never change. Rows that agree on all of them are paired off in the order of their
ids, so that three alike in a dump and two in the store make one new row. For imported
measurements, see `ids.as_compared`."""


def key(table: sa.Table, columns: Any) -> list[Any]:
    """The key as expressions over `columns`, which has the table's names."""
    found = []
    for name in KEYS[table.name]:
        part = columns[name]
        if isinstance(table.c[name].type, tables.Json):
            part = sa.cast(part, sa.Text)  # As jsonb, 1 equals 1.0.
        elif table.c[name] is tables.jobs.c.owner:
            # It tells apart two hosts' jobs of one millisecond. But a shared job changes hands.
            part = sa.case((columns["shared"], ""), else_=part)
        found.append(part)
    return found


def links(table: sa.Table) -> dict[str, sa.Table]:
    """The table that each column of ids points into."""
    found = {link.parent.name: link.column.table for link in table.foreign_keys}
    return found | ({"twin_of": table} if table is tables.measurements else {})


def is_unique(table: sa.Table) -> bool:
    """Whether the store itself allows only one row for each key."""
    return "id" not in table.c or any(index.unique for index in table.indexes)

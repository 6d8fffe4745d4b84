"""The confirmed winners that a new search of a shape has to reckon with."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tilewright_core.codec import from_data
from tilewright_core.incumbent import Winner, has_met
from tilewright_core.values import digest
from tilewright_db.engine.tables import answers, kernels, measurements, problems
from tilewright_db.results import families

_MAX_OTHERS = 6
STANDING_LAST = (~answers.c.set_aside, answers.c.given_at, answers.c.problem_id)
"""An order for a shape's confirmed answers."""


@dataclass(frozen=True)
class Winners:
    """Those of one shape on one device, and in one timing mode, from any version and toolchain."""

    own: Winner | None
    """That of the very problem."""
    incumbent: Winner | None
    """The one that `best` gives."""
    others: tuple[Winner, ...]
    """Others that deserve a re-timing: those that never met the incumbent, those from before the
    shape gained a key, and those of other kernels with the name, one of which may be this one."""

    @property
    def defending(self) -> list[Winner]:
        """Those that a new answer would displace."""
        return [winner for winner in (self.incumbent, self.own) if winner]


def of(connection: sa.Connection, problem: int) -> Winners:
    here = connection.execute(
        sa.select(*kernels.c["name", "shape_defaults"])
        .add_columns(*problems.c["kernel_id", "shape", "shape_key", "device", "timing"])
        .select_from(problems.join(kernels))
        .where(problems.c.id == problem)
    ).one()
    known = families.named(connection, here.name)
    versions = [version for family in known for version in family.versions]
    rows = connection.execute(
        sa.select(answers, *problems.c["kernel_id", "shape_key"])
        .join(problems)
        .where(problems.c.kernel_id.in_([version.id for version in versions]))
        .where(problems.c.shape_key.in_({_key_in(version, here) for version in versions}))
        .where(problems.c.device == here.device, problems.c.timing == here.timing)
        .where(answers.c.confirmed)
        .order_by(*STANDING_LAST)
    ).all()
    family_of = {number: family.ids[0] for family in known for number in family.ids}
    standing = {(family_of[row.kernel_id], row.shape_key): row for row in rows}
    top = standing.pop((family_of[here.kernel_id], here.shape_key), None)
    incumbent = as_winner(top) if top else None
    unmet = [
        winner
        for winner in (as_winner(row) for row in rows if row.set_aside)
        if not (incumbent and has_met(incumbent, winner))
    ]
    own = next((as_winner(row) for row in rows if row.problem_id == problem), None)
    return Winners(own, incumbent, (*map(as_winner, standing.values()), *unmet)[-_MAX_OTHERS:])


def _key_in(version: Any, here: Any) -> str:
    """The shape without the defaults that the kernel has gained since that version."""
    gained = {k: v for k, v in here.shape_defaults.items() if k not in version.shape_defaults}
    return digest({k: v for k, v in here.shape.items() if (k, v) not in gained.items()})


def as_winner(row: Any) -> Winner:
    return from_data(Winner, {**row._mapping, "as_tuned": row.baseline})


def timeout_s(connection: sa.Connection, winner: Winner) -> float:
    """The longest limit for a trial under which the winner's shape was tuned."""
    longest = sa.select(sa.func.max(measurements.c.timeout_s))
    return connection.scalar(longest.filter_by(problem_id=winner.problem_id)) or 0.0

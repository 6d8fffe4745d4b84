"""The confirmed winners that a new search of a shape has to reckon with."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tilewright_core.codec import from_data
from tilewright_core.incumbent import Winner, reigning
from tilewright_core.values import digest
from tilewright_db.engine.tables import answers, kernels, measurements, problems
from tilewright_db.results import families


@dataclass(frozen=True)
class Winners:
    """Those of one shape on one device, from any version, toolchain and timing mode."""

    own: Winner | None
    """That of the very problem."""
    incumbent: Winner | None
    """The one that `best` gives."""
    others: tuple[Winner, ...]
    """The incumbents of other kernels with the name, one of which may be this one, moved."""
    compared: frozenset[str]
    """The configs that whoever displaces the incumbent has thereby outlasted."""

    @property
    def defending(self) -> list[Winner]:
        """Those that a new answer would displace."""
        return [winner for winner in (self.incumbent, self.own) if winner]


def of(connection: sa.Connection, problem: int) -> Winners:
    here = connection.execute(
        sa.select(kernels.c.name, *problems.c["kernel_id", "shape_key", "device"])
        .join(kernels)
        .where(problems.c.id == problem)
    ).one()
    known = families.named(connection, here.name)
    rows = connection.execute(
        sa.select(answers, problems.c.kernel_id)
        .join(problems)
        .where(problems.c.kernel_id.in_([number for family in known for number in family.ids]))
        .where(problems.c.shape_key == here.shape_key, problems.c.device == here.device)
        .where(answers.c.confirmed)
        .order_by(answers.c.given_at, answers.c.problem_id)
    ).all()
    kin: list[Winner] = []
    others = []
    for family in known:
        found = [as_winner(row) for row in rows if row.kernel_id in family.ids]
        if here.kernel_id in family.ids:
            kin = found
        elif winner := reigning(found):
            others.append(winner)
    incumbent = reigning(kin)
    # A winner that came later and did not displace the incumbent has not been outlasted.
    earlier = kin[: kin.index(incumbent) + 1] if incumbent else []
    return Winners(
        next((winner for winner in kin if winner.problem_id == problem), None),
        incumbent,
        tuple(others),
        frozenset(key for one in earlier for key in (digest(one.config), *(one.compared or ()))),
    )


def as_winner(row: Any) -> Winner:
    return from_data(Winner, row._mapping)


def timeout_s(connection: sa.Connection, winner: Winner) -> float:
    """The longest limit for a trial under which the winner's shape was tuned."""
    longest = sa.select(sa.func.max(measurements.c.timeout_s))
    return connection.scalar(longest.filter_by(problem_id=winner.problem_id)) or 0.0

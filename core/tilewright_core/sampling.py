"""Lists a space, or samples one that is too large to list."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tilewright_core import conditions, constraint, solver
from tilewright_core.constraint import Constraint
from tilewright_core.space import Row, Space

Rows = NDArray[np.int16]
"""One config a row, as positions in the parameters' value lists."""

LIST_LIMIT = 100_000
"""Spaces with more configs than this are sampled."""
SAMPLE_SIZE = 20_000


@dataclass(frozen=True, eq=False)
class Pool:
    rows: Rows
    """Distinct valid configs: all of them if `complete`, else a random sample."""
    size: float
    """How many valid configs the space has; an estimate unless `solved`."""
    complete: bool
    emptied_by: str | None = None
    """The constraint that left nothing, when there are no rows."""
    solved: bool = True
    """False if the solver's limits made it pass over some configs. Then none may mean no more
    than that it found none, and the sample is only roughly uniform."""


def valid(space: Space, rows: Rows) -> NDArray[np.bool_]:
    """Which of `rows` meet every constraint."""
    keep = np.ones(len(rows), dtype=bool)
    for text in space.rules:
        keep[keep] = _holds(space, constraint.parse(text), rows[keep])
    return keep


def active(space: Space, rows: Rows) -> NDArray[np.bool_]:
    """For each cell of `rows`, whether its parameter is active in that row."""
    found = np.ones(rows.shape, dtype=bool)
    for name, test in conditions.tests(space.conditions).items():
        found[:, space.names.index(name)] = _holds(space, constraint.parse(test), rows)
    return found


def canonical(space: Space, rows: Rows) -> Rows:
    """`rows` with each inactive parameter at its one value. Some may then be equal."""
    if not space.conditions:
        return rows
    idle = np.zeros(len(space.names), dtype=np.int16)
    for one in space.conditions:
        at = space.names.index(one.parameter)
        idle[at] = space.parameters[at].values.index(one.otherwise)
    return np.where(active(space, rows), rows, idle)


@lru_cache(maxsize=64)
def pool(space: Space, draw: int = 0) -> Pool:
    """The space's configs, or sample number `draw` of them. Equal arguments give equal pools."""
    if draw and not len((first := pool(space)).rows):
        return first  # The solver has spent all that it may on this space.
    rng = np.random.default_rng(draw)
    diagram = solver.solve(space, rng)
    complete = diagram.exact and diagram.size <= LIST_LIMIT
    # A few draws repeat, and the first SAMPLE_SIZE that do not are a fair sample.
    rows = diagram.every() if complete else diagram.sample(SAMPLE_SIZE * 8 // 7, rng)
    order = np.lexsort(rows.T[::-1])
    if not complete and len(rows):
        order = order[np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))]
        order = order[order <= np.sort(order)[:SAMPLE_SIZE][-1]]
    rows = rows[order]
    rows.flags.writeable = False
    return Pool(rows, max(diagram.size, len(rows)), complete, diagram.emptied_by, diagram.exact)


def walk(space: Space) -> Iterator[Row]:
    """Every valid config in order, without holding them all."""
    rules = [constraint.parse(text) for text in space.rules]
    position = {name: i for i, name in enumerate(space.names)}
    due: list[list[Constraint]] = [[] for _ in space.names]
    for rule in rules:
        due[max((position.get(name, 0) for name in rule.names), default=0)].append(rule)
    scope = dict(space.shape)

    def extend(prefix: Row) -> Iterator[Row]:
        if len(prefix) == len(due):
            yield prefix
            return
        parameter = space.parameters[len(prefix)]
        for i, value in enumerate(parameter.values):
            scope[parameter.name] = value
            if all(rule.holds(scope) for rule in due[len(prefix)]):
                yield from extend((*prefix, i))

    return extend(())


def _holds(space: Space, rule: Constraint, rows: Rows) -> NDArray[np.bool_]:
    columns = {name: rows[:, at] for at, name in enumerate(space.names) if name in rule.names}
    return solver.holds(space, rule, columns, len(rows))

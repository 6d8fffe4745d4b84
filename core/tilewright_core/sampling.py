"""Lists a space, or samples one that is too large to list.

Rows grow one parameter at a time, and each constraint cuts them as soon as its names are set. While
every step stays small the result is the whole space. Past that, a step extends rows at random,
which finds configs even where plain rejection sampling would not.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tilewright_core import conditions, constraint
from tilewright_core.constraint import Constraint
from tilewright_core.space import Row, Space

Rows = NDArray[np.int16]
"""One config a row, as positions in the parameters' value lists."""

LIST_LIMIT = 100_000
"""Spaces with more configs than this are sampled."""
SAMPLE_SIZE = 20_000
_STEP_CELLS = 40_000_000
_STEP_ROWS = 2_000_000


@dataclass(frozen=True, eq=False)
class Pool:
    rows: Rows
    """Distinct valid configs: all of them if `complete`, else a random sample."""
    size: float
    """How many valid configs the space has; an estimate unless `complete`."""
    complete: bool
    emptied_by: str | None = None
    """The constraint that left nothing, when there are no rows."""


def valid(space: Space, rows: Rows) -> NDArray[np.bool_]:
    """Which of `rows` meet every constraint."""
    keep = np.ones(len(rows), dtype=bool)
    columns = list(range(len(space.names)))
    for text in space.rules:
        keep[keep] = _holds(space, constraint.parse(text), rows[keep], columns)
    return keep


def active(space: Space, rows: Rows) -> NDArray[np.bool_]:
    """For each cell of `rows`, whether its parameter is active in that row."""
    found = np.ones(rows.shape, dtype=bool)
    columns = list(range(len(space.names)))
    for name, test in conditions.tests(space.conditions).items():
        found[:, space.names.index(name)] = _holds(space, constraint.parse(test), rows, columns)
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
    rng = np.random.default_rng(draw)
    waiting = [constraint.parse(text) for text in space.rules]
    rows: Rows = np.zeros((1, 0), dtype=np.int16)
    order = _order(space, waiting)
    size, complete = 1.0, True
    for count in range(1, len(order) + 1):
        columns = order[:count]
        known = {space.names[column] for column in columns} | set(space.shape)
        due = [rule for rule in waiting if rule.names <= known]
        waiting = [rule for rule in waiting if rule not in due]
        choices = len(space.parameters[columns[-1]].values)
        total, tried, kept, last = len(rows) * choices, 0, [], None
        for picks in _batches(total, complete, bool(due), len(order), rng):
            grown = np.column_stack([rows[picks // choices], (picks % choices).astype(np.int16)])
            for rule in due:
                if len(grown):
                    grown, last = grown[_holds(space, rule, grown, columns)], rule.text
            kept.append(grown)
            tried += len(picks)
            if sum(map(len, kept)) >= (5 * LIST_LIMIT if complete else SAMPLE_SIZE):
                break
        rows = np.concatenate(kept)
        complete = complete and tried == total
        size = min(size * choices * len(rows) / tried, 1e300)
        if not len(rows):
            return Pool(np.zeros((0, len(order)), dtype=np.int16), 0, complete, last)
    if complete:
        size = len(rows)
    if len(rows) > (LIST_LIMIT if complete else SAMPLE_SIZE):
        rows, complete = rows[rng.choice(len(rows), SAMPLE_SIZE, replace=False)], False
    rows = rows[:, np.argsort(order)]
    rows = rows[np.lexsort(rows.T[::-1])]
    rows.flags.writeable = False
    return Pool(rows, size, complete)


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


def _batches(
    total: int, complete: bool, filtered: bool, width: int, rng: np.random.Generator
) -> list[NDArray[np.int64]]:
    """Numbers below `total` in random order, as many as one step may look at."""
    limit = min(_STEP_ROWS, _STEP_CELLS // width)
    if not filtered and not (complete and total <= 5 * LIST_LIMIT):
        limit = SAMPLE_SIZE
    picks = rng.choice(total, min(total, limit), replace=False)
    return np.array_split(picks, math.ceil(len(picks) / (LIST_LIMIT if complete else SAMPLE_SIZE)))


def _order(space: Space, rules: Sequence[Constraint]) -> list[int]:
    """Parameters in the order that lets constraints cut soonest; free ones last."""
    sizes = {p.name: len(p.values) for p in space.parameters}
    placed: list[str] = []
    needs = [rule.names & set(sizes) for rule in rules]
    while needs := [rest for names in needs if (rest := names - set(placed))]:
        placed += sorted(min(needs, key=lambda names: math.prod(sizes[n] for n in names)))
    placed += [name for name in space.names if name not in placed]
    return [space.names.index(name) for name in placed]


def _holds(space: Space, rule: Constraint, rows: Rows, columns: list[int]) -> NDArray[np.bool_]:
    """Evaluates `rule` once for each distinct combination of the values that it names."""
    used = [(i, space.parameters[c]) for i, c in enumerate(columns) if space.names[c] in rule.names]
    code = np.zeros(len(rows), dtype=np.int64)
    span = 1
    for i, parameter in used:
        if span > 2**48:
            code, span = np.unique(code, return_inverse=True)[1], len(rows)
        code, span = code * len(parameter.values) + rows[:, i], span * len(parameter.values)
    _, first, inverse = np.unique(code, return_index=True, return_inverse=True)
    scope = dict(space.shape)
    verdicts = np.empty(len(first), dtype=bool)
    for j, row in enumerate(rows[first][:, [i for i, _ in used]].tolist()):
        for (_, parameter), position in zip(used, row, strict=True):
            scope[parameter.name] = parameter.values[position]
        verdicts[j] = rule.holds(scope)
    return verdicts[inverse]

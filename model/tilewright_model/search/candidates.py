"""The configs that a round may choose from: valid, and neither observed nor pending."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewright_core import sampling
from tilewright_core.sampling import Rows
from tilewright_core.space import MAX_PARAMETERS, Row, Space
from tilewright_core.values import Config
from tilewright_model.problem import Pick, Problem

Keys = NDArray[np.uint64]
Lines = NDArray[np.int64]
"""Positions in an array of rows."""

# Two distinct rows share a key with a chance of about 2**-60, which no search will meet.
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=MAX_PARAMETERS, dtype=np.uint64)
# A sampled space counts as spent after this many samples in a row with nothing new in them.
_BARREN_DRAWS = 3
# Walking a grid of this size takes seconds at worst; a larger one may take years.
_WALK_LIMIT = 2_000_000
# Enough to hold every one-parameter change of the best few configs in any usual space.
_VARIANTS = 4_000


@dataclass(frozen=True, eq=False)
class Untried:
    rows: Rows
    """All that is left of a listed space, or a uniform sample of what is left of a larger one."""
    complete: bool
    taken: Keys
    """The keys of the observed and pending rows."""


def keys(rows: Rows) -> Keys:
    """One number per row, for set operations."""
    return rows.astype(np.uint64) @ _MULTIPLIERS[: rows.shape[1]]


def stack(space: Space, rows: Sequence[Row]) -> Rows:
    return np.array(rows, dtype=np.int16).reshape(len(rows), len(space.names))


def on_grid(space: Space, configs: Iterable[Config]) -> Rows:
    """The rows of those `configs` that lie on the space's grid."""
    return stack(space, [row for config in configs if (row := space.row(config)) is not None])


def default_row(problem: Problem) -> Rows:
    """One row, or none where the problem has no default on the grid."""
    return on_grid(problem.space, [problem.default])


def in_flight(problem: Problem) -> Rows:
    """The pending rows that a round is planned around."""
    return on_grid(problem.space, problem.pending[-problem.settings.planned_pending :])


def picks(space: Space, rows: Rows, origin: str) -> tuple[Pick, ...]:
    return tuple(Pick(space.config(row), origin) for row in rows.tolist())


def untried(problem: Problem, count: int) -> Untried:
    """At least `count` rows, unless the space has fewer left."""
    space = problem.space
    configs = [*(seen.config for seen in problem.observations), *problem.pending]
    taken = keys(on_grid(space, configs))
    if problem.allowed is not None:
        return Untried(without(_listed(space, problem.allowed), taken), True, taken)
    pool = sampling.pool(space)
    rows = without(pool.rows, taken)
    if not pool.complete:
        draw = barren = 0
        while len(rows) < count and barren < _BARREN_DRAWS:
            draw += 1
            new = without(sampling.pool(space, draw).rows, np.concatenate([taken, keys(rows)]))
            rows, barren = np.concatenate([rows, new]), 0 if len(new) else barren + 1
        if len(rows) < count and space.combinations <= _WALK_LIMIT:
            walked = stack(space, list(islice(sampling.walk(space), len(taken) + count)))
            rows = without(walked, taken)
    return Untried(rows, pool.complete, taken)


def variants(
    problem: Problem,
    parents: Rows,
    known: Keys,
    rng: np.random.Generator,
    chance: NDArray[np.float64] | None = None,
) -> Rows:
    """Valid rows near `parents` (best first) whose keys are not in `known`.

    A sample of a large space almost never holds a near miss of the best config, which is where
    the next improvement usually lies. Parameters are changed by their `chance` of mattering.
    """
    space = problem.space
    sizes = np.array([len(parameter.values) for parameter in space.parameters])
    odds = (sizes > 1) * (1.0 if chance is None else chance + 0.1)
    each = np.arange(_VARIANTS)
    rows = parents[(len(parents) * rng.random(_VARIANTS) ** 3).astype(int)]
    mates = np.concatenate([default_row(problem), parents])
    mates = mates[(len(mates) * rng.random(_VARIANTS) ** 3).astype(int)]
    crossed = (rng.random(rows.shape) < 0.5) & (each % 4 == 0)[:, None]
    rows = np.where(crossed, mates, rows)
    # Constraints often tie parameters together, so some variants change two or three at once.
    for share in (0.9, 0.5, 0.2):
        changed = each[rng.random(_VARIANTS) < share]
        column = rng.choice(len(sizes), len(changed), p=odds / odds.sum())
        step = rows[changed, column] + rng.choice([-1, 1], len(changed))
        value = np.where(rng.random(len(changed)) < 0.4, step, rng.integers(sizes[column]))
        rows[changed, column] = value.clip(0, sizes[column] - 1)
    return fresh(problem, rows, known)


def mixed(rows: Rows, others: Rows, share: ArrayLike, rng: np.random.Generator) -> Rows:
    """Each value of `rows` stays by the chance `share`, and else is that of `others`."""
    return np.where(rng.random(rows.shape) < np.asarray(share), rows, others)


def fresh(problem: Problem, rows: Rows, known: Keys) -> Rows:
    """Those of `rows` that may be proposed and are not `known`, once each."""
    rows = distinct(sampling.canonical(problem.space, rows))
    return permitted(problem, [without(rows, known)])[0]


def permitted(problem: Problem, groups: Sequence[Rows]) -> list[Rows]:
    """The rows of each group that the problem's constraints and list allow."""
    if problem.allowed is None:
        return [rows[sampling.valid(problem.space, rows)] for rows in groups]
    listed = keys(_listed(problem.space, problem.allowed))
    return [rows[np.isin(keys(rows), listed)] for rows in groups]


def find(rows: Rows, among: Rows) -> Lines:
    """The line of each row in `among`, or -1."""
    if not len(among):
        return np.full(len(rows), -1)
    known, wanted = keys(among), keys(rows)
    order = np.argsort(known)
    lines = order[np.searchsorted(known[order], wanted) % len(known)]
    return np.where(known[lines] == wanted, lines, -1)


def sample(rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]


def thinned(total: int, limit: int, first: int, rng: np.random.Generator) -> Lines:
    """At most `limit` of `total` lines: the `first` ones and a random rest."""
    lines = np.arange(total)
    if total <= limit:
        return lines
    return np.concatenate([lines[:first], rng.choice(lines[first:], limit - first, replace=False)])


@lru_cache(maxsize=16)
def _listed(space: Space, allowed: tuple[Row, ...]) -> Rows:
    rows = distinct(stack(space, allowed))
    sizes = [len(parameter.values) for parameter in space.parameters]
    rows = rows[((rows >= 0) & (rows < sizes)).all(axis=1)]
    return rows[sampling.valid(space, rows)]


def distinct(rows: Rows) -> Rows:
    return rows[np.sort(np.unique(keys(rows), return_index=True)[1])]


def without(rows: Rows, taken: Keys) -> Rows:
    if not len(taken):
        return rows
    ordered, wanted = np.sort(taken), keys(rows)
    return rows.compress(ordered[np.searchsorted(ordered, wanted) % len(ordered)] != wanted, axis=0)

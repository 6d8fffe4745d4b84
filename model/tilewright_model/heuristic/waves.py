"""Finds how many tiles a device runs at once, from where times jump as the tiles grow in number.

A GPU runs a grid in waves, so one tile more than it has multiprocessors can double the time. Trees
cannot find such a sawtooth for themselves, and logs do not record the count.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from tilewright_model.heuristic.examples import Examples
from tilewright_model.heuristic.features import Floats, Formula

_UNITS = np.arange(8, 400)
_MULTIPLES = (1, 2, 3, 4)
_WINDOW = 0.07
_MIN_ROWS = 40
_MIN_JUMP = 8.0
"""In standard errors, summed over the multiples. Noise alone gives about 2 for each count."""


def propose(formulas: Sequence[Formula], examples: Examples) -> list[Formula]:
    """How many waves the grid takes and how full they are; nothing if the times show none."""
    grids = [f for f in formulas if f[0] == "product" and any(p[0] == "tiles" for p in f[1:])]
    if not grids:
        return []
    residuals = _residuals([f for f in formulas if f[0] == "key"], examples)
    jumps = np.array([_jumps(examples.rows.table([grid])[:, 0], residuals) for grid in grids])
    if jumps.max() < _MIN_JUMP:
        return []
    which, place = np.unravel_index(jumps.argmax(), jumps.shape)
    grid, waves = grids[which], [("number", int(_UNITS[place]) * i) for i in _MULTIPLES]
    found: list[Formula] = [(op, grid, wave) for wave in waves for op in ("fill", "tiles")]
    # Whether a config wins also depends on how its rivals' tiles fill their waves.
    for _, extent, tile in (part for part in grid[1:] if part[0] == "tiles"):
        sizes, counts = np.unique(examples.rows.column(tile), return_counts=True)
        for size in filter(None, sizes[np.argsort(-counts)[:3]].tolist()):
            found += [("fill", ("tiles", extent, ("number", size)), wave) for wave in waves[:3]]
    return found


def _residuals(keys: Sequence[Formula], examples: Examples) -> Floats:
    """What a smooth curve for each config leaves of the log times, in standard deviations."""
    logs = [np.log1p(np.abs(examples.rows.column(key))) for key in keys[:16]]
    squares = [a * b for a, b in combinations_with_replacement(logs[:5], 2)]
    terms = np.column_stack([np.ones(len(examples.time_ns)), *logs, *squares])
    times, left = np.log(examples.time_ns), np.zeros(len(terms))
    for config in np.flatnonzero(np.bincount(examples.config_of) >= _MIN_ROWS):
        own = examples.config_of == config
        left[own] = times[own] - terms[own] @ np.linalg.lstsq(terms[own], times[own], rcond=None)[0]
    return np.clip(left / max(left.std(), 1e-6), -2, 2)


def _jumps(grid: Floats, residuals: Floats) -> Floats:
    order = np.argsort(grid)
    sums = np.concatenate([[0], np.cumsum(residuals[order])])
    edges = np.outer(_UNITS, _MULTIPLES)
    low, edge, high = (
        np.searchsorted(grid[order], edges * scale, side="right")
        for scale in (1 - _WINDOW, 1, 1 + _WINDOW)
    )
    before = (sums[edge] - sums[low]) / (edge - low).clip(1)
    after = (sums[high] - sums[edge]) / (high - edge).clip(1)
    # Popular sizes bring thousands of rows, which are no independent evidence.
    evidence = np.minimum(edge - low, high - edge).clip(max=300)
    return np.asarray(((after - before) * np.sqrt(evidence / 2)).sum(axis=1))

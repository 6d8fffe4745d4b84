"""Which parameters matter to run time, and in which direction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_model import trees

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

MIN_RESULTS = 24
# With fewer configs than this, a shape's rank correlation is mostly chance.
MIN_FOR_CORRELATION = 6
_MAX_RESULTS, _MAX_CELLS = 4500, 150_000
_FOLDS = 3
_BOOSTING: dict[str, Any] = {
    "max_iter": 40,
    "max_leaf_nodes": 12,
    "learning_rate": 0.3,
    "max_bins": 32,
    "min_samples_leaf": 2,
    "l2_regularization": 3.0,
}


@dataclass(frozen=True)
class Importance:
    shares: Floats
    """For each parameter, its share of the error that shuffling the parameters adds."""
    explained: float
    """The share of the variance within shapes that the trees predict, on configs left out."""


def importance(
    configs: Integers, shapes: Integers, groups: Integers, log_times: Floats, seed: int = 0
) -> Importance | None:
    """Permutation importance under boosted trees; None with too few results or nothing to explain.

    `configs` has a line for each result, `shapes` one for each group, and both hold the places of
    values in their order. The trees see the shape too, so a parameter counts even when its best
    value differs from shape to shape.
    """
    rng = np.random.default_rng(seed)
    lines = _whole_groups(groups, min(_MAX_RESULTS, _MAX_CELLS // configs.shape[1]), rng)
    groups, log_times = groups[lines], log_times[lines]
    y = _centred(log_times, groups)
    if len(lines) < MIN_RESULTS or y.var() < 1e-12:
        return None
    x = np.hstack([configs[lines], shapes[groups]])
    lost, added = 0.0, np.zeros(configs.shape[1])
    for fold in range(_FOLDS):
        held = np.arange(len(y)) % _FOLDS == fold
        forest = trees.boost(x[~held], y[~held], seed, **_BOOSTING)
        error = ((forest.predict(x[held]) - y[held]) ** 2).sum()
        lost += error
        for column in np.flatnonzero(forest.gains()[: len(added)]):
            shuffled = x[held]
            shuffled[:, column] = x[_shuffled_within(groups, rng), column][held]
            added[column] += ((forest.predict(shuffled) - y[held]) ** 2).sum() - error
    added = added.clip(0)
    return Importance(added / max(added.sum(), 1e-12), 1 - lost / (y**2).sum())


def correlations(values: Floats, groups: Integers, time_ranks: Floats) -> Floats:
    """Spearman's correlation within each group that has enough results, and more than one value.

    A NaN in `values` is a config that lacks the parameter. `time_ranks` is `ranks(times, groups)`.
    """
    known = np.isfinite(values)
    if not known.all():
        values, groups = values[known], groups[known]
        time_ranks = ranks(time_ranks[known], groups)
    x, y = _centred(ranks(values, groups), groups), _centred(time_ranks, groups)
    xy, xx, yy = (np.bincount(groups, product) for product in (x * y, x * x, y * y))
    kept = (np.bincount(groups) >= MIN_FOR_CORRELATION) & (xx > 1e-9) & (yy > 1e-9)
    return np.asarray(xy[kept] / np.sqrt(xx[kept] * yy[kept]))


def ranks(values: Floats | Sequence[float], groups: Integers) -> Floats:
    """Ranks within groups, but for a constant in each. Ties share their mean rank."""
    levels, codes = np.unique(values, return_inverse=True)
    _, inverse, counts = np.unique(
        groups * len(levels) + codes, return_inverse=True, return_counts=True
    )
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[inverse], dtype=np.float64)


def _centred(values: Floats, groups: Integers) -> Floats:
    means = np.bincount(groups, values) / np.bincount(groups).clip(1)
    return np.asarray(values - means[groups])


def _whole_groups(groups: Integers, most: int, rng: np.random.Generator) -> Integers:
    """A sample, in random order, that keeps enough of each group to compare its configs."""
    lines = rng.permutation(len(groups))
    counts = np.bincount(groups)
    lines = lines[counts[groups[lines]] > 1]
    if len(lines) <= most:
        return lines
    chosen = rng.permutation(np.flatnonzero(counts > 1))
    enough = np.searchsorted(np.cumsum(counts[chosen].clip(max=40)), most) + 1
    return lines[np.isin(groups[lines], chosen[:enough])][:most]


def _shuffled_within(groups: Integers, rng: np.random.Generator) -> Integers:
    """Other shapes may have other values, which would make configs that never could have run."""
    order = np.empty(len(groups), dtype=np.intp)
    order[np.argsort(groups, kind="stable")] = np.lexsort((rng.random(len(groups)), groups))
    return order

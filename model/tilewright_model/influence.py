"""Which parameters matter to run time, and in which direction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

MIN_RESULTS = 24
# With fewer configs than this, a shape's rank correlation is mostly chance.
MIN_FOR_CORRELATION = 6
_MAX_RESULTS = 6000
_FOLDS = 3
_TREES = 16


@dataclass(frozen=True)
class Importance:
    shares: Floats
    """For each parameter, its share of the error that shuffling the parameters adds."""
    explained: float
    """The share of the variance within shapes that the trees predict, on configs left out."""


def importance(
    configs: Floats, shapes: Floats, groups: Integers, log_times: Floats, seed: int = 0
) -> Importance | None:
    """Permutation importance under extra trees; None with too few results or nothing to explain.

    `configs` has a line for each result, `shapes` one for each group. The trees see the shape too,
    so a parameter counts even when its best value differs from shape to shape.
    """
    from sklearn.ensemble import ExtraTreesRegressor

    rng = np.random.default_rng(seed)
    lines = _whole_groups(groups, rng)
    groups, log_times = groups[lines], log_times[lines]
    y = _centred(log_times, groups)
    if len(lines) < MIN_RESULTS or y.var() < 1e-12:
        return None
    x = np.hstack([configs[lines], shapes[groups]]).astype(np.float32)
    lost, added = 0.0, np.zeros(configs.shape[1])
    for fold in range(_FOLDS):
        held = np.arange(len(y)) % _FOLDS == fold
        trees = ExtraTreesRegressor(_TREES, min_samples_leaf=2, random_state=seed)
        trees.fit(x[~held], y[~held])
        tests = np.tile(x[held], (1 + len(added), 1, 1))
        for column, test in enumerate(tests[1:]):
            test[:, column] = x[_shuffled_within(groups, rng), column][held]
        predicted = trees.predict(tests.reshape(-1, x.shape[1])).reshape(len(tests), -1)
        errors = ((predicted - y[held]) ** 2).sum(axis=1)
        lost, added = lost + errors[0], added + errors[1:] - errors[0]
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


def _whole_groups(groups: Integers, rng: np.random.Generator) -> Integers:
    """A sample, in random order, that keeps enough of each group to compare its configs."""
    lines = rng.permutation(len(groups))
    counts = np.bincount(groups)
    lines = lines[counts[groups[lines]] > 1]
    if len(lines) <= _MAX_RESULTS:
        return lines
    chosen = rng.permutation(np.flatnonzero(counts > 1))
    enough = np.searchsorted(np.cumsum(counts[chosen].clip(max=40)), _MAX_RESULTS) + 1
    return lines[np.isin(groups[lines], chosen[:enough])][:_MAX_RESULTS]


def _shuffled_within(groups: Integers, rng: np.random.Generator) -> Integers:
    """Other shapes may have other values, which would make configs that never could have run."""
    order = np.empty(len(groups), dtype=np.intp)
    order[np.argsort(groups, kind="stable")] = np.lexsort((rng.random(len(groups)), groups))
    return order

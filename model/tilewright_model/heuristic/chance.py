"""Learns the chance that a first choice is within 2% of the best, from the validation shapes.

A lead alone does not tell: a small one is harmless among configs that nearly tie, and a large one
misleads where times are erratic. So a forest sees the lead beside the choice's features. Its trees
are random, as boosted ones are too sure of the places that they have few shapes for.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_model import trees
from tilewright_model.heuristic import binning
from tilewright_model.heuristic.binning import Bins, Features
from tilewright_model.heuristic.cases import TOLERANCE
from tilewright_model.heuristic.examples import Examples
from tilewright_model.heuristic.features import Floats

Node = Any
"""A leaf's value, or `[feature, cut, node for at most the cut, node for above it]`."""

LEAD = -1
"""The feature that is a config's score less that of the best other."""
_CONTENDERS = 4
"""First choices are seldom wrong, and their runners-up show far more of where configs lose."""
_TREES, _DEPTH, _LEAVES, _LEAF_SIZE = 40, 60, 1000, 5
_BLUR = 0.005
"""Near misses are many more than wrong answers and point to the same places, so count in part."""
_FLOOR = 0.001


@dataclass(frozen=True)
class Contenders:
    """The first few configs of some shapes, by a model that was not fitted to those."""

    leads: Floats
    bins: Bins
    slowdown: Floats
    is_first: NDArray[np.bool_]

    @classmethod
    def of(cls, examples: Examples, bins: Bins, scores: Floats) -> "Contenders":
        order, starts = examples.order(scores), examples.starts[examples.shape_of]
        places = np.arange(len(order)) - starts
        leads = scores[order] - scores[order[starts + (places == 0)]]
        kept = places < _CONTENDERS
        rows = order[kept]
        return cls(leads[kept], bins[rows], examples.slowdown[rows], places[kept] == 0)


def learn(
    folds: list[Contenders], features: Features, seed: int
) -> tuple[tuple[Node, ...], Floats, NDArray[np.bool_]]:
    """Trees whose mean is the chance of a wrong answer.

    Then for each first choice, the log odds of a right one by trees that were fitted to the other
    folds, and whether it was wrong.
    """
    leads, bins, slowdown, is_first = map(
        np.concatenate, zip(*(vars(fold).values() for fold in folds), strict=True)
    )
    fold_of = np.repeat(np.arange(len(folds)), [len(fold.leads) for fold in folds])
    cuts = [*features.cuts, binning.cuts(leads.round(2))]
    table = np.column_stack([bins, np.searchsorted(cuts[LEAD], leads)]).astype(np.float32)
    blurred = 1 / (1 + np.exp((np.log(TOLERANCE) - np.log(slowdown)) / _BLUR))
    loss = (blurred - blurred.min()) / (1 - blurred.min())

    def fit(rows: NDArray[np.bool_]) -> Any:
        return trees.extra_trees(
            table[rows],
            loss[rows],
            np.ones(rows.sum()),
            seed,
            n_estimators=_TREES,
            max_depth=_DEPTH,
            max_leaf_nodes=_LEAVES,
            min_samples_leaf=_LEAF_SIZE,
            max_features=0.25,
        )

    risk = np.concatenate(
        [fit(fold_of != i).predict(table[is_first & (fold_of == i)]) for i in range(len(folds))]
    )
    forest = tuple(_nested(tree.tree_, cuts) for tree in fit(fold_of >= 0).estimators_)
    odds = np.log((1 - risk + _FLOOR) / (risk + _FLOOR)).round(2)
    return forest, odds, slowdown[is_first] > TOLERANCE


def _nested(tree: Any, cuts: list[Floats]) -> Node:
    """Without the branches that only runners-up take, and those that change nothing."""
    lows, highs, values = tree.children_left, tree.children_right, tree.value.ravel()
    columns, steps = tree.feature, tree.threshold

    def node(i: int) -> Node:
        if lows[i] < 0:
            return round(float(values[i]), 3)
        feature = int(columns[i]) if columns[i] < len(cuts) - 1 else LEAD
        cut, high = float(cuts[feature][int(steps[i])]), node(highs[i])
        if feature == LEAD and cut < 0:
            return high
        return high if (low := node(lows[i])) == high else [feature, cut, low, high]

    return node(0)

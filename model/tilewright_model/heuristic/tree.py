"""One decision tree, with its depth and leaf size chosen on the validation shapes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_model import trees
from tilewright_model.heuristic import calibration
from tilewright_model.heuristic.binning import Bins, Features
from tilewright_model.heuristic.cases import TOLERANCE
from tilewright_model.heuristic.examples import Examples
from tilewright_model.heuristic.features import Floats, Formula

DEPTHS = (3, 5, 10, 13, 15, 17, 20, 23)
LEAF_SIZES = (1, 2, 5, 10)
_MAX_LEAVES = 1000
_FLOOR = 0.01
"""The tree fits log(slowdown + this), which tells near misses apart and lumps the losers."""


@dataclass(frozen=True)
class Leaf:
    slowdown: float
    """Its rows' typical time over their shape's best."""
    confidence: float
    """The log odds that one of its rows is a right answer."""


@dataclass(frozen=True)
class Branch:
    formula: Formula
    cut: float
    at_most: "Branch | Leaf"
    above: "Branch | Leaf"


@dataclass(frozen=True)
class Tree:
    root: Branch | Leaf
    threshold: float
    settings: dict[str, int]


def learn(
    features: Features, train: Examples, validation: Examples, seed: int, risk: float
) -> Tree:
    """Keeps the tree whose first choices are fastest, and of equals the smallest."""
    bins, held_out = features.bins(train), features.bins(validation)
    target = np.log(np.log(train.slowdown) + _FLOOR)
    grid = []
    for leaf_size in LEAF_SIZES:
        # A shallower tree is the top of a deeper one, so one fit serves every depth.
        grown = trees.decision_tree(
            bins,
            target,
            seed,
            max_depth=DEPTHS[-1],
            min_samples_leaf=leaf_size,
            max_leaf_nodes=_MAX_LEAVES,
            min_impurity_decrease=1e-9,
        )
        for depth in DEPTHS:
            scores = -_slowdowns(grown)[_descend(grown.tree_, held_out, depth)]
            loss = np.log(validation.slowdown[validation.picks(scores)]).mean()
            grid.append((round(loss, 5), depth, -leaf_size, grown))
    _, depth, leaf_size, grown = min(grid, key=lambda entry: entry[:3])

    nodes, slowdowns = grown.tree_, _slowdowns(grown)
    right = grown.decision_path(bins).T @ (train.slowdown <= TOLERANCE).astype(float)
    odds = np.log((right + 0.5) / (nodes.n_node_samples - right + 0.5)).round(2)
    ends = _descend(nodes, held_out, depth)
    picks = validation.picks(-slowdowns[ends])
    threshold = calibration.threshold(
        odds[ends[picks]], validation.slowdown[picks] > TOLERANCE, risk
    )

    def node(i: int, left: int) -> Branch | Leaf:
        if not left or nodes.children_left[i] < 0:
            return Leaf(float(slowdowns[i]), float(odds[i]))
        feature = nodes.feature[i]
        cut = float(features.cuts[feature][int(nodes.threshold[i])])
        sides = node(nodes.children_left[i], left - 1), node(nodes.children_right[i], left - 1)
        return Branch(features.formulas[feature], cut, *sides)

    return Tree(node(0, depth), threshold, {"depth": depth, "leaf_size": -leaf_size})


def _slowdowns(grown: Any) -> Floats:
    return np.asarray(np.exp(np.exp(grown.tree_.value.ravel()) - _FLOOR).round(4))


def _descend(nodes: Any, bins: Bins, depth: int) -> NDArray[np.intp]:
    at, rows = np.zeros(len(bins), dtype=np.intp), np.arange(len(bins))
    for _ in range(depth):
        low = bins[rows, nodes.feature[at].clip(0)] <= nodes.threshold[at]
        child = np.where(low, nodes.children_left[at], nodes.children_right[at])
        at = np.where(child < 0, at, child)
    return at

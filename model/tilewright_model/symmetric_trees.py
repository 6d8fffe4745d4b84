"""Boosted trees that ask the same question all across a level, for small tables of small integers.

Loading scikit-learn takes longer than all of a report's fits with these.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LEVELS = 32
"""Features are integers from 0 up to this."""
_TREES, _DEPTH, _RATE = 60, 4, 0.25
# A leaf counts as if it also held this many rows at zero, so that small ones fit less noise.
_DAMPING = 3.0


@dataclass(frozen=True)
class _Tree:
    questions: list[tuple[int, int]]
    """For each level: is this column above this value?"""
    leaves: NDArray[np.float64]


@dataclass(frozen=True)
class Forest:
    trees: list[_Tree]

    @classmethod
    def fit(cls, x: NDArray[np.intp], y: NDArray[np.float64]) -> "Forest":
        levels, trees, left = int(x.max()) + 1, [], y.copy()
        cells = x + levels * np.arange(x.shape[1])
        for _ in range(_TREES):
            leaf, questions = np.zeros(len(y), dtype=np.intp), []
            weights = np.repeat(left, x.shape[1])
            for depth in range(_DEPTH):
                column, value = _best_question(cells, levels, leaf, 2**depth, weights)
                questions.append((column, value))
                leaf = 2 * leaf + (x[:, column] > value)
            sums, counts = (np.bincount(leaf, w, 2**_DEPTH) for w in (left, None))
            trees.append(_Tree(questions, _RATE * sums / (counts + _DAMPING)))
            left -= trees[-1].leaves[leaf]
        return cls(trees)

    def predict(self, x: NDArray[np.intp]) -> NDArray[np.float64]:
        total = np.zeros(len(x))
        for tree in self.trees:
            leaf = np.zeros(len(x), dtype=np.intp)
            for column, value in tree.questions:
                leaf = 2 * leaf + (x[:, column] > value)
            total += tree.leaves[leaf]
        return total

    @property
    def columns(self) -> set[int]:
        return {column for tree in self.trees for column, _ in tree.questions}


def _best_question(
    cells: NDArray[np.intp],
    levels: int,
    leaf: NDArray[np.intp],
    leaves: int,
    weights: NDArray[np.float64],
) -> tuple[int, int]:
    width = levels * cells.shape[1]
    places = (cells + width * leaf[:, None]).ravel()
    sums, counts = (
        np.bincount(places, w, leaves * width).reshape(leaves, -1, levels).cumsum(axis=2)
        for w in (weights, None)
    )
    below = sums**2 / (counts + _DAMPING)
    above = (sums[..., -1:] - sums) ** 2 / (counts[..., -1:] - counts + _DAMPING)
    # A question that parts nothing escapes the damping, and would always win at the first level.
    parts = counts.sum(axis=0) % len(leaf) > 0
    return divmod(int(((below + above).sum(axis=0) * parts).argmax()), levels)

"""Learns where a lead can be trusted, from the choices that were made for validation shapes.

A small lead over a config that is always about as fast is harmless, and a larger one may not be
where times are erratic. So a few small trees predict how much the first choice stands to lose.
"""

import numpy as np
from numpy.typing import NDArray

from tilewright_model import trees
from tilewright_model.heuristic.binning import Bins
from tilewright_model.heuristic.cases import TOLERANCE
from tilewright_model.heuristic.features import Floats

RIVALS = 3
"""The trees see the first choice's lead over this many, and then its features."""
NO_RIVAL = 25.0
LEAD_CUTS = np.arange(1, 250) / 10
WEIGHT = -2.0
"""Confidence is the lead over the nearest rival, plus this times the trees' sum."""
_MIN_WRONG = 20


def learn(
    leads: Floats, bins: Bins, slowdown: Floats, folds: NDArray[np.intp], seed: int
) -> tuple[trees.BoostedTrees | None, Floats]:
    """The model, if there are mistakes enough for one, and confidences that it has not fitted."""
    wrong, confidence = slowdown > TOLERANCE, leads[:, 0].copy()
    if wrong.sum() < _MIN_WRONG or len(set(folds[wrong])) < 2:
        return None, confidence
    table = np.column_stack([np.searchsorted(LEAD_CUTS, leads), bins])
    # Near misses are many more than wrong answers, and point to the same places.
    loss = (np.log(slowdown) / np.log(TOLERANCE)).clip(0, 1.5) ** 2

    def fit(rows: NDArray[np.bool_]) -> trees.BoostedTrees:
        return trees.boost(
            table[rows],
            loss[rows],
            seed,
            loss="poisson",
            max_iter=60,
            learning_rate=0.07,
            max_leaf_nodes=6,
            min_samples_leaf=30,
            max_features=0.3,
            l2_regularization=5.0,
        )

    for fold in np.unique(folds):
        own = folds == fold
        confidence[own] += WEIGHT * np.log(fit(~own).predict(table[own]) / loss.mean())
    return fit(folds >= 0), confidence

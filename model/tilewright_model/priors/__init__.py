"""Scores for configs that need no trial, such as a trained model's, and rounds that use one.

A new kind is a function from a `Space` and a `PriorSpec`'s blobs to a `Prior`, listed in `KINDS`.
"""

from functools import lru_cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tilewright_core.registry import Registry
from tilewright_core.sampling import Rows
from tilewright_core.space import Space
from tilewright_model.problem import PriorSpec

KINDS = Registry(
    "kind of prior",
    {
        "layout": "tilewright_model.graph.steering:LayoutPrior",
        "table": "tilewright_model.priors.table:TablePrior",
    },
)
_KEPT = 32


class Prior(Protocol):
    capacity: int
    """How many candidates it can score for one round."""

    def score(self, rows: Rows) -> NDArray[np.float64]:
        """A line for each row, whatever rows are beside it: its score, lower for faster, and then
        any number of traits, such as a network's last hidden layer."""


@lru_cache(_KEPT)
def load(spec: PriorSpec, space: Space) -> Prior:
    """Kept for this process's next round. Raises `InputError` if it does not suit the space."""
    prior: Prior = KINDS.load(spec.kind)(space, *spec.blobs)
    return prior

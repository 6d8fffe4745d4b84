"""A prior whose scores were all worked out beforehand, as for a recorded space."""

import io

import numpy as np
from numpy.typing import NDArray

from tilewright_core.sampling import SAMPLE_SIZE, Rows
from tilewright_core.space import Space
from tilewright_model.problem import PriorSpec
from tilewright_model.search import candidates


def spec(rows: Rows, scores: NDArray[np.float64]) -> PriorSpec:
    """`rows` are all that the search may propose, and `scores` has a line for each."""
    arrays = io.BytesIO()
    np.savez(arrays, rows=rows, scores=scores)
    return PriorSpec("table", (arrays.getvalue(),))


class TablePrior:
    capacity = SAMPLE_SIZE

    def __init__(self, space: Space, table: bytes) -> None:
        with np.load(io.BytesIO(table)) as arrays:
            self._rows: Rows = arrays["rows"]
            self._scores: NDArray[np.float64] = arrays["scores"]

    def score(self, rows: Rows) -> NDArray[np.float64]:
        return self._scores[candidates.find(rows, self._rows)]

"""A time for each call, array, launch, byte and operation: where both estimators start from."""

import numpy as np
from numpy.typing import NDArray

_GUESS_NS = np.log([2e4, 1e3, 5e2, 0.03, 0.06, 0.015, 0.1])
"""One CPU core's, in the order of `Work.totals`. They only settle what the data leaves open."""
_PULL = 0.15
_NOISE = 0.2
"""A miss by more than this, in log time, counts linearly."""


def fit(totals: NDArray[np.float64], times_ns: NDArray[np.float64]) -> NDArray[np.float64]:
    """Positive rates that make `totals @ rates` near the times in ratio, whatever their size."""
    from scipy.optimize import least_squares

    start = _GUESS_NS + np.median(np.log(times_ns / (totals @ np.exp(_GUESS_NS))))

    def misses(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.concatenate([np.log(totals @ np.exp(logs) / times_ns), _PULL * (logs - start)])

    bounds = start - 20, start + 20
    found = least_squares(misses, start, bounds=bounds, loss="soft_l1", f_scale=_NOISE)
    return np.exp(np.asarray(found.x, np.float64))

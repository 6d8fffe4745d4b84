"""A time for each call, array, launch, byte and operation: where both estimators start from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

PRODUCTS = frozenset({"dot", "convolution", "ragged-dot", "scaled-dot"})
_OPCODES = {
    "product": " ".join(PRODUCTS),
    "move": "broadcast reshape slice dynamic-slice dynamic-update-slice copy iota bitcast-convert",
    "shuffle": "transpose concatenate pad reverse gather scatter",
    "reduction": "reduce reduce-window select-and-scatter",
    "division": "divide remainder sqrt rsqrt",
    "polynomial": "exponential exponential-minus-one tanh logistic erf log",
    "library": "sine cosine tan power atan2 log-plus-one cbrt acos asin sinh cosh asinh atanh",
    "search": "sort topk custom-call",
}
"""Classes that tend to cost alike, so that an opcode which training saw speaks for the others."""
_CLASS_OF = {opcode: name for name, opcodes in _OPCODES.items() for opcode in opcodes.split()}
_GUESS_NS = {"call": 3e4, "array": 1e3, "launch": 3e2, "read": 0.03, "written": 0.03}
_GUESS_NS |= {"product": 0.01, "window": 0.3, "plain": 0.03, "move": 0.01, "shuffle": 0.3}
_GUESS_NS |= {"reduction": 0.1, "division": 0.1, "polynomial": 0.3, "library": 3.0, "search": 3.0}
"""Orders of magnitude on one CPU core. Their ratios settle only what the data leaves open."""
TOTALS = tuple(_GUESS_NS)
AMOUNTS = TOTALS[2:]
"""What an instruction has: a launch, bytes, flops, and elements handled by each class."""
_PULL = 0.3
_NOISE = 0.2
"""A miss by more than this, in log time, counts linearly."""


def class_of(opcode: str) -> str:
    return _CLASS_OF.get(opcode, "plain")


def fit(
    totals: NDArray[np.float64], times_ns: NDArray[np.float64], columns: Sequence[str] = TOTALS
) -> NDArray[np.float64]:
    """Positive rates that make `totals @ rates` near the times in ratio, whatever their size."""
    from scipy.optimize import least_squares

    guess_ns = np.array([_GUESS_NS[column] for column in columns])
    start = np.log(guess_ns * np.median(times_ns / (totals @ guess_ns)))

    def misses(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.concatenate([np.log(totals @ np.exp(logs) / times_ns), _PULL * (logs - start)])

    bounds = start - 20, start + 20
    found = least_squares(misses, start, bounds=bounds, loss="soft_l1", f_scale=_NOISE)
    return np.exp(np.asarray(found.x, np.float64))

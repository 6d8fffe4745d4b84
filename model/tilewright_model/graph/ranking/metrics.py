"""How good an order is. Lower scores go first."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import kendalltau

Values = NDArray[np.float64]
_ROWS = 512


def slowdown(times: Values, scores: Values, top: int) -> float:
    """The best time of the first `top` over the best of all, less 1.

    Equal scores count as if in random order: this is the exact mean over those orders. Constant
    scores thus give the figure of a random order.
    """
    top = min(top, len(times))
    last = np.partition(scores, top - 1)[top - 1]
    sure, tied = times[scores < last], np.sort(times[scores == last])
    draws, left = top - len(sure), len(tied) - np.arange(len(tied))
    # The chance that the draws miss all of the fastest 1, 2, ... of the tied configs.
    missed = np.cumprod(((left - draws) / left).clip(min=0))
    chances = -np.diff(missed, prepend=1.0)
    found = np.minimum(tied, sure.min(initial=np.inf))
    return float(chances @ (found / times.min() - 1))


def tau(times: Values, scores: Values) -> float | None:
    """Kendall's tau-b: 0 for constant scores, and None where the times do not differ."""
    if np.ptp(times) == 0:
        return None
    return float(kendalltau(times, scores).statistic) if np.ptp(scores) else 0.0


def clear_tau(times: Values, scores: Values, gap: float) -> float | None:
    """Right less wrong pairs, as a share of those whose times differ by more than `gap` of them."""
    pairs, balance = 0, 0.0
    for start in range(0, len(times), _ROWS):
        rows = slice(start, start + _ROWS)
        slower = times[rows, None] > times * (1 + gap)
        pairs += int(slower.sum())
        balance += np.sign(scores[rows, None] - scores)[slower].sum()
    return float(balance / pairs) if pairs else None

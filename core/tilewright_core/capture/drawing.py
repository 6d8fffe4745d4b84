"""Draws values that behave like those that a summary was made of."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tilewright_core.capture.launch import Floats


def draw(summary: Floats, sizes: Sequence[int], rng: np.random.Generator) -> NDArray[np.float32]:
    """Contiguous, and within the summary's bounds. An axis that is broadcast may be given as 1."""
    count, low, high = math.prod(sizes), summary.low, summary.high
    if summary.trend and summary.axis < len(sizes) and count:
        return _monotone(summary, sizes, rng)
    values = rng.standard_normal(count, np.float32)
    if (low >= 0 or high <= 0) and summary.mean:
        # A log-normal keeps the sign without piling values up at zero.
        sigma = math.sqrt(math.log1p(min(summary.spread / abs(summary.mean), 8) ** 2))
        values = np.exp(values * sigma - sigma**2 / 2) * np.float32(summary.mean)
    else:
        values = values * np.float32(summary.spread) + np.float32(summary.mean)
    np.clip(values, low, high, out=values)
    if summary.whole:
        np.rint(values, out=values)
    special = ((0.0, summary.zeros), (-np.inf, summary.minus_inf), (np.inf, summary.plus_inf))
    if any(share for _, share in special):
        lots, start = rng.random(count, np.float32), 0.0
        if count and sizes and sizes[-1] > 1 and 0 < summary.minus_inf + summary.plus_inf < 1:
            # A softmax over a row that is all masked out is NaN.
            lots.reshape(-1, sizes[-1])[:, 0] = -1
        for value, share in special:
            values[(lots >= start) & (lots < start + share)] = value
            start += share
    return values.reshape(sizes)


def _monotone(
    summary: Floats, sizes: Sequence[int], rng: np.random.Generator
) -> NDArray[np.float32]:
    length = sizes[summary.axis]
    period = min(summary.period or length, length)
    before, after = math.prod(sizes[: summary.axis]), math.prod(sizes[summary.axis + 1 :])
    steps = rng.random((before, -(-length // period), period, after), np.float32)
    ramp = np.cumsum(steps, axis=2) * np.float32(2 / period)
    reach = math.sqrt(3) * summary.spread  # Half the width of an even distribution.
    low, high = max(summary.low, summary.mean - reach), min(summary.high, summary.mean + reach)
    values = (low if summary.trend > 0 else high) + ramp * np.float32(summary.trend * (high - low))
    values = np.clip(values, summary.low, summary.high).reshape(before, -1, after)[:, :length]
    whole = np.rint(values) if summary.whole else values
    return np.ascontiguousarray(whole, np.float32).reshape(sizes)

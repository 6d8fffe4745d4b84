"""Sums up a tensor's floats so coarsely that only their kind is left."""

import math
import re
from typing import Any

import numpy as np

from tilewright_core.capture.launch import Floats

_SAMPLE = 1 << 15
_TINY = 64
"""The mean and spread of fewer elements would say too much about each."""
_NEGATIVE = re.compile(r"(g[kv]?|g_?(cumsum|last|gamma|org)|a|da(_?cs|_cumsum)?|.*log.*|.*decay.*)")
_POSITIVE = re.compile(
    r".*(rstd|inv_?(std|rms|var)|std|var|scales?|norm|denom|sum|temperature|prob|exp_avg_sq).*"
    r"|[bd]eta|dt|delta|[abwxqkv]_?s|l|r"
)


def guess(name: str) -> Floats:
    """For values that could not be seen. Small ones keep sums and exponentials finite."""
    word = re.sub(r"(_?ptrs?|_pointer)$|^p(tr)?_", "", name.partition("[")[0])
    if word != "A" and word.lower() == "a":  # A matrix, while `A` is a state's decay.
        word = ""
    word = word.lower()
    if word == "lse" or "logsumexp" in word:
        return Floats(4.0, 16.0, 8.0, 1.0, seen=False)
    if "logit" not in word and _NEGATIVE.fullmatch(word):
        return Floats(-0.125, -(2**-10), -(2**-5), 2**-6, seen=False)
    if _POSITIVE.fullmatch(word):
        return Floats(0.25, 1.0, 0.625, 0.125, seen=False)
    return Floats(-0.5, 0.5, 0.0, 0.125, seen=False)


def summarise(tensor: Any, name: str, largest: float) -> Floats:
    """`tensor` has no broadcast axes, and `largest` is its dtype's."""
    values = _host(sample(tensor, _SAMPLE)).ravel()
    if not values.size:
        return Floats(0.0, 0.0, 0.0, 0.0, zeros=1.0)
    sizes = np.abs(values)
    # What `torch.empty` leaves: addresses read as subnormals, and other leftovers as NaN.
    if np.isnan(values).any() or np.mean((sizes > 0) & (sizes < 1e-37)) > 0.002:
        return guess(name)
    tiny = values.size < _TINY
    zeros, minus, plus = (_share(values == one, tiny) for one in (0, -np.inf, np.inf))
    rest = values[np.isfinite(values) & (values != 0)]
    if not rest.size:
        return Floats(0.0, 0.0, 0.0, 0.0, zeros, minus, plus)
    whole = not tiny and bool((rest == np.rint(rest)).all())
    limit = 2.0 ** math.floor(math.log2(min(largest, 2.0**126)))
    low = -_upper_bound(-float(rest.min()), whole, limit)
    high = _upper_bound(float(rest.max()), whole, limit)
    if tiny:
        mean, spread = (low + high) / 2 * (low * high > 0), (high - low) / 4
    else:
        rest = np.clip(rest, -limit, limit)
        spread = _coarse(float(rest.std()))
        mean = _coarse(float(rest.mean()))
        mean *= low * high > 0 or abs(mean) > spread / 4
    trend = _trend(tensor) if low * high > 0 and not minus + plus else (0, 0, 0)
    return Floats(low, high, mean, spread, 0.0 if trend[0] else zeros, minus, plus, whole, *trend)


def sample(tensor: Any, most: int, whole_axis: int = -1) -> Any:
    """A view of evenly spread elements. Odd steps do not fall in with a period of the data."""
    for axis in sorted(range(tensor.dim()), key=lambda axis: -tensor.shape[axis]):
        if axis != whole_axis and tensor.numel() > most:
            size = tensor.shape[axis]
            step = min(-(-tensor.numel() // most), max(size // 16, 1)) | 1
            tensor = tensor[(slice(None),) * axis + (slice(None, None, step),)]
    for axis in range(tensor.dim()):
        if axis != whole_axis and tensor.numel() > 2 * most:
            tensor = tensor.narrow(axis, 0, max(1, tensor.shape[axis] * most // tensor.numel()))
    return tensor


def _host(view: Any) -> Any:
    return view.cpu().double().numpy()


def _share(found: Any, tiny: bool) -> float:
    share = float(found.mean())
    if share == 1 or tiny:
        return float(share == 1)
    return min(round(share * 16), 15) / 16


def _upper_bound(value: float, whole: bool, limit: float) -> float:
    """A power of two. Whole numbers may be indices, so their bound is never above them."""
    exponent = math.log2(abs(value))
    if value > 0:
        return min(2.0 ** (math.floor(exponent) if whole else min(math.ceil(exponent), 127)), limit)
    return -min(2.0 ** (math.floor(exponent) if whole else math.ceil(exponent) - 1), limit)


def _coarse(value: float) -> float:
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * 4) / 4, exponent)


def _trend(tensor: Any) -> tuple[int, int, int]:
    """The direction, axis and period of a running sum, which may start again now and then."""
    for axis, length in enumerate(tensor.shape):
        if length < 8:
            continue
        lines = _host(sample(tensor.narrow(axis, 0, min(length, 1024)), 4096, axis))
        steps = np.diff(np.moveaxis(lines, axis, -1).reshape(-1, min(length, 1024)))
        for direction in (-1, 1):
            against = np.flatnonzero((steps * direction < 0).any(axis=0)) + 1
            if against.size * 8 <= steps.shape[1] and np.mean(steps * direction > 0) > 0.5:
                period = int(np.gcd.reduce(against)) if against.size else 0
                regular = period >= 8 and against.size == steps.shape[1] // period
                return direction, axis, period * regular
    return 0, 0, 0

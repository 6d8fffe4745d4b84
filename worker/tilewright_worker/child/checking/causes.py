"""Guesses from the pattern of a wrong result's errors what went wrong."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_worker.child.checking.pieces import as_matrix
from tilewright_worker.child.checking.rounding import COARSEST_EPSILON
from tilewright_worker.child.checking.scales import Magnitudes, rms

_TEN_BITS = "TF32 or float16"
_NARROWER = (
    (1e-10, 2e-6, "float32"),
    (2e-5, 1.2e-3, _TEN_BITS),
    (1.2e-3, 1.2e-2, "bfloat16"),
)
"""The relative errors that each type leaves in a wider result."""
_TF32 = (
    "TF32, which keeps 10 bits of each float32 operand. tl.dot uses it unless it is given "
    'input_precision="ieee", torch where allow_tf32 is set, and JAX on a GPU unless it is given '
    'precision="highest". Turn it off in both the kernel and the reference, or accept it with '
    "tolerance=1e-2"
)


def relative_error(got: NDArray[Any], want: NDArray[Any]) -> float:
    """The norm of the error over that of the reference, where both are ordinary numbers."""
    got, want = _ordinary(got, want)
    return _norm(got - want) / (_norm(want) or np.inf)


def region(wrong: NDArray[np.bool_]) -> str | None:
    """The box around these elements as a slice, if it is no more than half of the array."""
    axes = range(wrong.ndim)
    hits = [np.flatnonzero(wrong.any(tuple(a for a in axes if a != axis))) for axis in axes]
    spans = [(int(hit[0]), int(hit[-1]) + 1) for hit in hits]
    if np.prod([stop - start for start, stop in spans]) > wrong.size / 2:
        return None
    pairs = zip(spans, wrong.shape, strict=True)
    return f"[{', '.join(':' if b - a == n else f'{a}:{b}' for (a, b), n in pairs)}]"


def likely_cause(
    got: NDArray[Any], want: NDArray[Any], wrong: NDArray[np.bool_] | None, epsilon: float
) -> str:
    """`wrong` is None if no elements stand out, and `epsilon` is 0 for an exact result."""
    box = None if wrong is None else region(wrong)
    if wrong is not None:
        place = "it" if wrong.all() else box or "part of it"
        if np.isnan(got[wrong]).any():
            return f"{place} is never written, or NaN arises there"
        if np.isinf(got[wrong]).any():
            return "an overflow, or a division by zero"
        if not epsilon and len(steps := np.unique((got - want)[got != want])):
            if len(steps) == 1 and wrong.mean() > 0.5:
                return f"an offset of {steps[0]:+g}"
            if np.abs(steps).max() <= 1:
                return "rounding the other way, which a tolerance of 1 for this result allows"
        if not got[wrong].any():
            return f"{place} is left at zero"
        rounding = 1.5 * epsilon if _is_16_bits(epsilon) else 200 * epsilon
        if box and relative_error(got[~wrong], want[~wrong]) <= rounding:
            return f"a wrong tail, tile or index, since only {box} is off"
    return (
        _from_the_whole(*_ordinary(got, want), epsilon)
        or "terms that are left out, repeated or read from the wrong place"
    )


def _is_16_bits(epsilon: float) -> bool:
    return epsilon >= COARSEST_EPSILON / 8


def _from_the_whole(got: NDArray[Any], want: NDArray[Any], epsilon: float) -> str | None:
    if not (unit := _norm(want)):
        return None
    got, want = as_matrix(got / unit), as_matrix(want / unit)
    errors = got - want
    size = _norm(errors)
    factor = float(np.mean(got * want) / np.mean(want * want))
    left = _norm(got - factor * want) / (abs(factor) or 1)
    narrower = next((n for low, high, n in _NARROWER if max(low, 50 * epsilon) < size < high), None)
    # Truncating to a narrower type shrinks a result too, but leaves noise beside that.
    share = (0.1 if narrower else 0.6) * size
    about = f"{factor:.{6 if abs(factor - 1) < 1e-3 else 4}g}"
    tf32 = narrower == _TEN_BITS and epsilon == np.finfo(np.float32).eps
    if min(want.shape) > 1 and want.shape[1] >= 8:
        slopes = np.nan_to_num((errors * want).sum(1) / (want * want).sum(1))
        if left > size / 100 and _norm(errors - slopes[:, None] * want) < min(share, left / 2):
            return f"a factor for each row, around {about}, as when a norm or sum lacks terms"
    if want.size >= 4:
        if left < share and factor:
            # Where the terms have one sign, the noise averages out and only the shrinking is left.
            return f"a scale factor of {about}" + f", or {_TF32}" * bool(tf32 and factor < 1)
        if _norm(errors - errors.mean()) < share:
            return f"an offset of {errors.mean() * unit:+.3g}"
    if tf32:
        return f"a float16 intermediate, or {_TF32}"
    if epsilon and narrower:
        return f"operands or sums in {narrower}. If that is intended, declare a tolerance"
    if size < 6 * epsilon and _is_16_bits(epsilon):
        return "a few terms left out, or a long sum accumulated in 16 bits"
    return None


def _ordinary(got: NDArray[Any], want: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    kept = np.isfinite(got) & Magnitudes(want).is_ordinary(want)
    return np.where(kept, got, 0), np.where(kept, want, 0)


def _norm(values: NDArray[Any]) -> float:
    return rms(np.abs(values))

"""How large an error rounding explains, and the ways in which a float result can exceed that.

One rounding has a relative error of about 0.2 epsilon, and a sum of n terms taken one after
another has about 0.15 sqrt(n) epsilon. Such errors have no common sign, and are spread over the
whole result. So a result is measured four ways: by element, by region, as a whole, and for bias.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewright_worker.child.checking.arrays import FloatType

Array = NDArray[Any]

COARSEST_EPSILON = 2.0**-7
"""That of bfloat16. Narrower floats are storage formats: nothing is summed in them."""
_MAX_BIAS = 0.8 * COARSEST_EPSILON
"""Above one bfloat16 step in every element, which is 0.56% on average, and well below 1%."""
_TILE = 16
_SHORTEST_LINE = 8
"""A shorter row or column says too little to be judged apart."""


class _Allowance(NamedTuple):
    """The error of a whole result, in epsilons of the type that it is computed in."""

    least: float
    most: float
    growth: float
    """Between those, this times the square root of the longest sum's length."""
    gain: float
    """It is at least this times what changing each input by one epsilon does to the result."""
    bias: float
    """The share of it that may be bias."""


_ALLOWANCES = {
    # A sum in 32 parts costs 1, and a dropped tail of 2% costs 3.5.
    COARSEST_EPSILON: _Allowance(2.25, 2.25, 0, 0.9, 0.5),
    # A sum in 2,048 parts costs 8.
    2.0**-10: _Allowance(4, 10, 0.25, 2, 0.5),
    # Room for fast forms of exp and the like. TF32 costs 3,000.
    2.0**-23: _Allowance(192, 1024, 0.75, 16, 1),
    # Anything held in float32 on the way costs 10**8.
    0.0: _Allowance(2**17, 2**17, 0, 2**12, 1),
}


@dataclass(frozen=True)
class Precision:
    stored: FloatType
    epsilon: float
    """Of the coarsest type that the result may be computed in."""
    terms: int
    """The length of the longest sum that it is likely to hold."""
    rounded: bool
    """Whether the reference is rounded to the stored type too."""


@dataclass(frozen=True)
class Excess:
    """An error that rounding does not explain."""

    kind: str
    """`elements`, `whole`, `region`, `scale` or `offset`."""
    size: float
    limit: float
    where: Array | None = None
    """Which elements, unless it is all of them."""


def ordinary_sizes(values: Array) -> Array:
    """Magnitudes, with NaN for those that must not excuse errors in the rest.

    Those are infinities, and huge sentinels such as an attention mask's.
    """
    sizes = np.array(np.abs(values), np.result_type(values.real.dtype, np.float32), ndmin=1)
    sizes[np.isinf(sizes)] = np.nan
    top = np.fmax.reduce(sizes, axis=None, initial=0)
    if top > 9000 and 0 < np.max(sizes, where=sizes < top / 2, initial=0) < top / 100:
        sizes[sizes >= top / 2] = np.nan
    return sizes


def rms(sizes: Array) -> float:
    """Of those that are not NaN."""
    sizes = sizes[sizes == sizes]
    top = float(sizes.max(initial=0))
    return top and top * math.sqrt(np.mean(np.square(sizes / top), dtype=np.float64))


def as_matrix(values: Array) -> Array:
    """Rows along the last axis that is longer than 1, with a complex number as two columns."""
    values = np.atleast_1d(values.squeeze())
    if values.dtype.kind == "c":
        values = np.ascontiguousarray(values).view(values.real.dtype)
    return values.reshape(-1, values.shape[-1])


class Yardstick:
    """Measures errors in units of each element's scale.

    That is the quadratic mean of its own size and its neighbours', since a sum that cancels keeps
    the rounding errors of its larger parts.
    """

    def __init__(self, want: Array, precision: Precision, others: Sequence[Array] = ()) -> None:
        """`others` are results for other inputs, which say what is typical of a small result."""
        self.precision = precision
        self._shape, self._complex = want.shape, want.dtype.kind == "c"
        self._want = as_matrix(want)
        sizes = ordinary_sizes(self._want)
        self._apart = np.nonzero(np.isnan(sizes))
        sizes[self._apart] = 0
        pool = np.concatenate([sizes, *(ordinary_sizes(as_matrix(o)) for o in others)], axis=None)
        pool[np.isnan(pool)] = 0
        # In units of the largest, so that squares stay in range.
        top = max(float(pool.max()), precision.stored.tiny)
        sizes, pool = sizes / top, pool / top
        self._tiny = max(precision.stored.tiny / top, 1e-18)
        squares = np.square(sizes)
        floor = _floor(squares, pool, self._tiny)
        inverse = 1 / np.sqrt((squares + floor) / 2)
        self._sizes = np.maximum(sizes, self._tiny) * inverse
        self._sizes[self._apart] = 0
        self._inverse = inverse / top
        self._density = float(np.mean(np.square(self._sizes), dtype=np.float64))
        if others:
            squares = np.square(np.maximum(pool, self._tiny))
            self._density = float(np.mean(2 * squares / (squares + np.mean(floor))))
        self.allow_for(0.0, 0.0)

    def allow_for(self, whole: float, worst: float) -> None:
        """Sets the limits, given how far changing each input by one epsilon moves the result."""
        precision, step = self.precision, self.precision.stored.epsilon
        epsilon = precision.epsilon
        allowed = next(a for coarsest, a in _ALLOWANCES.items() if epsilon >= coarsest)
        summed = min(max(allowed.growth * math.sqrt(precision.terms), allowed.least), allowed.most)
        half_digits = math.sqrt(epsilon)
        self.limit = limit = max(summed * epsilon, min(allowed.gain * whole, half_digits))
        self._outlier = max(2.5 * limit, 0.6 * allowed.gain * worst)
        self._max_outlier = 3 * half_digits
        self._bias = max(min(allowed.bias * limit, _MAX_BIAS), step**2 / 12)
        self._line_bias = max(2.6 * self._bias, 0.9 * min(allowed.gain * whole, limit))
        # Where inputs' errors are magnified, as in a peaked softmax, some rows get far more.
        self._unevenness = min(limit / (summed * epsilon), 2)
        if step > epsilon:
            # An error d before rounding flips one element in step/d to its neighbour.
            flips = math.sqrt(0.35 * limit * step)
            self.limit = max(limit, flips if precision.rounded else math.hypot(limit, step / 4))

    def errors(self, got: Array) -> Array:
        got = as_matrix(got)
        errors: Array = np.subtract(got, self._want, dtype=np.result_type(got, self._inverse))
        errors *= self._inverse
        if self._apart[0].size:
            ours, theirs = got[self._apart], self._want[self._apart]
            close = max(self.limit, self.precision.stored.epsilon)
            errors[self._apart] = np.where(np.isclose(ours, theirs, close, 0, True), 0, np.inf)
        return errors

    def size(self, errors: Array) -> float:
        """The relative error of the whole."""
        return math.sqrt(np.mean(np.square(errors), dtype=np.float64) / self._density)

    def excess(self, got: Array) -> Excess | None:
        errors = self.errors(got)
        worst = float(np.maximum(errors.max(), -errors.min()))
        if worst <= self._bias / 4:
            return None
        squares = np.square(errors)
        whole = math.sqrt(np.mean(squares, dtype=np.float64) / self._density)
        return (
            self._in_elements(errors, worst, whole)
            or self._in_bias(errors, squares)
            or self._in_whole(whole)
            or self._in_regions(squares)
        )

    def _in_elements(self, errors: Array, worst: float, whole: float) -> Excess | None:
        # A result that is noisy throughout has larger extremes than one that is clean elsewhere.
        noise = min(10 * whole, 6 * self.limit) if math.isfinite(whole) else 0
        step = self.precision.stored.epsilon
        noise = 0 if step > self.precision.epsilon else noise
        limit = min(max(self._outlier, noise), self._max_outlier)
        if worst <= limit:
            return None
        wrong = ~(np.abs(errors) <= limit + step * self._sizes)
        return Excess("elements", worst, limit, self._shaped(wrong)) if wrong.any() else None

    def _in_whole(self, whole: float) -> Excess | None:
        count = max(self._count, 1)
        limit = self.limit * max(1, 0.5 + 2 / math.sqrt(count))
        limit = math.sqrt(limit**2 + self._stray / (self._density * self._want.size))
        return Excess("whole", whole, limit) if whole > limit else None

    def _in_regions(self, squares: Array) -> Excess | None:
        for (height, width), weights, bounds in self._regions:
            sums = _block_sums(squares, height, width)
            if (wrong := sums > bounds).any():
                at = np.unravel_index(np.argmax(sums / bounds), sums.shape)
                size, limit = np.sqrt([sums[at] / weights[at], bounds[at] / weights[at]])
                rows, columns = squares.shape
                where = wrong.repeat(height, 0)[:rows].repeat(width, 1)[:, :columns]
                return Excess("region", size, limit, self._shaped(where))
        return None

    def _in_bias(self, errors: Array, squares: Array) -> Excess | None:
        """Fits the errors to a common factor, to a common offset, and to a factor for each line."""
        if self._count < 12:
            return None
        signed, lines = self._signed
        products = errors * signed
        sums = [_line_sums(products, line.axis) for line in lines]
        energy = [_line_sums(squares, line.axis) for line in lines]
        total, sure = float(energy[0].sum()), 4 + 16 / self._count
        slope, doubt = _fit(sums, [line.weights for line in lines], total, 2)
        if abs(slope) > max(self._bias, sure * doubt):
            return Excess("scale", slope, self._bias)
        plain = [_line_sums(errors, line.axis) for line in lines]
        offset, doubt = _fit(
            plain, [np.full(len(p), errors.size / len(p)) for p in plain], total, 1
        )
        if abs(offset) > max(self._bias, sure * doubt):
            return Excess("offset", offset, self._bias)
        for line, line_sums, line_energy in zip(lines, sums, energy, strict=True):
            if (usable := line.counts >= _SHORTEST_LINE).sum() < 4:
                continue
            slopes = np.where(usable, line_sums / line.weights, 0)
            residue = np.maximum(line_energy - slopes * line_sums, 0)
            doubts = (5 + 30 / line.counts) * np.sqrt(line.peaks * residue) / line.weights
            # A line may share one rounded factor, such as a norm. Its peers show how rough.
            peers = (5 + 24 / usable.sum()) * np.quantile(np.abs(slopes[usable]), 0.7)
            slight = np.maximum(1, np.sqrt(errors.shape[line.axis] / line.weights) / 8)
            limits = np.maximum(np.maximum(self._line_bias * slight, peers), doubts)
            if (wrong := np.abs(slopes) > limits).any():
                at = np.argmax(np.abs(slopes) / limits)
                where = np.broadcast_to(np.expand_dims(wrong, line.axis), errors.shape)
                return Excess("scale", slopes[at], limits[at], self._shaped(where))
        return None

    @property
    def _stray(self) -> float:
        """The squared error of a few elements that round the other way."""
        return 4 * self.precision.stored.epsilon**2

    @cached_property
    def _count(self) -> float:
        """How many elements carry the result's weight."""
        weights = np.square(self._sizes, dtype=np.float64)
        return float(weights.sum() ** 2 / max(np.square(weights).sum(), 1e-300))

    @cached_property
    def _signed(self) -> tuple[Array, list["_Lines"]]:
        """The reference in units of the scale, and what each column and each row holds of it."""
        normal = np.abs(self._want) >= self.precision.stored.tiny
        signed = np.where(normal, np.copysign(self._sizes, self._want), 0)
        squares, lines = np.square(signed), []
        for axis in _long_axes(squares) or [1]:
            weights = _line_sums(squares, axis) + 1e-30
            counts = weights**2 / (_line_sums(np.square(squares), axis) + 1e-30)
            lines.append(_Lines(axis, weights, counts, squares.max(axis)))
        return signed, lines

    @cached_property
    def _regions(self) -> list[tuple[tuple[int, int], Array, Array]]:
        """For rows, columns and tiles: their size, their weights and their most squared error."""
        rows, columns = self._want.shape
        lines = [(rows, 1), (1, columns)]
        blocks = [lines[axis] for axis in _long_axes(self._want) if min(rows, columns) > 1]
        blocks.append((_TILE, _TILE if rows >= 4 else 4 * _TILE))
        squares, regions = np.square(self._sizes), []
        for block in blocks:
            own = _block_sums(squares, *block)
            counts = np.square(own) / (_block_sums(np.square(squares), *block) + 1e-30)
            weights = np.maximum(own, self._density * _block_sums(np.ones_like(squares), *block))
            margin = np.maximum(1.2, 0.7 + 3 / np.sqrt(np.maximum(counts, 1)))
            bounds = weights * np.square(self.limit * self._unevenness * margin) + 2 * self._stray
            regions.append((block, weights, bounds))
        return regions

    def _shaped(self, mask: Array) -> Array:
        if self._complex:
            mask = mask[:, ::2] | mask[:, 1::2]
        return mask.reshape(self._shape)


class _Lines(NamedTuple):
    """The rows or the columns: each one's weight, how many elements carry it, and its largest."""

    axis: int
    weights: Array
    counts: Array
    peaks: Array


def _long_axes(matrix: Array) -> list[int]:
    return [axis for axis in (0, 1) if matrix.shape[axis] >= _SHORTEST_LINE]


def _floor(squares: Array, pool: Array, tiny: float) -> Array:
    """The squared size of each element's neighbours: the whole result, its row or its column."""
    overall = float(np.mean(np.square(pool), dtype=np.float64))
    sample = pool[:: pool.size // 4096 | 1]
    typical = overall
    if (sample := sample[sample > 0]).size >= 256:
        # A few outliers must not hide errors in everything else.
        capped = np.minimum(pool, 10 * np.quantile(sample, 0.99))
        typical = max(float(np.mean(np.square(capped), dtype=np.float64)), overall / 1e4)
    floor = np.full((1, 1), max(typical, tiny**2), squares.dtype)
    axes = _long_axes(squares) if min(squares.shape) > 1 else []
    lines = [squares.mean(axis, keepdims=True) for axis in axes]
    if len(lines) == 2 and overall:
        lines.append(lines[0] / overall * lines[1])
    for line in lines:
        floor = np.maximum(floor, line)
    return floor


def _fit(
    sums: list[Array], weights: list[Array], energy: float, peak: float
) -> tuple[float, float]:
    """A least-squares coefficient and its standard error, given the sums along columns and rows.

    The errors in one line may go together, so lines are also taken as the independent units.
    """
    weight = float(weights[0].sum())
    slope = float(sums[0].sum()) / weight
    variances = [peak * max(energy - slope**2 * weight, 0)]
    for line_sums, line_weights in zip(sums, weights, strict=True):
        if len(line_sums) >= 4:
            variances.append(float(np.square(line_sums - slope * line_weights).sum()))
    return slope, math.sqrt(max(variances)) / weight


def _line_sums(values: Array, axis: int) -> Array:
    sums: Array = np.einsum("ij->i" if axis else "ij->j", values).astype(np.float64)
    return sums


def _block_sums(values: Array, height: int, width: int) -> Array:
    if height > 1:
        even = len(values) // height * height
        parts = [np.einsum("ijk->ik", values[:even].reshape(-1, height, values.shape[1]))]
        rest = [values[even:].sum(0, keepdims=True)] if even < len(values) else []
        values = np.concatenate(parts + rest)
    if width > 1:
        values = np.add.reduceat(values, np.arange(0, values.shape[1], width), 1)
    return values

"""How large each element of a right result is, for the purpose of measuring errors in it."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewright_worker.child.checking import arrays, pieces
from tilewright_worker.child.checking.pieces import Place, Tiling, as_matrix, fetched, widened

SHORTEST_LINE = 8
"""A shorter row or column says too little to be judged apart."""
_MOST_KEPT = 2**24
"""The scales of a larger result are worked out again for each check, to save the memory."""


class Magnitudes:
    """Those of an array's ordinary elements.

    The others must not excuse errors in the rest: NaN, infinities, and huge sentinels such as an
    attention mask's.
    """

    def __init__(self, values: Any) -> None:
        self.values, self._xp = values, pieces.library(values)
        self._ceiling = math.inf
        self.top = float(np.max(fetched([size.max() for size in self._all()])))
        self.all_ordinary = math.isfinite(self.top)
        if not self.all_ordinary:
            self.top = self._largest_below(math.inf)
        if self.top > 9000 and 0 < (rest := self._largest_below(self.top / 2)) < self.top / 100:
            self._ceiling, self.top, self.all_ordinary = self.top / 2, rest, False

    def _all(self) -> Iterator[Any]:
        for at in arrays.parts(self.values.shape, pieces.PIECE):
            yield abs(widened(self.values[at]))

    def _largest_below(self, ceiling: float) -> float:
        return max(fetched([self._xp.where(s < ceiling, s, 0).max() for s in self._all()]))

    def is_ordinary(self, piece: Any) -> Any:
        return abs(widened(piece)) < self._ceiling

    def of(self, piece: Any) -> Any:
        """With 0 for the others."""
        sizes = abs(widened(piece))
        ordinary = self.all_ordinary
        return sizes if ordinary else pieces.library(sizes).where(sizes < self._ceiling, sizes, 0)

    def energy(self, unit: float, cap: float = math.inf) -> float:
        """The sum of their squares in this unit, with none counting for more than `cap`."""
        sizes = (self.of(self.values[at]) / unit for at in self._parts())
        capped = (size.clip(None, cap) if cap < self.top / unit else size for size in sizes)
        return sum(fetched([(size * size).sum() for size in capped]))

    def count(self) -> float:
        if self.all_ordinary:
            return pieces.count(self.values)
        return sum(fetched([self.is_ordinary(self.values[at]).sum() for at in self._parts()]))

    def _parts(self) -> Iterator[Any]:
        return arrays.parts(self.values.shape, pieces.PIECE)


def typical_size(results: Sequence[Any]) -> float:
    """The root mean square of their ordinary elements."""
    pool = [Magnitudes(result) for result in results]
    if not (top := max(each.top for each in pool)):
        return 0.0
    return top * math.sqrt(sum(each.energy(top) for each in pool) / sum(e.count() for e in pool))


def rms(sizes: NDArray[Any]) -> float:
    """Of those that are not NaN."""
    sizes = sizes[sizes == sizes]
    top = float(sizes.max(initial=0))
    return top and top * math.sqrt(np.mean(np.square(sizes / top), dtype=np.float64))


class Units(NamedTuple):
    """For one piece of a result."""

    inverse: Any
    """One over each element's scale."""
    signed: Any
    """The elements in units of that, or 0 for those that are too small for their type."""


class Scale:
    """Each element's scale is the quadratic mean of its own size and its neighbours'.

    A sum that cancels keeps the rounding errors of its larger parts.
    """

    def __init__(self, want: Any, tiny: float, others: Sequence[Any] = ()) -> None:
        """`others` are results for other inputs, which say what is typical of a small result."""
        self.want, self._xp, self._normal = as_matrix(want), pieces.library(want), tiny
        self.tiling = Tiling(*self.want.shape)
        self.long_axes = [axis for axis in (0, 1) if self.want.shape[axis] >= SHORTEST_LINE]
        self._own = Magnitudes(self.want)
        self._pool = [self._own, *(Magnitudes(as_matrix(other)) for other in others)]
        # In units of the largest, so that squares stay in range.
        self._top = max(tiny, *(each.top for each in self._pool))
        self._tiny = max(tiny / self._top, 1e-18)
        self._kept: dict[tuple[int, int], Units] = {}
        self._measure_neighbours()

    def _measure_neighbours(self) -> None:
        """Their squared size is that of the whole result, of its row or of its column."""
        total = sum(pieces.count(each.values) for each in self._pool)
        step = total // 4096 | 1
        samples = [arrays.to_numpy(e.of(e.values.reshape(-1)[::step])) for e in self._pool]
        sample = np.concatenate(samples) / self._top
        self._overall = typical = sum(each.energy(self._top) for each in self._pool) / total
        sample = sample[sample > 0]
        # A few outliers must not hide errors in everything else.
        if sample.size >= 256 and (cap := 10 * float(np.quantile(sample, 0.99))) < 1:
            capped = sum(each.energy(self._top, cap) for each in self._pool) / total
            typical = max(capped, self._overall / 1e4)
        self._typical = max(typical, self._tiny**2)
        axes = self.long_axes if min(self.want.shape) > 1 else []
        sums: dict[int, list[Any]] = {axis: [] for axis in axes}
        for place in self.tiling.places if axes else ():
            squares = self._plain_sizes(place) ** 2
            for axis in axes:
                sums[axis].append(squares.sum(axis, keepdims=True))
        self._lines = {
            axis: self.tiling.joined(sums[axis], self.tiling.line(axis)) / self.want.shape[axis]
            for axis in axes
        }

    def _plain_sizes(self, place: Place) -> Any:
        return self._own.of(self.want[place]) / self._top

    def _floor(self, place: Place) -> Any:
        lines = [
            means[place[0]] if axis else means[:, place[1]] for axis, means in self._lines.items()
        ]
        if not lines:
            return self._typical
        floor = lines[0].clip(self._typical, None)
        if len(lines) == 2 and self._overall:
            # The largest of the column's, the row's, and what the two make together.
            floor = self._xp.maximum(floor, (lines[0] / self._overall).clip(1, None) * lines[1])
        return floor

    def sizes(self, place: Place) -> Any:
        """Each element's magnitude in units of its scale, or 0 if it is not ordinary."""
        sizes = self._plain_sizes(place).clip(self._tiny, None)
        return self._ordinary(place, sizes * (self.units(place).inverse * self._top), 0)

    def units(self, place: Place) -> Units:
        key = place[0].start, place[1].start
        if key in self._kept:
            return self._kept[key]
        want = widened(self.want[place])
        squares = (self._own.of(want) / self._top) ** 2
        inverse = math.sqrt(2) / self._top / self._xp.sqrt(squares + self._floor(place))
        signed = self._xp.where(abs(want) >= self._normal, want * inverse, 0)
        units = Units(inverse, self._ordinary(place, signed, 0))
        if pieces.count(self.want) <= _MOST_KEPT:
            self._kept[key] = units
        return units

    def _ordinary(self, place: Place, values: Any, otherwise: Any) -> Any:
        if self._own.all_ordinary:
            return values
        return self._xp.where(self._own.is_ordinary(self.want[place]), values, otherwise)

    def errors(self, got: Any, place: Place, units: Units, close: float) -> Any:
        """Where the right value is not ordinary, 0 within `close` of it and else infinity."""
        ours, theirs = widened(got[place]), widened(self.want[place])
        errors = (ours - theirs) * units.inverse
        if self._own.all_ordinary:
            return errors
        near = self._xp.isfinite(theirs) & (abs(ours - theirs) <= close * abs(theirs))
        right = near | are_alike(ours, theirs)
        return self._ordinary(place, errors, self._xp.where(right, 0.0, math.inf))

    @cached_property
    def density(self) -> float:
        """The mean square of `sizes`."""
        places = self.tiling.places
        if len(self._pool) == 1:
            total = sum(fetched([(self.sizes(place) ** 2).sum() for place in places]))
            return total / pieces.count(self.want)
        floor = float(np.mean([np.mean(arrays.to_numpy(self._floor(place))) for place in places]))
        pool = np.concatenate([arrays.to_numpy(e.of(e.values)) for e in self._pool], axis=None)
        squares = np.square(np.maximum(pool / self._top, self._tiny))
        return float(np.mean(2 * squares / (squares + floor)))

    def distance(self, other: Any, cap: float) -> tuple[float, float]:
        """How far another result is as a whole, and at most. No element counts above `cap`."""
        other, figures = as_matrix(other), []
        for place in self.tiling.places:
            errors = abs(self.errors(other, place, self.units(place), 0))
            errors = self._xp.where(errors < math.inf, errors.clip(None, cap), 0)
            figures += [(errors * errors).sum(), errors.max()]
        found = fetched(figures)
        return self.relative(sum(found[::2])), max(found[1::2])

    def relative(self, energy: float) -> float:
        """The relative error of the whole, given the sum of the squared errors."""
        return float(np.sqrt(np.float64(energy) / pieces.count(self.want) / self.density))


def are_alike(one: Any, other: Any) -> Any:
    """Where they are equal, or both NaN."""
    return (one == other) | ((one != one) & (other != other))

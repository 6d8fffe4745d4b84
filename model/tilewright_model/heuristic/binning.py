"""Cuts each feature into steps, at thresholds that are short enough to read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tilewright_model.heuristic.examples import Examples
from tilewright_model.heuristic.features import Floats, Formula

Bins = NDArray[np.uint8]

_MAX_STEPS = 255


@dataclass(frozen=True)
class Features:
    formulas: tuple[Formula, ...]
    cuts: tuple[Floats, ...]
    """A feature's step `i` holds the values above its cut `i - 1`, up to its cut `i`."""

    @classmethod
    def cut(cls, formulas: Sequence[Formula], examples: Examples) -> "Features":
        return cls(tuple(formulas), tuple(cuts(examples.rows.table([f])[:, 0]) for f in formulas))

    def bins(self, examples: Examples) -> Bins:
        columns = [
            np.searchsorted(own, examples.rows.table([formula])[:, 0]).astype(np.uint8)
            for formula, own in zip(self.formulas, self.cuts, strict=True)
        ]
        return np.column_stack(columns)

    def only(self, kept: Sequence[int]) -> "Features":
        return Features(tuple(self.formulas[i] for i in kept), tuple(self.cuts[i] for i in kept))


def cuts(column: Floats) -> Floats:
    values = np.unique(column)
    below = np.arange(len(values) - 1)
    if len(values) > _MAX_STEPS:
        marks = np.sort(column)[np.arange(1, _MAX_STEPS) * len(column) // _MAX_STEPS]
        below = np.unique(np.searchsorted(values, marks).clip(max=len(values) - 2))
    gaps = zip(values[below].tolist(), values[below + 1].tolist(), strict=True)
    return np.array([_between(low, high) for low, high in gaps])


def _between(low: float, high: float) -> float:
    """A number with few digits, near the middle."""
    middle = low / 2 + high / 2
    for digits in range(1, 16):
        if abs((short := float(f"{middle:.{digits}g}")) - middle) <= (high - low) / 4:
            return short if low <= short < high else low
    return low

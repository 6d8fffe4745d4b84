"""Cases laid out as arrays, with one row for each config of each shape."""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tilewright_core.values import Value
from tilewright_model.heuristic.cases import Case
from tilewright_model.heuristic.features import FeatureRows, Floats

_MAX_ROWS = 150_000
_ALWAYS_KEPT = 4
_NEAR = 1.3
_FAR_SHARE = 0.25
_FEW_ROWS = 10_000


class Examples:
    """A shape's rows are adjacent, fastest first.

    With `thin`, a large set loses most of its rows that are far from their shape's best. They are
    most of the work of fitting, and teach little about which config wins.
    """

    def __init__(self, cases: Sequence[Case], thin: bool = False) -> None:
        numbers: dict[tuple[tuple[str, Value], ...], int] = {}
        rows: list[tuple[int, int, float, float]] = []
        total, rng = sum(len(case.configs) for case in cases), random.Random(0)
        most = max(8, _MAX_ROWS // len(cases)) if total > _MAX_ROWS else total
        for i, case in enumerate(cases):
            own, best_ns = list(zip(case.configs, case.times_ns, strict=True)), case.times_ns[0]
            if thin and total > _FEW_ROWS:
                rest = own[_ALWAYS_KEPT:]
                rest = [r for r in rest if r[1] < _NEAR * best_ns or rng.random() < _FAR_SHARE]
                own = own[:_ALWAYS_KEPT] + rest
            if len(own) > most:
                own = own[: most // 2] + own[most // 2 :: -(-2 * len(own) // most)]
            for config, time_ns in own:
                number = numbers.setdefault(tuple(config.items()), len(numbers))
                rows.append((i, number, time_ns, time_ns / best_ns))
        shape_of, config_of, times_ns, slowdown = map(np.array, zip(*rows, strict=True))
        self.shapes = [case.shape for case in cases]
        self.configs = [dict(items) for items in numbers]
        self.shape_of: NDArray[np.intp] = shape_of
        self.config_of: NDArray[np.intp] = config_of
        self.time_ns: Floats = times_ns
        self.slowdown: Floats = slowdown
        """Each row's time over its shape's best."""
        self.starts = np.searchsorted(shape_of, np.arange(len(cases)))
        self.rows = FeatureRows(self.shapes, self.configs, shape_of, config_of)

    def order(self, scores: Floats) -> NDArray[np.intp]:
        """Row numbers, with each shape's by falling score. A tie goes to the slower."""
        return np.lexsort((-self.slowdown, -scores, self.shape_of))

    def picks(self, scores: Floats) -> NDArray[np.intp]:
        return self.order(scores)[self.starts]

    def shares(self, scores: Floats) -> Floats:
        """The softmax of the scores within each shape."""
        weights = np.exp(scores - np.maximum.reduceat(scores, self.starts)[self.shape_of])
        return np.asarray(weights / np.add.reduceat(weights, self.starts)[self.shape_of])

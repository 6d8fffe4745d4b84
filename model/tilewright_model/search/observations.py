"""A problem's observations as arrays, one entry per config on the grid."""

import math
import statistics
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tilewright_core.sampling import Rows
from tilewright_core.space import Row
from tilewright_model.problem import Observation, Problem
from tilewright_model.search import candidates
from tilewright_model.search.encoding import Floats


@dataclass(frozen=True, eq=False)
class Observations:
    """Fastest first, failures last."""

    rows: Rows
    time_ns: Floats
    """Infinite where the config failed."""
    cost_s: Floats
    """Infinite where the cost is unknown."""
    left_the_build: NDArray[np.bool_]
    """For each parameter, whether two of its values have given the same build."""

    @classmethod
    def of(cls, problem: Problem) -> "Observations":
        groups: dict[Row, list[Observation]] = {}
        for seen in problem.observations:
            if (row := problem.space.row(seen.config)) is not None:
                groups.setdefault(row, []).append(seen)
        time_ns = np.array([_typical([o.time_ns for o in group]) for group in groups.values()])
        cost_s = np.array([_typical([o.cost_s for o in group]) for group in groups.values()])
        order = np.argsort(time_ns, kind="stable")
        rows = candidates.stack(problem.space, list(groups))
        first: dict[str, Row] = {}
        same = np.zeros(rows.shape[1], dtype=bool)
        for row, (seen, *_) in groups.items():
            if seen.build:
                same |= np.not_equal(row, first.setdefault(seen.build, row))
        return cls(rows[order], time_ns[order], cost_s[order], same)

    @property
    def successes(self) -> int:
        return int(np.isfinite(self.time_ns).sum())


def _typical(figures: list[float | None]) -> float:
    usable = [figure for figure in figures if figure is not None and 0 < figure < math.inf]
    return statistics.median(usable) if usable else math.inf

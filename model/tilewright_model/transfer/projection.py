"""Moves another search's results onto today's grid, which may differ from the one it had."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tilewright_core import sampling
from tilewright_core.history import Observation
from tilewright_core.sampling import Rows
from tilewright_core.space import Parameter, Space
from tilewright_core.values import Config, Value
from tilewright_model.search import candidates
from tilewright_model.search.encoding import Floats

# A value with no counterpart today, such as a dropped string, counts as this many doublings away.
_UNRELATED = 2.0


@dataclass(frozen=True, eq=False)
class Projection:
    """One entry per row: fastest first, failures last. Rows may break today's constraints."""

    rows: Rows
    time_ns: Floats
    """Infinite where the config failed."""
    exact: NDArray[np.bool_]
    """Whether no value of the row had to be moved."""
    unknown: list[int]
    """The parameters that no result has. They stand at their default in every row."""

    @property
    def successes(self) -> int:
        return int(np.isfinite(self.time_ns).sum())


def onto(space: Space, default: Config, observations: Sequence[Observation]) -> Projection:
    """Each result at the nearest row. Of several there, the least moved, then fastest, stays."""
    rows = np.zeros((len(observations), len(space.names)), dtype=np.int16)
    moved = np.zeros(len(rows))
    unknown = []
    for i, parameter in enumerate(space.parameters):
        values = [seen.config.get(parameter.name) for seen in observations]
        usual = _nearest(parameter, default.get(parameter.name), 0)[0]
        tags = list(zip(map(type, values), values, strict=True))
        places = {tag: _nearest(parameter, tag[1], usual) for tag in set(tags)}
        codes = {tag: code for code, tag in enumerate(places)}
        table = np.array(list(places.values())).reshape(-1, 2)[list(map(codes.__getitem__, tags))]
        rows[:, i] = table[:, 0]
        moved += table[:, 1]
        if all(value is None for _, value in places):
            unknown.append(i)
    rows = sampling.canonical(space, rows)
    time_ns = np.array([seen.time_ns or math.inf for seen in observations], dtype=np.float64)
    time_ns[~(time_ns > 0)] = math.inf
    order = np.lexsort((time_ns, moved))
    kept = order[np.unique(candidates.keys(rows[order]), return_index=True)[1]]
    kept = kept[np.argsort(time_ns[kept], kind="stable")]
    return Projection(rows[kept], time_ns[kept], moved[kept] == 0, unknown)


def _nearest(parameter: Parameter, value: Value | None, usual: int) -> tuple[int, float]:
    """The position of the value most like `value`, and how far off it is."""
    if value is None:
        # A new parameter's default usually does what the kernel did before it had one.
        return usual, 0.0
    gaps = [gap(value, other) for other in parameter.values]
    least = min(gaps)
    return (gaps.index(least), least) if least < math.inf else (usual, _UNRELATED)


def gap(one: Value, other: Value) -> float:
    if type(one) is type(other) and one == other:
        return 0.0
    if isinstance(one, str) or isinstance(other, str):
        return math.inf
    # asinh is a log for sizes that also takes zero and signs. The added bit ranks 1.0 below 1.
    return abs(math.asinh(one) - math.asinh(other)) / math.log(2) + 1e-6

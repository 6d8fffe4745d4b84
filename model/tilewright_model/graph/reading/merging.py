"""Turns a file's runs into distinct configs, one run at a time."""

import hashlib
import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph.program import LAYOUT_FEATURES, TILE_FEATURES, Configs, Kind
from tilewright_model.graph.reading import limits

FAILED = "The file marks the run as an error."


def sample(count: int, most: int | None, seed: int, keep: int | None = None) -> NDArray[np.intp]:
    """Which of `count` runs to read, in order. `keep` is always among them."""
    if most is None or count <= most:
        return np.arange(count)
    chosen = np.random.default_rng(seed).choice(count, most, replace=False)
    if keep is not None and keep not in chosen:
        chosen[0] = keep
    return np.sort(chosen)


class Merger:
    def __init__(self, kind: Kind, nodes: NDArray[np.int32], runs: int, sampled: int) -> None:
        shape = (TILE_FEATURES,) if kind == "tile" else (len(nodes), LAYOUT_FEATURES)
        dtype = np.dtype(np.float32 if kind == "tile" else np.int8)
        size = sampled * math.prod(shape) * dtype.itemsize
        if size > limits.MAX_HELD_BYTES:
            raise InputError(
                f"Its {sampled:,} configs would take {size / 2**30:.1f} GiB; the limit is "
                f"{limits.MAX_HELD_BYTES >> 30} GiB. Read a sample of them."
            )
        if len(np.unique(nodes)) < len(nodes):
            raise InputError("It lists a configurable node twice.")
        self._kind = kind
        self._nodes = nodes
        # Pages that no distinct config reaches are never touched, and so cost nothing.
        self._features: NDArray[Any] = np.empty((sampled, *shape), dtype)
        self._rows = np.full(runs, -1, np.int32)
        self._lines: dict[bytes, int] = {}

    def add(self, row: int, features: NDArray[Any]) -> None:
        count = len(self._lines)
        self._features[count] = features
        key = hashlib.sha256(self._features[count].tobytes()).digest()
        self._rows[row] = self._lines.setdefault(key, count)

    def configs(
        self,
        times_ns: NDArray[np.float64],
        failed: Collection[int] = (),
        default: int | None = None,
    ) -> Configs:
        """`times_ns` has a time or NaN for each run. `failed` and `default` are runs as well."""
        count, rows = len(self._lines), self._rows
        timed = (rows >= 0) & np.isfinite(times_ns)
        ordered = times_ns[timed][np.lexsort((times_ns[timed], rows[timed]))]
        runs = np.bincount(rows[timed], minlength=count)
        has = runs > 0
        first, many = (np.cumsum(runs) - runs)[has], runs[has]
        medians, spreads = np.full(count, np.nan), np.zeros(count)
        medians[has] = (ordered[first + (many - 1) // 2] + ordered[first + many // 2]) / 2
        spreads[has] = ordered[first + many - 1] - ordered[first]
        lines = sorted({int(rows[row]) for row in failed} - {-1})
        return Configs(
            kind=self._kind,
            features=self._features[:count],
            nodes=self._nodes,
            rows=rows,
            times_ns=medians,
            runs=runs.astype(np.int32),
            spread_ns=spreads,
            failures={line: FAILED for line in lines if not has[line]},
            default=None if default is None or rows[default] < 0 else int(rows[default]),
            run_times_ns=np.where(timed, times_ns, np.nan),
            failed_runs=frozenset(failed),
        )


def default_time_ns(configs: Configs) -> float | None:
    if configs.default is None or not configs.runs[configs.default]:
        return None
    return float(configs.times_ns[configs.default])

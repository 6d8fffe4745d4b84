"""Predicts DBCSR configs for shapes that were never tuned.

The algorithm, the tile and each other parameter are decided in turn. At each step, boosted trees
score the values that can still lead to a legal config, from the launch's geometry and the nearest
shapes' winners. In a full sweep, every timed config counts by how close it came to the best; that
has been tested on synthetic sweeps only.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from tilewright._formats.dbcsr import launch
from tilewright._formats.dbcsr.gpus import GpuLimits
from tilewright._formats.dbcsr.kernels import Sizes
from tilewright._formats.dbcsr.launch import ALGORITHMS, COLUMNS, Ints, Launches, ceil_div
from tilewright_core.progress import OnProgress, ignore
from tilewright_core.values import Config, Value
from tilewright_core.wording import count
from tilewright_model.predict.stepwise import OPEN, Floats, Stepwise, StepwisePlan, TunedShape

_STEPS = (1, 2, 1, 1, 1, 1, 1)
"""The algorithm, the tile, and then each of the other columns."""
_MODEST_TILES_ACROSS = 16
_MODEST_GROUPING = 16
_ALGORITHM = COLUMNS.index("algorithm")


def predict(
    timed: Mapping[Sizes, Sequence[tuple[Config, float]]],
    wanted: Sequence[Sizes],
    gpu: GpuLimits,
    progress: OnProgress = ignore,
) -> dict[Sizes, dict[str, Value]]:
    """`timed` has each shape's configs and times, fastest first. Only legal configs come back."""
    tuned = [
        TunedShape(
            launch.as_rows((sizes, config) for config, _ in results),
            1 / np.array([time_ns for _, time_ns in results]),
        )
        for sizes, results in timed.items()
    ]
    plan = StepwisePlan(
        sizes=3,
        steps=_STEPS,
        finish=partial(_finished, gpu=gpu),
        legal=partial(launch.legal, gpu=gpu),
        describe=partial(_described, gpu=gpu),
    )
    progress(0, "Learning from the tuned shapes")
    doing = f"Predicting {count(len(wanted), 'shape')}"
    rows = Stepwise(plan, tuned).predict(
        np.array(wanted, np.int64), lambda share: progress(share, doing)
    )
    return {(row[0], row[1], row[2]): launch.as_config(row) for row in rows.tolist()}


def _finished(rows: Ints, gpu: GpuLimits) -> Ints:
    """Values that ask for little, so that a row which can be legal most likely is."""
    if (undecided := rows[:, _ALGORITHM] == OPEN).any():
        rows = rows.copy()
        rows[undecided, _ALGORITHM] = ALGORITHMS.index("medium")
        fits = launch.legal(_finished(rows, gpu), gpu)
        rows[undecided & ~fits, _ALGORITHM] = ALGORITHMS.index("largeDB2")
    x = Launches(rows)

    def settle(column: Ints, modest: Ints | int) -> None:
        np.copyto(column, modest, where=column == OPEN)

    tile_n = ceil_div(x.n, _MODEST_TILES_ACROSS)
    tile_n = np.where(x.large, np.clip(x.k // 2, 1, tile_n), tile_n)  # It must fit a slab.
    tile_m = ceil_div(x.m, _MODEST_TILES_ACROSS**2 // ceil_div(x.n, tile_n))
    settle(x.tile_m, np.where(x.tiny, 0, tile_m))
    settle(x.tile_n, np.where(x.tiny, 0, tile_n))
    settle(x.threads, ceil_div(x.tiles, gpu.warp) * gpu.warp)
    settle(x.w, np.where(x.large, x.tile_n, 0))
    settle(x.v, np.where(x.large, x.tile_m, 0))
    settle(x.grouping, _MODEST_GROUPING)
    settle(x.minblocks, 1)
    return np.array([getattr(x, name) for name in COLUMNS]).T


def _described(rows: Ints, gpu: GpuLimits) -> Floats:
    x = Launches(rows)
    m, n, k, w, v = x.m, x.n, x.k, np.maximum(x.w, 1), np.maximum(x.v, 1)
    tile_m, tile_n = np.maximum(x.tile_m, 1), np.maximum(x.tile_n, 1)
    shape = m * n, m * n * k, np.maximum(m, n) * k, m / n
    tile = x.tiles, tile_m * tile_n, tile_m / tile_n, x.tile_rows, -m % tile_m, -n % tile_n
    used = m * n / (x.tiles * tile_m * tile_n), x.tiles / (x.tiles + -x.tiles % gpu.warp)
    block = x.threads - x.tiles, x.loads_a, x.loads_b, x.doubles_per_thread, x.shared_bytes
    loaded = (m + n) * x.depth / ((x.loads_a + x.loads_b) * x.threads)
    slabs = k / w, k % w, n / v, -n % v, m * v / x.threads, m * v / ((m + n) * w)
    resident = (x.minblocks * each for each in (x.threads, x.shared_bytes))
    room = gpu.registers_per_sm / (x.minblocks * x.threads) - 2 * x.doubles_per_thread
    columns = [*rows.T, *shape, *tile, *used, *block, loaded, *slabs, *resident, room]
    return np.stack(columns, axis=1, dtype=np.float64)

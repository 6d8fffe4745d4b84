"""Kernels for the GPU's double, whose costs are chosen."""

import itertools
import time
from pathlib import Path

import torch

import tilewright as tw
from support import gpu

COSTS = {"plain": (8, 14), "cached": (5, 16), "streamed": (9, 10)}
"""Microseconds with a warm and with a cold cache."""


def inputs(shape, rng):
    return rng.standard_normal(shape["n"], "float32"), torch.empty(shape["n"])


def doubling(way):
    us, cold_us = COSTS[way]
    return lambda x, out: gpu.spend(
        us, x, out, cold_us=cold_us, run=lambda: torch.mul(x, 2, out=out)
    )


DECLARED = {
    "device": "gpu",
    "default": {"way": "plain"},
    "inputs": inputs,
    "outputs": [1],
    "reference": lambda x: x * 2,
    "shape_defaults": {"n": 2**12},
}


@tw.kernel(space={"way": list(COSTS)}, **DECLARED)
def on_gpu(shape, config):
    return doubling(config["way"])


def waits(x, out=None):
    return torch.mul(x, 2 + 0 * x[0].item(), out=out)


def elsewhere(x, out=None):
    with torch.cuda.stream(torch.cuda.default_stream()):
        return torch.mul(x, 2, out=out)


@tw.kernel(
    space={"way": ["plain", "waits", "cached"]},
    baseline=waits,
    timing="graph",
    **DECLARED,
)
def awkward(shape, config):
    return waits if config["way"] == "waits" else doubling(config["way"])


@tw.kernel(
    space={"way": list(COSTS)},
    baseline=lambda x: gpu.spend(4, x, cold_us=7),
    **DECLARED,
)
def heating(shape, config):
    """Once, while the search samples `streamed`, has the test throttle the GPU."""
    run, asked, replays = doubling(config["way"]), Path(shape["asked"]), itertools.count()

    def heat():
        if next(replays) == 180 and not (once := asked.with_suffix(".once")).exists():
            once.touch()
            asked.touch()
            while asked.exists():
                time.sleep(0.01)

    if config["way"] != "streamed":
        return run
    return lambda x, out: gpu.spend(
        9, x, out, cold_us=10, run=lambda: (heat(), torch.mul(x, 2, out=out))
    )

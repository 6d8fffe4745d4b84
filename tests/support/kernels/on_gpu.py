"""Kernels for the GPU's double, whose costs are chosen."""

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
    space={"way": ["plain", "waits", "elsewhere", "cached"]},
    baseline=lambda x: waits(x),
    timing="graph",
    **DECLARED,
)
def awkward(shape, config):
    return {"waits": waits, "elsewhere": elsewhere}.get(config["way"]) or doubling(config["way"])

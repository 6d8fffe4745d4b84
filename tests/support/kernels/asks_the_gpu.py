"""Kernels that ask about their GPU from the first line, as libraries do."""

import os

import torch

import tilewright as tw

UNITS = torch.cuda.get_device_properties(0).multi_processor_count
SETTINGS = {
    "inputs": lambda shape, rng: (torch.randn(shape["n"], device="cuda"),),
    "reference": lambda x: x * torch.cuda.get_device_properties(0).multi_processor_count,
    "compile": lambda shape, config, target: str(UNITS).encode(),
    "device": "gpu",
}


@tw.kernel(space={"units": [UNITS]}, default={"units": UNITS}, **SETTINGS)
def by_units(shape, config, binary):
    return lambda x: x * int(binary)


@tw.kernel(
    space={"tile": [1, 2, 4 if os.environ["CUDA_VISIBLE_DEVICES"] else 8]},
    default={"tile": 1},
    **SETTINGS,
)
def by_environment(shape, config, binary):
    return lambda x: x * int(binary)

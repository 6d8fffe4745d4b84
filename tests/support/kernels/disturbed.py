"""A kernel for the GPU's double, whose GPU is disturbed once its winner is being built."""

import os
from pathlib import Path

import pynvml
import torch

import tilewright as tw
from support import gpu
from support.gpu import nvml
from tilewright_worker.devices import monitor

COSTS_US = {"plain": 40, "best": 20, "worst": 60}
OTHER_PID = 5_000_000


@tw.kernel(
    device="gpu",
    space={"way": list(COSTS_US)},
    default={"way": "plain"},
    inputs=lambda shape, rng: (rng.standard_normal(64, "float32"), torch.empty(64)),
    outputs=[1],
    reference=lambda x: x * 2,
)
def disturbed(shape, config):
    folder = Path(os.environ["NVML_DOUBLE"])
    monitor._PATIENCE_S, monitor._LOOK_S = shape["patience_ms"] / 1000, 0.0
    if config["way"] == "best" and not (folder / "disturbed").exists():
        if shape["by"] == "heat":
            nvml.throttle(folder, pynvml.nvmlClocksEventReasonHwThermalSlowdown)
        else:
            nvml.processes(folder, {os.getpid(): 0, OTHER_PID: 80})
        (folder / "disturbed").touch()
        if shape["by"] == "hog":
            raise torch.OutOfMemoryError("CUDA out of memory.")
    us = COSTS_US[config["way"]]
    return lambda x, out: gpu.spend(us, x, out, cold_us=us, run=lambda: torch.mul(x, 2, out=out))

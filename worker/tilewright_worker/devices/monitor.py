"""Keeps samples only from a GPU that runs at its usual speed, and for us alone."""

import os
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import pynvml

from tilewright_core.target import Target
from tilewright_worker.sandbox.faults import DeviceFault

T = TypeVar("T")

_PATIENCE_S = 3.0
_SLOWDOWNS = (
    pynvml.nvmlClocksEventReasonHwSlowdown
    | pynvml.nvmlClocksEventReasonSwThermalSlowdown
    | pynvml.nvmlClocksEventReasonHwThermalSlowdown
    | pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown
)


def undisturbed(target: Target, take: Callable[[], T]) -> T:
    """`take()`, again while the GPU is disturbed. Raises `DeviceFault` if that lasts."""
    uuid = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if target.kind != "cuda" or not uuid.startswith("GPU-"):
        return take()
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        sample = take()
        if not pynvml.nvmlDeviceGetCurrentClocksEventReasons(_gpu(uuid)) & _SLOWDOWNS:
            return sample
        if time.monotonic() > deadline:
            raise DeviceFault("The GPU is throttled.")
        time.sleep(0.05)


@cache
def _gpu(uuid: str) -> Any:
    pynvml.nvmlInit()
    return pynvml.nvmlDeviceGetHandleByUUID(uuid)

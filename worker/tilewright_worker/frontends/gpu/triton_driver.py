"""Triton's driver for a GPU that is not here: it compiles when asked to, and launches nothing."""

import importlib
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from triton import testing
from triton.backends.compiler import GPUTarget
from triton.runtime import Autotuner, JITFunction, driver

from tilewright_core.target import Target
from tilewright_worker.frontends.gpu.properties import GpuProperties
from tilewright_worker.frontends.gpu.stopwatch import Stopwatch
from tilewright_worker.frontends.gpu.swapping import swap


class _AbsentDriver:
    def __init__(self, target: Target, shown: GpuProperties) -> None:
        arch = int(target.arch) if target.kind == "cuda" else target.arch
        self._target, self._shown = GPUTarget(target.kind, arch, shown.triton["warpSize"]), shown
        self.utils = SimpleNamespace(get_device_properties=lambda device: shown.triton)

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        pass

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return self._shown.torch["major"], self._shown.torch["minor"]

    def get_device_interface(self) -> Any:
        return importlib.import_module("torch").cuda

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", 0)

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _all_alike


def _all_alike(*args: Any, **kwargs: Any) -> list[float]:
    return [1.0, 1.0, 1.0]


def _running_once(bench: Callable[..., Any], stopwatch: Stopwatch) -> Callable[..., Any]:
    def once(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(bench).bind(*args, **kwargs).arguments
        time_ms, quantiles = stopwatch(), given.get("quantiles")
        given["fn"]()
        if quantiles is not None:
            return time_ms if len(quantiles) == 1 else [time_ms] * len(quantiles)
        return [time_ms] if given.get("return_mode") == "all" else time_ms

    return once


def install(undo: ExitStack, target: Target, shown: GpuProperties, stopwatch: Stopwatch) -> None:
    for name in ("do_bench", "do_bench_cudagraph"):
        swap(undo, testing, **{name: _running_once(getattr(testing, name), stopwatch)})
    # Triton's own way to swap drivers first looks for a real one, and fails when there is none.
    absent = _AbsentDriver(target, shown)
    swap(undo, driver, _active=absent, _default=absent)
    run = JITFunction.run

    def warm_up_only(self: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        return run(self, *args, grid=grid, warmup=True, **kwargs) if warmup else None

    swap(undo, JITFunction, run=warm_up_only)
    # A choice that was never timed must not reach the user's cache on disk.
    swap(undo, Autotuner, _bench=_all_alike, check_disk_cache=lambda _, key, configs, tune: tune())

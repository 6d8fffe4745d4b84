"""NVIDIA's GPUs, through NVML, which makes no context on any."""

import ctypes
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pynvml

from tilewright_core.target import Target
from tilewright_worker.devices import visible
from tilewright_worker.devices.slot import Slot
from tilewright_worker.devices.toolchain import accelerator_toolchain
from tilewright_worker.sandbox.faults import DeviceFault

log = logging.getLogger(__name__)

VARIABLE = "CUDA_VISIBLE_DEVICES"
_CONTROL_NODE = Path("/dev/nvidiactl")
_SLOWDOWNS = {
    pynvml.nvmlClocksEventReasonHwThermalSlowdown: "it is too hot",
    pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown: "its power supply has applied the brake",
    pynvml.nvmlClocksEventReasonHwSlowdown: "its hardware has slowed it, for heat or power",
}
"""Each halves the clock, or worse. A power cap, idling and locked clocks are normal."""
_LEAST_CLOCK = 0.75
"""Many workstations run a little slower whenever they are warm. This is nvbench's threshold."""
_LEAST_BUSY_PERCENT = 5


def slots(names: list[str] | None) -> list[Slot]:
    """The GPUs and MIG slices that `names` picks. A failure is logged, and spares the others."""
    if names == []:
        return []
    try:
        pynvml.nvmlInit()
        try:
            return list(_slots(names))
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        absent = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
        if error.value not in absent or _CONTROL_NODE.exists():
            log.warning("No NVIDIA GPU will be used, since NVML failed: %s", error)
        return []


def _slots(names: list[str] | None) -> Iterator[Slot]:
    toolchain = accelerator_toolchain(pynvml.nvmlSystemGetDriverVersion())
    barred = 0
    for number in range(pynvml.nvmlDeviceGetCount()):
        index = number - barred
        try:
            gpu = pynvml.nvmlDeviceGetHandleByIndex(number)
        except pynvml.NVMLError_NoPermission:  # Another job's, which CUDA does not count either.
            barred += 1
            continue
        except pynvml.NVMLError as error:
            log.warning("GPU %d will not be used, since NVML failed: %s", index, error)
            continue
        try:
            yield from list(_slots_of(gpu, index, names, toolchain))
        except pynvml.NVMLError as error:
            log.warning("GPU %d will not be used, since NVML failed: %s", index, error)


def _slots_of(gpu: Any, index: int, names: list[str] | None, toolchain: str) -> Iterator[Slot]:
    arch = "".join(map(str, pynvml.nvmlDeviceGetCudaComputeCapability(gpu)))
    if not (parts := _parts(gpu)):
        log.warning("GPU %d will not be used: MIG is on, and it has no slice.", index)
    for suffix, device in parts.items():
        uuid, whole = pynvml.nvmlDeviceGetUUID(device), pynvml.nvmlDeviceGetUUID(gpu)
        if names is None or any(visible.picks(name, index, uuid, whole) for name in names):
            yield Slot(
                f"gpu{index}{suffix}",
                # A slice's name ends in its profile, as in `MIG 1g.10gb`.
                Target("cuda", pynvml.nvmlDeviceGetName(device), toolchain, arch),
                lock=uuid,
                host_file=_library(),
                environment={VARIABLE: uuid, "JAX_PLATFORMS": "cuda,cpu"},
            )


def _parts(gpu: Any) -> dict[str, Any]:
    """The GPU itself, or under MIG its slices, by what each adds to the slot's name."""
    with suppress(pynvml.NVMLError_NotSupported):
        if pynvml.nvmlDeviceGetMigMode(gpu)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            slices = {}
            for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
                with suppress(pynvml.NVMLError_NotFound, pynvml.NVMLError_NoPermission):
                    slices[f"-mig{index}"] = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)
            return slices
    return {"": gpu}


def is_slice(slot: Slot) -> bool:
    return slot.lock.startswith("MIG-")


def _library() -> str:
    """NVML's own file. It must match the driver, so containers have the host's mounted."""
    info = (ctypes.c_void_p * 4)()
    ctypes.CDLL(None).dladdr(ctypes.cast(pynvml.nvmlLib.nvmlShutdown, ctypes.c_void_p), info)
    return os.path.abspath(os.fsdecode(ctypes.string_at(info[0] or 0)))


def _ask(function: Callable[..., Any], *arguments: Any) -> Any:
    """None where NVML does not say, as is common under MIG, in containers and on WSL."""
    try:
        return function(*arguments)
    except (pynvml.NVMLError_GpuIsLost, pynvml.NVMLError_ResetRequired) as error:
        raise DeviceFault(f"The GPU has failed: {error}.") from None
    except pynvml.NVMLError:
        return None


class NvmlSensors:
    def __init__(self, uuid: str) -> None:
        _ask(pynvml.nvmlInit)
        self._device = self._gpu = _ask(pynvml.nvmlDeviceGetHandleByUUID, uuid)
        if self._device and uuid.startswith("MIG-"):  # Slices share their GPU's clock.
            self._gpu = _ask(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, self._device)

    def throttling(self) -> str:
        reasons = self._gpu and _ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons, self._gpu)
        if not reasons:
            return ""
        if cause := next((why for bit, why in _SLOWDOWNS.items() if reasons & bit), ""):
            return cause
        warm, idle = (
            pynvml.nvmlClocksEventReasonSwThermalSlowdown,
            pynvml.nvmlClocksEventReasonGpuIdle,
        )
        if reasons & (warm | idle) == warm:
            now = _ask(pynvml.nvmlDeviceGetClockInfo, self._gpu, pynvml.NVML_CLOCK_SM)
            full = _ask(pynvml.nvmlDeviceGetMaxClockInfo, self._gpu, pynvml.NVML_CLOCK_SM)
            if now and full and now < _LEAST_CLOCK * full:
                return f"it is too hot, and runs at {now} of {full} MHz"
        return ""

    def load_percent(self) -> int:
        rates = self._device and _ask(pynvml.nvmlDeviceGetUtilizationRates, self._device)
        return int(rates.gpu) if rates else 0

    def processes(self) -> set[int]:
        found = self._device and _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, self._device)
        return {process.pid for process in found or ()}

    def busy(self, within_s: float) -> set[int]:
        since_us = int((time.time() - within_s) * 1e6)
        found = self._device and _ask(
            pynvml.nvmlDeviceGetProcessUtilization, self._device, since_us
        )
        return {one.pid for one in found or () if _LEAST_BUSY_PERCENT <= one.smUtil <= 100}

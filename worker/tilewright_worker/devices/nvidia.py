"""NVIDIA's GPUs, as NVML lists them. It makes no context on any."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pynvml

from tilewright_core.target import Target
from tilewright_worker.devices.slot import Slot
from tilewright_worker.devices.toolchain import accelerator_toolchain
from tilewright_worker.devices.visible import is_visible


def slots() -> list[Slot]:
    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return []
    try:
        toolchain = accelerator_toolchain(pynvml.nvmlSystemGetDriverVersion())
        indices = range(pynvml.nvmlDeviceGetCount())
        return [slot for index in indices for slot in _slots_of(index, toolchain)]
    finally:
        pynvml.nvmlShutdown()


def _slots_of(index: int, toolchain: str) -> Iterator[Slot]:
    gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
    arch = "".join(map(str, pynvml.nvmlDeviceGetCudaComputeCapability(gpu)))
    for suffix, device in _parts(gpu).items():
        uuid = pynvml.nvmlDeviceGetUUID(device)
        if is_visible("CUDA_VISIBLE_DEVICES", index, uuid):
            yield Slot(
                f"gpu{index}{suffix}",
                Target("cuda", pynvml.nvmlDeviceGetName(device), toolchain, arch),
                lock=uuid,
                environment={"CUDA_VISIBLE_DEVICES": uuid, "JAX_PLATFORMS": "cuda,cpu"},
            )


def _parts(gpu: Any) -> dict[str, Any]:
    """The GPU itself, or under MIG its slices, by what each adds to the slot's name."""
    with suppress(pynvml.NVMLError_NotSupported):
        if pynvml.nvmlDeviceGetMigMode(gpu)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            slices = {}
            for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
                with suppress(pynvml.NVMLError_NotFound):
                    slices[f".{index}"] = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)
            return slices
    return {"": gpu}

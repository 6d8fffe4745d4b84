"""Finds GPUs and TPU chips, without starting a runtime on any of them."""

from pathlib import Path

from tilewright_core.target import Target
from tilewright_worker.devices import amd, nvidia, visible
from tilewright_worker.devices.slot import Slot, read
from tilewright_worker.devices.toolchain import accelerator_toolchain

_GOOGLE = "0x1ae0"
_TPU_MODELS = {"0x005e": "v4", "0x0062": "v5p", "0x0063": "v5e", "0x006f": "v6e", "0x0076": "v7x"}
"""By PCI device id: the generations on which one process can drive one chip."""


def slots(system: Path = Path("/sys")) -> list[Slot]:
    return [*nvidia.slots(visible.listed(nvidia.VARIABLE)), *amd.slots(system), *_tpus(system)]


def _tpus(system: Path) -> list[Slot]:
    # A v7x chip has two functions at one address, which JAX shows as two devices. One is timed.
    chips = {
        device.name.partition(".")[0]: _TPU_MODELS[number]
        for device in sorted(system.glob("bus/pci/devices/*"))
        if read(device / "vendor") == _GOOGLE and (number := read(device / "device")) in _TPU_MODELS
    }
    names = visible.listed("TPU_VISIBLE_CHIPS")
    return [
        Slot(
            f"tpu{index}",
            Target("tpu", f"TPU {model}", accelerator_toolchain(""), model),
            lock=f"tpu{index}",
            environment={
                "JAX_PLATFORMS": "tpu,cpu",
                "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
                "TPU_VISIBLE_CHIPS": str(index),
                "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1",
                "TPU_PROCESS_BOUNDS": "1,1,1",
            },
        )
        for index, model in enumerate(chips.values())
        if names is None or str(index) in names
    ]

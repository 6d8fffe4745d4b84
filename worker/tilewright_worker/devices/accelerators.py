"""Finds GPUs and TPU chips from the system's own listings, without opening any of them."""

import os
from pathlib import Path

from tilewright_core.target import Target
from tilewright_worker.devices import nvidia
from tilewright_worker.devices.slot import Slot, read
from tilewright_worker.devices.toolchain import accelerator_toolchain
from tilewright_worker.devices.visible import is_visible

_GOOGLE = "0x1ae0"
_TPU_MODELS = {"0x005e": "v4", "0x0062": "v5p", "0x0063": "v5e", "0x006f": "v6e"}
"""By PCI device id: the generations on which one process can drive one chip as one device."""


def slots(system: Path = Path("/sys")) -> list[Slot]:
    return [*nvidia.slots(), *_amd(system), *_tpus(system)]


def _amd(system: Path) -> list[Slot]:
    nodes = sorted(system.glob("class/kfd/kfd/topology/nodes/*"), key=lambda node: int(node.name))
    listings = [read(node / "properties").split() for node in nodes]
    described = [dict(zip(words[::2], words[1::2], strict=False)) for words in listings]
    gpus = [node for node in described if int(node.get("gfx_target_version", 0))]
    allowed = [pair for pair in enumerate(gpus) if is_visible("ROCR_VISIBLE_DEVICES", pair[0])]
    # HIP numbers the GPUs that the runtime below it has left visible, and obeys CUDA's name too.
    variable = f"{'HIP' if 'HIP_VISIBLE_DEVICES' in os.environ else 'CUDA'}_VISIBLE_DEVICES"
    driver = read(system / "module/amdgpu/version") or os.uname().release
    found = []
    for position, (index, gpu) in enumerate(allowed):
        if is_visible(variable, position):
            version, minor = int(gpu["gfx_target_version"]), gpu.get("drm_render_minor", index)
            arch = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            name = read(system / f"class/drm/renderD{minor}/device/product_name")
            name = name or f"AMD {arch} ({gpu.get('simd_count', '?')} SIMDs)"
            only = {"HIP_VISIBLE_DEVICES": "0", "CUDA_VISIBLE_DEVICES": "0"}
            only |= {"ROCR_VISIBLE_DEVICES": str(index), "JAX_PLATFORMS": "rocm,cpu"}
            target = Target("hip", name, accelerator_toolchain(driver), arch)
            found.append(Slot(f"gpu{index}", target, lock=f"amd{minor}", environment=only))
    return found


def _tpus(system: Path) -> list[Slot]:
    devices = sorted(system.glob("bus/pci/devices/*"))
    ids = [read(device / "device") for device in devices if read(device / "vendor") == _GOOGLE]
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
        for index, model in enumerate(_TPU_MODELS[i] for i in ids if i in _TPU_MODELS)
        if is_visible("TPU_VISIBLE_CHIPS", index)
    ]

"""AMD's GPUs: listed as ROCm's runtime lists them, and named and watched through amdsmi.

amdsmi comes with ROCm, whose version it must match, so it cannot be one of our dependencies.
"""

import io
import logging
import os
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from tilewright_core.target import Target
from tilewright_worker.devices import visible
from tilewright_worker.devices.slot import Slot, read
from tilewright_worker.devices.toolchain import accelerator_toolchain

log = logging.getLogger(__name__)

VARIABLE = "TILEWRIGHT_KFD_NODE"
"""Tells a child which GPU to watch, since amdsmi ignores the variables that hide the others."""
_NO_NAMES = ("", "N/A", "AMD Radeon Graphics")
"""The last is what every GPU is called that libdrm's table lacks."""
_HOT_COUNTERS = tuple(
    f"{part}_residency_acc" for part in ("prochot", "socket_thm", "vr_thm", "hbm_thm")
)
"""Each grows while that part's heat holds the clock down. `ppt`, the power cap, is normal."""
_LEAST_CLOCK = 0.75
_COUNTING_S = 0.25
"""The firmware may take 0.1 s to count again."""
_PARTITIONED = ("DPX", "TPX", "QPX", "CPX")


def slots(system: Path) -> list[Slot]:
    gpus = _nodes(system)
    uuids = [f"GPU-{gpu.get('unique_id', 0):016x}" for gpu in gpus]
    allowed = visible.positions(visible.listed("ROCR_VISIBLE_DEVICES"), uuids)
    # HIP numbers the GPUs that the runtime below it has left visible, and obeys CUDA's name too.
    variable = f"{'HIP' if 'HIP_VISIBLE_DEVICES' in os.environ else 'CUDA'}_VISIBLE_DEVICES"
    chosen = visible.positions(visible.listed(variable), [uuids[index] for index in allowed])
    if not chosen:
        return []
    smi = AmdSmi()
    if smi.failure:
        log.warning(
            "Throttling and other users of AMD GPUs will go unnoticed, since amdsmi failed (%s). "
            "It comes with ROCm: pip install /opt/rocm/share/amd_smi",
            smi.failure,
        )
    toolchain = accelerator_toolchain(read(system / "module/amdgpu/version") or os.uname().release)
    found = []
    for index in (allowed[position] for position in chosen):
        gpu = gpus[index]
        version, minor = gpu["gfx_target_version"], gpu.get("drm_render_minor", index)
        arch = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
        only = {"HIP_VISIBLE_DEVICES": "0", "CUDA_VISIBLE_DEVICES": "0", VARIABLE: str(gpu["node"])}
        only |= {"ROCR_VISIBLE_DEVICES": str(index), "JAX_PLATFORMS": "rocm,cpu"}
        found.append(
            Slot(
                f"gpu{index}",
                Target("hip", _name(system, gpu, arch, smi), toolchain, arch),
                lock=f"amd{minor}",
                host_file=f"/dev/dri/renderD{minor}",
                environment=only,
            )
        )
    return found


def _nodes(system: Path) -> list[dict[str, int]]:
    """A GPU that this container or job may not use has no readable properties."""
    found = []
    for node in sorted(system.glob("class/kfd/kfd/topology/nodes/*"), key=lambda n: int(n.name)):
        words = read(node / "properties").split()
        gpu = dict(zip(words[::2], map(int, words[1::2]), strict=False), node=int(node.name))
        if gpu.get("gfx_target_version"):
            found.append(gpu)
    return found


def _name(system: Path, gpu: dict[str, int], arch: str, smi: "AmdSmi") -> str:
    """HIP, and so torch, gives the marketing name. The board's own adds its form factor."""
    place = gpu.get("location_id", 0)
    address = f"{gpu.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.0"
    board = system / "bus/pci/devices" / address
    marketed = smi.ask("gpu_asic_info", smi.handle(gpu["node"])).get("market_name", "")
    # Early versions of amdsmi give an abbreviation or the PCI id.
    names = [marketed if marketed.startswith("AMD ") else "", read(board / "product_name")]
    if not (name := next((name for name in names if name not in _NO_NAMES), "")):
        return f"AMD {arch} ({gpu.get('simd_count', '?')} SIMDs)"
    mode = read(board / "current_compute_partition")
    return name.removesuffix(" OAM") + (f" {mode}" if mode in _PARTITIONED else "")


class AmdSmi:
    def __init__(self) -> None:
        self.failure, self._handles = "", []
        try:
            with redirect_stdout(io.StringIO()):  # Without its library it prints, then raises.
                import amdsmi
            amdsmi.amdsmi_init()
            self.module, self._handles = amdsmi, amdsmi.amdsmi_get_processor_handles()
        except Exception as error:
            self.failure = " ".join(f"{type(error).__name__}: {error}".split())

    def handle(self, node: int) -> Any:
        found = (h for h in self._handles if self.ask("gpu_kfd_info", h).get("node_id") == node)
        return next(found, None)

    def ask(self, what: str, handle: Any, *more: Any, empty: Callable[[], Any] = dict) -> Any:
        """Empty where this GPU or this version of amdsmi does not say."""
        if handle is None or not (function := getattr(self.module, f"amdsmi_get_{what}", None)):
            return empty()
        try:
            return function(handle, *more)
        except self.module.AmdSmiException:
            return empty()


class AmdSensors:
    def __init__(self, node: str) -> None:
        self._smi = AmdSmi()
        self._gpu = self._smi.handle(int(node))
        self._heat, self._hot_until = self._counted_heat(), 0.0

    def _counted_heat(self) -> int:
        # Not `amdsmi_get_violation_status`, which sleeps for up to 0.1 s between two such readings.
        metrics = self._smi.ask("gpu_metrics_info", self._gpu)
        return sum(_number(metrics, name) for name in _HOT_COUNTERS)

    def throttling(self) -> str:
        before, self._heat = self._heat, self._counted_heat()
        if self._heat > before:
            self._hot_until = time.monotonic() + _COUNTING_S
        if time.monotonic() < self._hot_until:
            clock = self._smi.ask("clock_info", self._gpu, self._smi.module.AmdSmiClkType.GFX)
            now, full = _number(clock, "clk"), _number(clock, "max_clk")
            if now < _LEAST_CLOCK * full:
                return f"it is too hot, and runs at {now} of {full} MHz"
        return ""

    def load_percent(self) -> int:
        # The activity of a partition, which has its own node, is that of its whole GPU.
        mode = self._smi.ask("gpu_compute_partition", self._gpu, empty=str)
        if mode in _PARTITIONED:
            return 0
        return _number(self._smi.ask("gpu_activity", self._gpu), "gfx_activity")

    def _listing(self) -> list[dict[str, Any]]:
        return list(self._smi.ask("gpu_process_list", self._gpu, empty=list))

    def processes(self) -> set[int]:
        return {process["pid"] for process in self._listing()}

    def busy(self, within_s: float) -> set[int]:
        """amdsmi keeps no history: these have work on the GPU now."""
        return {process["pid"] for process in self._listing() if _number(process, "cu_occupancy")}


def _number(reading: dict[str, Any], name: str) -> int:
    """amdsmi writes `N/A` for a missing figure."""
    return value if isinstance(value := reading.get(name), int) else 0

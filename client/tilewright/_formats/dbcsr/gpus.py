"""The GPUs that DBCSR has tables for: their limits, and their names in paths."""

import re
from dataclasses import dataclass, replace

from tilewright._formats.base.reading import UNKNOWN_DEVICE, Reading
from tilewright._formats.dbcsr.kernels import KERNEL, TOOL
from tilewright._io.files import File
from tilewright_core.imported import Origin


@dataclass(frozen=True)
class GpuLimits:
    """An SM is a multiprocessor, or a compute unit on AMD. Registers have 32 bits."""

    kind: str = "cuda"
    warp: int = 32
    threads_per_block: int = 1024
    threads_per_sm: int = 2048
    blocks_per_sm: int = 16
    shared_bytes_per_block: int = 49_152
    shared_bytes_per_sm: int = 49_152
    registers_per_thread: int = 255
    registers_per_sm: int = 65_536
    latency_cycles: tuple[int, int] | None = None
    """Of shared and of global memory, where DBCSR assumes any."""


_KEPLER = GpuLimits()
_PASCAL = GpuLimits(blocks_per_sm=32, shared_bytes_per_sm=65_536, latency_cycles=(4, 500))
_CDNA = GpuLimits("hip", warp=64, shared_bytes_per_block=64_000, shared_bytes_per_sm=64_000)
_VEGA = replace(_CDNA, threads_per_sm=1024)
_CDNA3 = replace(_CDNA, blocks_per_sm=32)
GPUS = {
    "K20X": _KEPLER,
    "K40": _KEPLER,
    "K80": replace(_KEPLER, shared_bytes_per_sm=114_688),
    "P100": _PASCAL,
    "V100": replace(_PASCAL, shared_bytes_per_sm=98_304),
    "A100": _PASCAL,
    "H100": _PASCAL,
    "B200": _PASCAL,
    "Vega10": _VEGA,
    "Mi50": _VEGA,
    "Mi100": _CDNA,
    "Mi250": _CDNA,
    "Mi300": _CDNA3,
    "Mi350": _CDNA3,
}
"""Where DBCSR assumes less than the hardware has, as for the A100, the lower figure stands."""

_BY_LOWER_CASE = {name.lower(): name for name in GPUS}
_IN_TEXT = re.compile(rf"(?<![a-z0-9])({'|'.join(_BY_LOWER_CASE)})[acmx]?(?![a-z0-9])")


def named_in(text: str) -> str:
    """DBCSR's name for the GPU that a text such as `Tesla K20Xm` mentions last, if any."""
    found = _IN_TEXT.findall(text.lower())
    return _BY_LOWER_CASE[found[-1]] if found else ""


def origin_of(file: File, reading: Reading, details: str = "{}") -> Origin:
    """No file of DBCSR's names its GPU, so the path has to."""
    device = reading.options.device
    if not device and (table := re.fullmatch(r"parameters_([\w-]+)\.json", file.path.name, re.I)):
        device = _BY_LOWER_CASE.get(table[1].lower(), table[1])
    if not (device := device or named_in(str(file.path))):
        reading.notes.append(
            f"DBCSR files whose paths name no GPU are filed under the device {UNKNOWN_DEVICE!r}. "
            "--device names it."
        )
    kind = GPUS[gpu].kind if (gpu := named_in(device)) else ""
    return Origin(KERNEL, device or UNKNOWN_DEVICE, TOOL, kind, details)

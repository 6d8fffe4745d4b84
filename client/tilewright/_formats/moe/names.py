"""A table's file name, which is all that says what the table is for."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from tilewright._formats.base.reading import UNKNOWN_DEVICE
from tilewright_core.values import Value

KERNEL = "fused_moe"
TILES = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M")
PARAMETERS = (
    *TILES,
    *("SPLIT_K", "num_warps", "num_stages", "num_ctas", "USE_TMA"),
    *("waves_per_eu", "matrix_instr_nonkdim", "kpack", "grf_mode"),
)
"""Both loaders pass a config on as keyword arguments, so any other name fails at the launch."""

_NAME = re.compile(
    r"E=(?P<experts>\d{1,9}),N=(?P<n>\d{1,9}),device_name=(?P<device>[^,]*?)"
    r"(,dtype=(?P<dtype>\w+?))?"
    r"(,block_shape=\[(?P<block_n>\d{1,9}), ?(?P<block_k>\d{1,9})\])?"
    r"(?P<per_channel_quant>,per_channel_quant=True)?(?P<down>_down)?"
    # Browsers and file managers mark a second copy.
    r"( ?\(\d+\)|( -)? copy)?\.json",
    re.IGNORECASE,
)
_KEY = re.compile(r"(\w*_)?E|N|device_name|dtype|block_shape|per_channel_quant", re.IGNORECASE)


@dataclass(frozen=True)
class Loader:
    tool: str
    dtypes: tuple[str, ...]
    """Those that it puts in a name. 16-bit floats have none."""

    def device_name(self, device: str) -> str:
        if self is SGLANG:
            return device.replace(" ", "_")
        name = re.sub(r"[\s/]+", "_", device)
        return "NVIDIA_H200" if "H200" in name.split("_") else name

    def file_name(self, shape: dict[str, Value], device: str) -> str:
        parts = [f"E={shape['experts']},N={shape['n']},device_name={self.device_name(device)}"]
        if dtype := dtype_of(shape):
            parts.append(f"dtype={dtype}")
        if shape.get("block_n") and shape.get("block_k"):
            gap = " " if self is SGLANG else ""
            parts.append(f"block_shape=[{shape['block_n']},{gap}{shape['block_k']}]")
        if shape.get("per_channel_quant") and self is SGLANG:
            parts.append("per_channel_quant=True")
        return ",".join(parts) + ("_down.json" if shape.get("down") else ".json")


VLLM = Loader("vLLM", ("float32", "fp8_w8a8", "fp8_w8a16", "int8_w8a16", "int4_w4a16"))
SGLANG = Loader("SGLang", ("float32", "fp8_w8a8", "int8_w8a8", "int8_w8a16", "int4_w4a16"))


def dtype_of(shape: dict[str, Value]) -> str:
    dtype = str(shape.get("dtype", ""))
    return "" if dtype in ("float16", "bfloat16") else dtype


def other_kind(name: str) -> str:
    """What a table is for, if its name has keys that no fused-MoE table's has."""
    keys = re.findall(r"([A-Za-z_]+)=", unquote(name))
    foreign = [key for key in keys if not _KEY.fullmatch(key)]
    has_experts = any(key.rpartition("_")[2].upper() == "E" for key in keys)
    if "K" in map(str.upper, foreign) and not has_experts:
        kind = re.search(r"dtype=(fp8|int8)", unquote(name))
        return f"a dense {f'block-{kind[1]} ' if kind else ''}GEMM's table"
    if foreign:
        return f"a table for a kernel with {foreign[0]}="
    return "a table for a kernel with no experts" if keys and not has_experts else ""


def parse(name: str) -> tuple[dict[str, Value], str] | None:
    """The shape, less its `tokens`, and the device as its driver would spell it."""
    if not (match := _NAME.fullmatch(unquote(name))):
        return None
    shape: dict[str, Value] = {
        key: int(match[key]) for key in ("experts", "n", "block_n", "block_k") if match[key]
    }
    shape |= {key: True for key in ("per_channel_quant", "down") if match[key]}
    if match["dtype"]:
        shape["dtype"] = match["dtype"].lower()
    return shape, match["device"].replace("_", " ").strip() or UNKNOWN_DEVICE

"""The block shapes that a TPU's tiling rules and VMEM allow."""

from tilewright_core.errors import InputError
from tilewright_core.target import Target
from tilewright_core.values import Shape

VMEM_SHARE = 7 / 8
"""How much of a core's VMEM the kernel may take. XLA keeps some for itself."""
_VMEM_MIB = {"v4": 16, "v5e": 128, "v5p": 64, "v6e": 128, "v7x": 64}
_ITEM_BYTES = {"bfloat16": 2, "float32": 4}
_LANES = [128, 256, 384, 512, 768, 1024, 1536, 2048, 4096]
"""A block's last dimension is a multiple of 128, and the one before it of 8, unless it is whole."""
_ROWS = [16, 32, 64, *_LANES]
_DEFAULT = 512
_MOST_WORK = 2**32
"""Multiplications in a block. Mosaic unrolls them all, so its time to compile grows with them."""


def _sizes(choices: list[int], extent: int) -> list[int]:
    return [size for size in choices if size < extent] + [extent] * (extent <= choices[-1])


def space(shape: Shape, target: Target) -> dict[str, list[int]]:
    for key in "mnk":
        if type(shape[key]) is not int or shape[key] < 1:
            raise InputError(f"pallas-matmul needs a whole {key} above zero, not {shape[key]!r}.")
    if shape["dtype"] not in _ITEM_BYTES:
        raise InputError(f"dtype={shape['dtype']} is not one of {', '.join(_ITEM_BYTES)}.")
    if extra := sorted(set(shape) - {"m", "n", "k", "dtype"}):
        raise InputError(f"pallas-matmul takes m, n, k and dtype, not {extra[0]!r}.")
    # Blocks of a few rows leave the matrix unit idle, so only short matrices are offered them.
    rows = _ROWS if shape["m"] <= 256 else _LANES
    return {
        "block_m": _sizes(rows, shape["m"]),
        "block_n": _sizes(_LANES, shape["n"]),
        "block_k": _sizes(_LANES, shape["k"]),
    }


def constraints(shape: Shape, target: Target) -> list[str]:
    item = _ITEM_BYTES[shape["dtype"]]
    room = int(_VMEM_MIB.get(target.arch, 16) * 2**20 * VMEM_SHARE)
    return [
        # A block that moves has two buffers, and a sum in steps has one more. This is a floor:
        # the compiler adds its own temporaries, and has the last word.
        f"{item} * block_m * block_k * (1 if block_m == m and block_k == k else 2)"
        f" + {item} * block_k * block_n * (1 if block_k == k and block_n == n else 2)"
        f" + {item} * block_m * block_n * (1 if block_m == m and block_n == n else 2)"
        f" + (0 if block_k == k else 4 * block_m * block_n) <= {room}",
        # Full float32 takes six passes of bfloat16.
        f"block_m * block_n * block_k <= {_MOST_WORK // (6 if item == 4 else 1)}",
    ]


def default(shape: Shape, target: Target) -> dict[str, int]:
    return {f"block_{key}": min(_DEFAULT, shape[key]) for key in "mnk"}

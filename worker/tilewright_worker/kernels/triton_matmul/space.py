"""The configs of `triton-matmul` that are worth a trial, for one shape on one GPU."""

from tilewright_core.errors import InputError
from tilewright_core.limits import limits
from tilewright_core.target import Target
from tilewright_core.values import Shape, Value

_ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4}
_LAYOUTS = ("nn", "nt", "tn", "tt")
"""One letter each for A and B: `n` is stored by rows, `t` by columns."""
_BLOCKS = [16, 32, 64, 128, 256]


def _check(shape: Shape) -> None:
    for key in "mnk":
        if type(shape[key]) is not int or shape[key] < 1:
            raise InputError(f"triton-matmul needs a whole {key} above zero, not {shape[key]!r}.")
    for key, choices in (("dtype", tuple(_ITEM_BYTES)), ("layout", _LAYOUTS)):
        if shape[key] not in choices:
            raise InputError(f"{key}={shape[key]} is not one of {', '.join(choices)}.")
    if extra := sorted(set(shape) - {"m", "n", "k", "dtype", "layout"}):
        raise InputError(f"triton-matmul takes m, n, k, dtype and layout, not {extra[0]!r}.")
    m, n, k = (-(-shape[key] // 16) * 16 for key in "mnk")
    if max(m * k, k * n, m * n) >= 2**31:
        raise InputError("triton-matmul takes matrices of under 2**31 elements.")


def bytes_moved(shape: Shape) -> int:
    m, n, k = (int(shape[key]) for key in "mnk")
    return (m * k + k * n + m * n) * _ITEM_BYTES[shape["dtype"]]


def _reads_in_place(shape: Shape, target: Target) -> bool:
    """From Hopper on, tensor cores read aligned 16-bit tiles straight from shared memory."""
    is_recent = target.kind == "cuda" and target.arch in ("90", "100", "103")
    return is_recent and _ITEM_BYTES[shape["dtype"]] == 2 and _aligned(shape)


def worth_padding(m: int, n: int, k: int) -> bool:
    """Whether inputs with odd sizes are first copied into aligned buffers.

    Triton loads unaligned lines one element at a time, and does not pipeline them. A copy costs
    about as much as 256 uses of each element, and a launch about as much as 2**28 products.
    """
    return min(m, n) >= 256 and m * n * k >= 2**28


def _aligned(shape: Shape) -> bool:
    m, n, k, layout = shape["m"], shape["n"], shape["k"], shape["layout"]
    lines = (k if layout[0] == "n" else m), (n if layout[1] == "n" else k)
    return worth_padding(m, n, k) or all(size % 16 == 0 for size in lines)


def _sizes(choices: list[int], extent: int) -> list[int]:
    """The block sizes up to the first that covers the whole extent."""
    return [size for size in choices if size < 2 * extent] or [16]


def _units(target: Target) -> int:
    """About as many multiprocessors as the maker's largest GPUs have."""
    return 304 if target.kind == "hip" else 144


def parameters(shape: Shape, target: Target) -> dict[str, list[int]]:
    _check(shape)
    amd, narrow = target.kind == "hip", _ITEM_BYTES[shape["dtype"]] == 2
    values = {
        "block_m": _sizes(_BLOCKS, shape["m"]),
        "block_n": _sizes(_BLOCKS, shape["n"]),
        "block_k": _sizes(_BLOCKS[1:] if narrow else _BLOCKS[:-1], shape["k"]),
        "split_k": [1, 2, 4, 8, 16],
        "group_m": [1, 4, 8, 16],
        "num_warps": [2, 4, 8],
        "num_stages": [1, 2, 3] if amd else [2, 3, 4, 5],
    }
    if amd and target.arch.startswith("gfx9"):
        values["matrix_instr_nonkdim"] = [16, 32]
    return values


def constraints(shape: Shape, target: Target) -> list[str]:
    room, item, units = limits(target), _ITEM_BYTES[shape["dtype"]], _units(target)
    tiles, threads = "cdiv(m, block_m) * cdiv(n, block_n)", f"{room.warp_size} * num_warps"
    # This is the least that the pipeline keeps; the compile stage checks the real figure. Reading
    # tiles in place holds one more.
    held = "max(1, num_stages - 1)"
    if _reads_in_place(shape, target):
        held = "(num_stages if block_m >= 64 and num_warps >= 4 else num_stages - 1)"
    rules = [
        f"(block_m + block_n) * block_k * {held} <= {room.shared_bytes // item}",
        # Past 128 accumulators a thread has too few registers left, and compiles for ages.
        f"block_m * block_n <= 128 * {threads}",
        # Each warp needs a 16 by 8 piece of its own, or it only repeats another's work.
        "block_m * block_n >= 128 * num_warps",
        # Small tiles reread A and B more often, and pay only while large ones leave units idle.
        f"{tiles} <= {4 * units} or block_m * block_n >= min(m, 128) * min(n, 128)",
        # Splitting k pays only then too, and each part must have a few steps to make.
        f"split_k == 1 or ({tiles} < {units} and {tiles} * split_k <= {4 * units}"
        " and 4 * split_k * block_k <= k)",
        # The order of tiles matters only when they do not all run at once.
        f"group_m == 1 or ({tiles} > {units} and group_m < 4 * cdiv(m, block_m))",
    ]
    if not _aligned(shape):
        # Each unaligned element takes a register for its value, and two for its address.
        rules.append(f"(block_m + block_n) * block_k <= 64 * {threads}")
    if "matrix_instr_nonkdim" in parameters(shape, target):
        rules.append("matrix_instr_nonkdim <= min(block_m, block_n)")
    return rules


def default(shape: Shape, target: Target) -> dict[str, Value]:
    values, amd = parameters(shape, target), target.kind == "hip"
    rows, columns = (min(128, values[key][-1]) for key in ("block_m", "block_n"))
    depth, bands = 32, -(-shape["m"] // rows)
    if _reads_in_place(shape, target):
        # Triton's tutorial and Inductor both list 128 x 256 x 64, for products that fill the GPU.
        depth = 64
        if rows == 128 and shape["n"] > 128 and bands * -(-shape["n"] // 256) >= _units(target):
            columns = 256
    tiles = bands * -(-shape["n"] // columns)
    config: dict[str, Value] = {
        "block_m": rows,
        "block_n": columns,
        "block_k": min(depth, values["block_k"][-1]),
        "split_k": 1,
        "group_m": min(8, 4 * (bands - 1) or 1) if tiles > _units(target) else 1,
        "num_warps": 8 if columns == 256 else 4 if rows * columns >= 512 else 2,
        "num_stages": 2 if amd else 3,
    }
    return config | ({"matrix_instr_nonkdim": 16} if "matrix_instr_nonkdim" in values else {})

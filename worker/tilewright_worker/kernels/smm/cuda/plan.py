"""What a config means for smm.cu: its macros, its shared memory and its grid."""

from tilewright_core.values import Config, Value
from tilewright_worker.kernels.smm.plan import cdiv
from tilewright_worker.kernels.smm.workload import SmmShape

BUFFERS = {"tiny": 0, "shared": 1, "slabs": 2}
VECTOR_BYTES = 16
ENTRY_BYTES = 12


def macros(p: SmmShape, config: Config) -> dict[str, Value]:
    common: dict[str, Value] = {
        "REAL": "double" if p.dtype == "float64" else "float",
        "M": p.m,
        "N": p.n,
        "K": p.k,
        "THREADS": config["threads"],
        "GROUPING": config["grouping"],
        "MINBLOCKS": config["minblocks"],
        "BUFFERS": BUFFERS[config["algorithm"]],
    }
    if config["algorithm"] == "tiny":
        return common
    w, v, a_pitch, b_pitch = _slab(p, config)
    tile = {"TILE_M": config["tile_m"], "TILE_N": config["tile_n"]}
    return common | tile | {"W": w, "V": v, "A_PITCH": a_pitch, "B_PITCH": b_pitch}


def _slab(p: SmmShape, config: Config) -> tuple[int, int, int, int]:
    """The widths of A's and B's slabs, and of their rows in shared memory."""
    w, v, lanes = config["w"] or p.k, config["v"] or p.n, VECTOR_BYTES // p.item_bytes
    # Whole vectors let A be read several values of k at a time, and an odd number of them puts
    # neighbouring rows in different banks.
    a_pitch = (cdiv(w, lanes) | 1) * lanes
    return w, v, a_pitch, cdiv(cdiv(v, config["tile_n"]) * config["tile_n"], lanes) * lanes


def shared_bytes(p: SmmShape, config: Config) -> int:
    if config["algorithm"] == "tiny":
        return 0
    w, _, a_pitch, b_pitch = _slab(p, config)
    buffer = cdiv(p.m, config["tile_m"]) * config["tile_m"] * a_pitch + w * b_pitch
    entries = ENTRY_BYTES * config["grouping"]
    return int(BUFFERS[config["algorithm"]] * buffer * p.item_bytes + entries)


def grid(p: SmmShape, config: Config, count: int) -> tuple[int, int]:
    groups = cdiv(count, config["grouping"])
    if config["algorithm"] == "tiny":
        return cdiv(groups * p.m * p.n, config["threads"]), 1
    return groups, cdiv(p.n, config["v"] or p.n)

"""The columns of DBCSR's derived training tables, under its names and in its order."""

import numpy as np
from numpy.typing import NDArray

from tilewright._formats.dbcsr.gpus import GpuLimits
from tilewright._formats.dbcsr.launch import STACK_SIZE, Ints, Launches, ceil_div

Columns = dict[str, Ints | NDArray[np.float64]]


def columns(algorithm: str, rows: Ints, gpu: GpuLimits | None) -> Columns:
    """All but `perf_scaled`, which comes first. Only `tiny` needs the GPU."""
    x = Launches(rows)
    blocks = ceil_div(STACK_SIZE, x.grouping)
    common: Columns = {
        "mxnxk": x.m * x.n * x.k,
        "size_a": x.m * x.k,
        "size_b": x.k * x.n,
        "size_c": x.m * x.n,
        "sm_desired": ceil_div(blocks, x.minblocks),
    }
    if algorithm.startswith("large"):
        return common | _in_slabs(x) | _tiling(x)
    common |= {"nblks": blocks, "nthreads": blocks * x.threads} | _loading(x)
    if algorithm == "tiny":
        assert gpu
        return common | _tiny(x, blocks, gpu)
    return common | _in_one_piece(x) | _tiling(x)


def _prefixed(prefix: str, **values: Ints) -> Columns:
    return {f"{prefix}_{name}": value for name, value in values.items()}


def _most(*values: Ints) -> Ints:
    return np.asarray(np.max(values, axis=0))


def _loading(x: Launches) -> Columns:
    return _prefixed(
        "ru_tinysmallmed_unroll_factor",
        a=x.loads_a,
        a_total=x.loads_a * x.grouping,
        b=x.loads_b,
        b_total=x.loads_b * x.grouping,
        c_total=x.k * x.grouping,
    )


def _tiling(x: Launches) -> Columns:
    return _prefixed(
        "ru_smallmedlarge",
        cmax=x.tile_columns,
        rmax=x.tile_rows,
        T=x.tile_m * x.tile_n,
        min_threads=x.tiles,
    )


def _in_one_piece(x: Launches) -> Columns:
    return _prefixed(
        "ru_smallmed",
        unroll_factor_c=ceil_div(x.m * x.n, x.threads),
        loop_matmul=x.k * x.tile_m * x.tile_n,
        max_parallel_work=_most(x.grouping, x.m * x.k, x.k * x.n, x.m * x.n),
        smem_per_block=x.shared_bytes,
        regs_per_thread=x.doubles_per_thread,
    )


def _in_slabs(x: Launches) -> Columns:
    a, b, c, tile = x.m * x.w, x.w * x.n, x.m * x.v, x.tile_m * x.tile_n
    return _prefixed(
        "ru_large",
        Pa=a,
        Pb=b,
        unroll_factor_a=x.loads_a,
        unroll_factor_b=x.loads_b,
        unroll_factor_c=ceil_div(c, x.threads),
        loop_matmul=x.w * tile,
        max_concurrent_work=_most(x.grouping, a, b, c, tile),
        n_DB_iter=x.k // (2 * x.w),
        regs_per_thread=x.doubles_per_thread,
        smem_per_block=x.shared_bytes,
    )


def _tiny(x: Launches, blocks: Ints, gpu: GpuLimits) -> Columns:
    by_warps = gpu.threads_per_sm // gpu.warp // ceil_div(x.threads, gpu.warp)
    found = _prefixed(
        "ru_tiny",
        max_parallel_work=_most(x.grouping, x.m * x.k, x.k * x.n, x.m * x.n),
        smem_per_block=x.shared_bytes,
        nsm=ceil_div(blocks, np.minimum(by_warps, gpu.blocks_per_sm)),
    )
    if gpu.latency_cycles:
        shared, far = gpu.latency_cycles
        fetches = 3 + x.loads_a + x.loads_b  # The three are a product's entry in the stack.
        cycles = x.grouping * (far * fetches + shared * (fetches + 3 + 2 * x.k))
        volume = x.m * x.n * x.k
        gflop = 2e-9 * STACK_SIZE * volume * np.maximum(3, 12_500 // volume)  # Of a tuning run.
        found["tiny_estimate_Nmem"] = cycles
        found["tiny_estimate_perf"] = gflop / (blocks * x.threads * cycles)
    return found

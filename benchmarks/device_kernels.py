"""The kernels that `device_steps.py` times, checks and tunes."""

from functools import partial

import torch
import triton
import triton.language as tl

import tilewright as tw
from tilewright import triton as twt


def vectors(count):
    return lambda shape, rng: tuple(torch.randn(shape["n"], device="cuda") for _ in range(count))


@triton.jit
def add_blocks(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@twt.kernel(
    add_blocks,
    space={"BLOCK": [128, 512, 1024, 4096], "num_warps": [1, 2, 4, 8]},
    default={"BLOCK": 128, "num_warps": 4},
    inputs=vectors(3),
    outputs=[2],
    baseline=lambda x, y: x + y,
    bytes=lambda shape: 12 * shape["n"],
)
def add(kernel, x, y, out):
    """It has no reference, on purpose."""
    n = x.numel()
    kernel[(triton.cdiv(n, kernel.config["BLOCK"]),)](x, y, out, n)


@triton.jit(do_not_specialize=["steps"])
def chain(x, out, one, zero, steps):
    at = tl.arange(0, 128)
    values = tl.load(x + at)
    for _ in range(steps):
        values = values * one + zero
    tl.store(out + at, values)


@tw.kernel(
    space={"rival": [False, True]},
    default={"rival": False},
    device="gpu",
    inputs=lambda shape, rng: vectors(2)({"n": 128}, rng),
    outputs=[1],
    reference=lambda x: x,
)
def spin(shape, config):
    """A copy whose time is chosen finely: each step waits for the one before."""
    return partial(_spin, shape["rival_steps" if config["rival"] else "steps"])


def _spin(steps, x, out):
    chain[(1,)](x, out, 1.0, 0.0, steps)


@tw.kernel(
    space={"waits": [False, True]},
    default={"waits": False},
    device="gpu",
    inputs=vectors(1),
    reference=lambda x: x * x[0],
    baseline=lambda x: x.view(16, -1).half() @ x.view(-1, 16).half(),  # cuBLAS needs a workspace.
)
def scaled(shape, config):
    return (lambda x: x * x[0].item()) if config["waits"] else (lambda x: x * x[0])


@tw.kernel(
    space={"forks": [True, False], "joins": [True, False]},
    default={"forks": True, "joins": True},
    device="gpu",
    inputs=vectors(2),
    outputs=[1],
    reference=lambda x: x * 2,
)
def aside(shape, config):
    """Runs on a stream of its own, with or without the waits that this needs."""
    side = torch.cuda.Stream()

    def run(x, out):
        if config["forks"]:
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.mul(x, 2, out=out)
        if config["joins"]:
            torch.cuda.current_stream().wait_stream(side)

    return run


@triton.jit
def expert_gemm(x, weights, out, rows, width, k, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    expert = tl.program_id(2).to(tl.int64)
    down = expert * rows + tl.program_id(0) * 16 + tl.arange(0, 16)
    across, depth = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)
    left = x + down[:, None] * k + depth[None, :]
    right = weights + (expert * width + across)[None, :] * k + depth[:, None]
    total = tl.zeros((16, BLOCK_N), tl.float32)
    for start in range(0, k, BLOCK_K):
        total = tl.dot(tl.load(left + start), tl.load(right + start), total)
    tl.store(out + down[:, None] * width + across[None, :], total.to(out.dtype.element_ty))


def _layer_inputs(shape, rng):
    experts, rows, width, k = shape["experts"], shape["rows"], 2 * shape["n"], shape["k"]
    sizes = (experts, rows, k), (experts, width, k), (experts, rows, width)
    return tuple(torch.randn(size, dtype=torch.float16, device="cuda") for size in sizes)


@twt.kernel(
    expert_gemm,
    space={"BLOCK_N": [64, 128], "BLOCK_K": [64, 128]},
    default={"BLOCK_N": 64, "BLOCK_K": 64},
    constraints=["rows % 16 == 0", "2 * n % BLOCK_N == 0", "k % BLOCK_K == 0"],
    inputs=_layer_inputs,
    outputs=[2],
    reference=lambda x, weights: (x.float() @ weights.float().mT).half(),
)
def layer(kernel, x, weights, out):
    """The first product of a mixture of experts, with the tokens shared out evenly."""
    experts, rows, width = out.shape
    grid = rows // 16, width // kernel.config["BLOCK_N"], experts
    kernel[grid](x, weights, out, rows, width, x.shape[2])

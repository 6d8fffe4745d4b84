"""A copy whose configs go wrong as only a real GPU's can."""

import torch
import triton
import triton.language as tl

import tilewright as tw

CYCLES = {"slow": 100_000, "hang": 40_000_000_000}
"""The second is 20 s or more, and so ends even if nobody ends it."""


@triton.jit
def copy_from(x, out, offset, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + offset + at), at < n)


@tw.kernel(
    space={"fault": ["slow", "address", "hang", "tail", "none"]},
    default={"fault": "slow"},
    device="gpu",
    inputs=lambda shape, rng: tuple(rng.standard_normal((2, shape["n"]), "float32")),
    outputs=[1],
    reference=lambda x: x,
)
def copy(shape, config):
    fault, n = config["fault"], shape["n"]

    def run(x, out):
        torch.cuda._sleep(CYCLES.get(fault, 0))
        copy_from[(1,)](x, out, 2**40 * (fault == "address"), n - (fault == "tail"), n)

    return run

"""A small library with its own launchers, and declarations that only call it."""

import torch
import triton
import triton.language as tl

from tilewright import triton as twt


@triton.jit
def advance(x, state, steps, BLOCK: tl.constexpr):
    """Updates its argument, so a launch that was not undone starts from elsewhere."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(state + at, tl.load(state + at) + tl.load(x + at) * steps)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 64)], key=[])
@triton.heuristics({"TWICE": lambda arguments: True})
@triton.jit
def block_sums(x, sums, BLOCK: tl.constexpr, TWICE: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(x + at)) * (1 + TWICE))


def scan(x, block=32):
    state = torch.ones(len(x) + 8, device=x.device)[8:]
    for steps in (1, 100):
        advance[lambda meta: (len(x) // meta["BLOCK"],)](x, state, steps, block)
        state *= 0.5
    return state, total(x)


def fixed_grid(x, block=32):
    state = torch.zeros_like(x)
    advance[(len(x) // block,)](x, state, 1, BLOCK=block, num_warps=2)
    return state


def total(x):
    sums = x.new_empty(len(x))
    block_sums[lambda meta: (len(x) // meta["BLOCK"],)](x, sums)
    return sums[: len(x) // block_sums.best_config.kwargs["BLOCK"]].sum()


def vector(shape, rng):
    return torch.randn(64, device="cuda")


BLOCKS = {"space": {"BLOCK": [16, 32, 64]}, "default": {"BLOCK": 32}, "inputs": vector}


@twt.kernel(advance, **BLOCKS)
def scanned(x):
    assert x.sum().item() < 1e9  # No graph could hold this.
    return scan(x)


@twt.kernel(advance, reference=lambda x: x, **BLOCKS)
def hard_coded(x):
    return fixed_grid(x)


@twt.kernel(advance, reference=lambda x: x, **BLOCKS)
def handed_on(x, *, config):
    return fixed_grid(x, min(config["BLOCK"], 32))


@twt.kernel(block_sums, inputs=vector, reference=lambda x: 2 * x.sum())
def summed(x, scale=1):
    return total(x) * scale

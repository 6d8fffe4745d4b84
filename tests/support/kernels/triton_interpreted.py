"""A Triton product, with the shape's key `does` for what an interpreter may or may not follow."""

import torch
import triton
import triton.language as tl

from tilewright import triton as twt


@triton.jit
def square(x, y, DOES: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tile = tl.load(x + at)
    product = tl.dot(tile, tile)
    if DOES == "wrong":
        product += 1
    tl.store(y + at, product)


def inputs(shape, rng):
    dtype = getattr(torch, shape["dtype"])
    return torch.randn(16, 16, device="cuda").to(dtype), shape["does"]


@twt.kernel(
    square,
    space={"N": [16]},
    default={"N": 16},
    shape_defaults={"dtype": "float16", "does": "right"},
    inputs=inputs,
    reference=lambda x, does: (x.float() @ x.float()).to(x.dtype),
)
def squared(kernel, x, does):
    y = torch.empty_like(x)
    kernel[(1,)](x, y, does)
    return y

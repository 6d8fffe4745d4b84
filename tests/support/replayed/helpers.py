"""Beside the script, with names that the script has too."""

import triton
import triton.language as tl

OFFSET = tl.constexpr(1.0)


@triton.jit
def shifted(x):
    return x + OFFSET


@triton.jit
def negated(x):
    return -x

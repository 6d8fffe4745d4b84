"""An autotuned kernel and a plain one, which prints its result and how they were launched."""

import json

import torch
import triton
import triton.language as tl


@triton.autotune(
    [triton.Config({"BLOCK": size}, num_warps=1) for size in (32, 64)],
    key=[],
    restore_value=["x"],
    do_bench=lambda call, quantiles: triton.testing.do_bench(call, 0, 0, quantiles=quantiles),
)
@triton.jit
def grow(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, 8 * tl.load(x + at, at < n), at < n)


@triton.jit
def pick(x, picks, out):
    at = tl.arange(0, 16)
    tl.store(out + at, tl.load(x + tl.load(picks + at)))


out, picks = torch.empty(16, device="cuda"), torch.arange(16, device="cuda") * 7
for n in (128, 128, 128, 256):
    x = torch.linspace(-1, 1, n, device="cuda")
    grow[lambda meta, n=n: (triton.cdiv(n, meta["BLOCK"]),)](x, n)
    launched = pick[(1,)](x, picks, out, num_warps=1)
found = {"grow": grow.best_config.all_kwargs(), "pick": {"num_warps": launched.metadata.num_warps}}
print(json.dumps({"sum": float(x.abs().sum() + out.sum()), "configs": found}))

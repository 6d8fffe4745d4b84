"""A script with kernels of its own. Most have a config that is wrong in one way."""

import helpers
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

if __name__ != "__main__":
    raise RuntimeError("A captured script was imported.")

OFFSET = tl.constexpr(2.0)


def listed(name, *values, **options):
    return triton.autotune([triton.Config({name: value}) for value in values], [], **options)


@triton.jit
def shifted(x):
    return helpers.shifted(x) * OFFSET


@listed("BLOCK", 64, 128, 32)
@triton.heuristics({"WHOLE": lambda given: given["n"] == given["BLOCK"]})
@triton.jit
def rows(x, out, stride, n, then: tl.constexpr, BLOCK: tl.constexpr, WHOLE: tl.constexpr):
    """A block of 32 is too short for the longest row."""
    at = tl.arange(0, BLOCK)
    inside = None if WHOLE else at < n
    row = tl.load(x + tl.program_id(0) * stride + at, inside)
    tl.store(out + tl.program_id(0) * n + at, then(shifted(row)), inside)


@listed("FAULT", "none", "order", "scratch", "input", "neighbour", "idle")
@triton.jit
def faulty(x, counts, beside, out, FAULT: tl.constexpr):
    at = tl.arange(0, 64)
    values = tl.load(x + at)
    total = tl.sum(values) if FAULT != "order" else tl.sum(tl.sum(tl.reshape(values, 8, 8), 0))
    tl.store(out + 2 * at, values + total + tl.load(beside + 2 * at))
    if FAULT != "idle":
        tl.store(counts, 0)
    if FAULT == "scratch":
        tl.store(counts + 1, 0)
    if FAULT == "input":
        tl.store(x + at, values + 1)
    if FAULT == "neighbour":
        tl.store(beside + 2 * at, values)


def cleared(given):
    given["total"].zero_()


@triton.autotune(
    [triton.Config({"PARTS": 1}), triton.Config({"PARTS": 4}, pre_hook=cleared)], key=[]
)
@triton.jit
def split_sum(x, total, PARTS: tl.constexpr):
    at = tl.program_id(0) * (256 // PARTS) + tl.arange(0, 256 // PARTS)
    if PARTS == 1:
        tl.store(total, tl.sum(tl.load(x + at)))
    else:
        tl.atomic_add(total, tl.sum(tl.load(x + at)))


def tiled(given):
    given["x"].block_shape = [given["ROWS"], 16]


@triton.autotune([triton.Config({"ROWS": n}, pre_hook=tiled) for n in (8, 16)], key=[])
@triton.jit
def described(x, out, ROWS: tl.constexpr):
    top = tl.program_id(0) * ROWS
    at = (top + tl.arange(0, ROWS))[:, None] * 16 + tl.arange(0, 16)
    tl.store(out + at, 2 * x.load([top, 0]))


def decaying(rate):
    rate = tl.constexpr(rate)

    @triton.jit
    def decay(state, log_gate, picks, SIZE: tl.constexpr = 32):
        at = tl.arange(0, SIZE)
        gate = tl.exp(tl.load(log_gate + tl.load(picks + at)) * rate)
        tl.store(state + at, tl.load(state + at) * (4 + tl.sqrt(1 - gate)))

    return decay


@triton.jit
def route(picks):
    tl.store(picks + tl.arange(0, 32), 31 - tl.arange(0, 32))


@triton.jit
def gather(x, picks, out):
    at = tl.arange(0, 32)
    tl.store(out + at, tl.load(x + tl.load(picks + at)))


@triton.jit
def indirect(address):
    tl.store(address.to(tl.int64).to(tl.pointer_type(tl.float32)), 1.0)


torch.manual_seed(0)
torch.set_default_device("cuda")

for n, calls in {8: 40, 12: 30, 20: 20, 24: 10, 28: 10, 40: 1}.items():
    x, out = torch.randn(4, 64)[:, 1 : n + 1], torch.empty(4, n)
    for _ in range(calls):
        rows[(4,)](x, out, 64, n, helpers.negated)

both = torch.randn(64, 2)
faulty[(1,)](torch.randn(64), torch.zeros(1, dtype=torch.int32), both[:, 0], both[:, 1])
split_sum[lambda meta: (meta["PARTS"],)](torch.randn(256), torch.empty(1))
x = TensorDescriptor.from_tensor(torch.randn(32, 16), [1, 16])
described[lambda meta: (32 // meta["ROWS"],)](x, torch.empty(32, 16))
decaying(0.5)[(1,)](torch.randn(32), -torch.rand(1000) - 0.1, torch.arange(32) * 31)

picks, out = torch.empty(32, dtype=torch.int32), torch.empty(32)
route[(1,)](picks)
gather[(1,)](torch.randn(32), picks, out)
indirect[(1,)](out.data_ptr())

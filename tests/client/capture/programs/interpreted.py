"""Launches kernels in every way, under Triton's interpreter, and prints all that could change."""

import inspect
import multiprocessing
import os
import random
import signal
import sys
import threading

import torch
import triton
import triton.language as tl


@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)


@triton.jit
def gather(gate, token_ids, out, weights, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(gate + tl.load(token_ids + at)) * tl.load(weights + at))


def clear(arguments):
    print("hook")
    arguments["total"].zero_()


def prune(configs, named, **kwargs):
    print("pruning", named["n"])
    return [config for config in configs if config.kwargs["BLOCK"] <= named["n"]]


def bench(call, quantiles):
    call()
    return [-inspect.getclosurevars(call).nonlocals["config"].kwargs["BLOCK"]] * 3


@triton.autotune(
    [triton.Config({"BLOCK": size}, pre_hook=clear) for size in (16, 32, 256)],
    key=["n"],
    prune_configs_by={"early_config_prune": prune},
    do_bench=bench,
)
@triton.heuristics({"EVEN": lambda a: print(a["BLOCK"]) or a["n"] % a["BLOCK"] == 0})
@triton.jit
def add_up(x, total, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at, mask=at < n, other=0)))


def doubled(x, out=None):
    out = torch.empty_like(x) if out is None else out
    double[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, x.numel(), BLOCK=64)
    return out


class Double(torch.autograd.Function):
    forward = staticmethod(lambda context, x: doubled(x))
    backward = staticmethod(lambda context, gradient: doubled(gradient.contiguous()))


def worker(size):
    for _ in range(3):
        doubled(torch.ones(size))
    os._exit(0)


def main():
    torch.manual_seed(0)
    random.seed(0)
    x = torch.randn(100, requires_grad=True)
    Double.apply(x).sum().backward()
    doubled(x.detach()[1:], x.detach()[1:])
    double.warmup(x, x, 100, BLOCK=64, grid=(1,))
    (thread := threading.Thread(target=doubled, args=(torch.ones(100),))).start()
    thread.join()
    for method, size in (("fork", 100), ("spawn", 7)):
        (
            process := multiprocessing.get_context(method).Process(target=worker, args=(size,))
        ).start()
        process.join()
    gate, out = -0.123456789 - torch.rand(128), torch.full((16,), 7654321.0)
    weights = torch.ones(1 << 17, dtype=torch.int8)
    gather[(1,)](gate, torch.arange(100, 116), out, weights, BLOCK=16)
    total = torch.ones(1)
    for _ in range(2):
        add_up[lambda meta: (triton.cdiv(80, meta["BLOCK"]),)](x.detach(), total, 80)
    print(x.grad.sum(), x.sum(), out.sum(), total, torch.rand(1), random.random(), flush=True)
    print("to standard error", file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()

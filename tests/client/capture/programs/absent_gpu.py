"""Needs an H100, or to be shown one."""

import collections
import sys

import torch
import triton
import triton.language as tl
from torch._subclasses import FakeTensorMode
from triton.runtime import Autotuner
from triton.tools.tensor_descriptor import TensorDescriptor

import tilewright._runtime.hooks

Pair = collections.namedtuple("Pair", "first second")
CONFIGS = [triton.Config({"BLOCK": b}, num_warps=w) for b in (32, 64) for w in (2, 4)]


@triton.jit
def fill(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), tl.arange(0, BLOCK))


@triton.jit
def take(g, index, out, tag, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(g + tl.load(index + at)))


@triton.jit
def negate(x):
    return -x


@triton.jit
def odd_kinds(pair, bias, floor, seed, ACT: tl.constexpr, KIND: tl.constexpr):
    tl.store(pair.second, ACT(tl.load(pair.first)).to(KIND))


def shape_tiles(arguments):
    arguments["source"].block_shape = [arguments["BLOCK"], 16]


@triton.autotune([triton.Config({"BLOCK": b}, pre_hook=shape_tiles) for b in (16, 32)], key=[])
@triton.jit
def tiled(source, out, BLOCK: tl.constexpr):
    tl.store(out, tl.sum(source.load([0, 0])))


@triton.jit
def tunable(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, 0, mask=at < n)


@triton.autotune(CONFIGS, key=[])
@triton.jit
def forward(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 0, mask=True)


@triton.autotune(CONFIGS, key=[])
@triton.jit
def told(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 0, mask=True)


@triton.autotune([triton.Config({}, pre_hook=lambda a: a["x"].add_(1))], key=[])
@triton.jit
def strange_hook(x):
    tl.store(x, 0)


@triton.jit
def strange_argument(x):
    pass


@triton.heuristics({"WIDE": lambda a: a["num_warps"] > 4})
@triton.jit
def by_warps(x, WIDE: tl.constexpr):
    for _ in range(4):
        tl.store(x, 0)


class Subclass(Autotuner):
    def run(self, *args, **kwargs):
        assert self.configs and len(self.cache) < 2
        return super().run(*args, **kwargs)


assert torch.cuda.get_device_capability() == (9, 0)
assert torch._C._cuda_getCurrentRawStream(0) == 0  # bitsandbytes and vLLM call it.
g, out = -torch.rand(2_000_000) - 1, torch.empty(16, device="cuda")
index = torch.empty(16, dtype=torch.int32, device="cuda")
fill[(1,)](index, BLOCK=16)
take[(1,)](g, torch.arange(16), out, 1, BLOCK=16)
take[(1,)](g, index.flip(0) + 1, out, 2, BLOCK=16)
take[(1,)](g.to("meta"), index.to("meta"), out.to("meta"), 3, BLOCK=16)
with FakeTensorMode():
    take[(1,)](torch.empty(9, 9).T, torch.arange(16), torch.empty(16), 4, BLOCK=16)
int(index[0])
largest = torch.randn(2048, 1024, device="cuda").argmax(1)
assert largest.tolist()[0] == int(largest[0]) == len(largest.nonzero())
take[(1,)](g, largest, out, 6, BLOCK=16)
take[(1,)](g, index.zero_(), out, 5, BLOCK=16)

odd_kinds[(1,)](Pair(out[1:], out), None, float("-inf"), 2**63, negate, tl.float16)
tiled[(1,)](TensorDescriptor.from_tensor(torch.ones(64, 16), [1, 1]), out)
tuner = Subclass(tunable, tunable.arg_names, CONFIGS, [], None, None)
for n in (1000, 1000, 3000):
    tuner[lambda meta, n=n: (triton.cdiv(n, meta["BLOCK"]),)](torch.empty(n), n)
forward[(1,)](out)
backward_that_never_runs = [lambda: forward.best_config.kwargs["BLOCK"]]
blocks = []
told[lambda meta: blocks.append(meta["BLOCK"]) or (1,)](out)
assert blocks == [32]


def keep(arguments):
    blocks.append(arguments["BLOCK"])
    return 1


@triton.jit
def sharing(x, BLOCK: tl.constexpr, ONE: tl.constexpr = 1):
    tl.store(x + tl.arange(0, BLOCK), 0, mask=True)


hooked = [triton.Config(config.kwargs, config.num_warps, pre_hook=keep) for config in CONFIGS]
by_pick, by_list, by_cache, by_helper, by_hook, by_heuristic = (
    triton.autotune(hooked if way == "hook" else CONFIGS, key=[way])(
        triton.heuristics({"ONE": keep})(sharing) if way == "heuristic" else sharing
    )
    for way in ("pick", "list", "cache", "helper", "hook", "heuristic")
)
assert len(by_list.configs) == 4
for kernel in (by_pick, by_list, by_cache, by_hook, by_heuristic):
    kernel[(1,)](out)
by_helper[lambda meta: (keep(meta),)](out)
assert blocks == [32] * 4
assert by_pick.best_config in dict(by_cache.cache).values()
strange_hook[(1,)](counter := torch.zeros(1))
assert counter.item() == 1
strange_argument[(1,)](object())
by_warps[(1,)](out, num_warps=8)
assert f"{triton.testing.do_bench(lambda: None):.1f}" == "nan"
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    fill[(1,)](index, BLOCK=16)
torch._TorchCompileWrapper(lambda graph, inputs: graph, None, None, None)
for listener in tilewright._runtime.hooks.on_tuned:
    for m in (4, 4, 8):
        listener("smm", {"m": m})
sys.exit(3)

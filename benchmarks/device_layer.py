"""One Gated DeltaNet block's prefill, from fla's and Liger's kernels. It knows nothing of tuning.

It saves its times and its output to the file that it is given.
"""

import argparse
import statistics
import time

import torch
from fla.ops.gated_delta_rule import chunk_gated_delta_rule
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction
from torch.nn import Linear, functional


class Block(torch.nn.Module):
    def __init__(self, heads, head_size):
        super().__init__()
        self.heads, width = heads, heads * head_size
        self.norm = torch.nn.Parameter(torch.ones(width))
        self.q, self.k, self.v, self.gate, self.out = (Linear(width, width) for _ in range(5))
        self.decay, self.beta = Linear(width, heads), Linear(width, heads)

    def forward(self, x):
        normed = LigerRMSNormFunction.apply(x, self.norm, 1e-6)
        q, k, v = (f(normed).unflatten(-1, (self.heads, -1)) for f in (self.q, self.k, self.v))
        decay = functional.logsigmoid(self.decay(normed).float()) / 16
        beta = self.beta(normed).sigmoid()
        mixed, _ = chunk_gated_delta_rule(q, k, v, decay, beta, use_qk_l2norm_in_kernel=True)
        return self.out(LigerSiLUMulFunction.apply(self.gate(normed), mixed.flatten(2)))


def step_ms(block, x):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    block(x)
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--tiny", action="store_true")
    options = parser.parse_args()
    # Triton's interpreter, which runs the tiny one, cannot multiply bfloat16.
    batch, tokens, heads, head_size, steps, dtype = (
        (1, 16, 1, 32, 2, torch.float16) if options.tiny else (4, 4096, 16, 128, 50, torch.bfloat16)
    )
    torch.manual_seed(0)
    block = Block(heads, head_size).to("cuda", dtype)
    x = torch.randn(batch, tokens, heads * head_size).to("cuda", dtype)
    started = time.perf_counter()
    output = block(x)[:, -256:].float().cpu()
    first_s = time.perf_counter() - started
    steady_ms = statistics.median(step_ms(block, x) for _ in range(steps))
    torch.save({"first_s": first_s, "step_ms": steady_ms, "output": output}, options.out)


if __name__ == "__main__":
    main()

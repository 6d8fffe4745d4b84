"""Layers of fla and Liger, forward and backward. It knows nothing of tuning.

It prints a line for each layer: its name, and the sums of its results and of its gradients.
"""

import json
import sys

import torch
from fla.modules.activations import logsigmoid, swiglu
from fla.modules.norm.l2norm import l2norm
from fla.ops.gated_delta_rule import chunk_gated_delta_rule
from fla.ops.hgrn import fused_recurrent_hgrn
from fla.ops.utils import chunk_local_cumsum
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.kl_div import LigerKLDivLossFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.relu_squared import LigerReLUSquaredFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.softmax import LigerSoftmaxFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction


def new(*sizes):
    return torch.randn(*sizes, device=sys.argv[1])


def gate(*sizes):
    return torch.nn.functional.logsigmoid(new(*sizes))


def layers():
    yield "l2norm", l2norm, new(6, 32)
    yield "l2norm, longer", l2norm, new(9, 32)
    yield "logsigmoid", logsigmoid, new(3, 32)
    yield "swiglu", swiglu, new(3, 32), new(3, 32)
    yield "recurrent", fused_recurrent_hgrn, new(1, 4, 32), gate(1, 4, 32)
    ends = torch.tensor([0, 5, 24], device=sys.argv[1])
    yield "cumsum", lambda g: chunk_local_cumsum(g, 16, cu_seqlens=ends), gate(1, 24, 2)
    yield "softmax", LigerSoftmaxFunction.apply, new(3, 24)
    yield "silu", LigerSiLUMulFunction.apply, new(3, 24), new(3, 24)
    yield "relu", LigerReLUSquaredFunction.apply, new(3, 24)
    yield "rms", lambda *given: LigerRMSNormFunction.apply(*given, 1e-6), new(3, 32), new(32)
    norm = LigerLayerNormFunction.apply
    yield "layer norm", lambda *given: norm(*given, 1e-6), new(3, 32), new(32), new(32)
    truth = new(3, 24).softmax(1)
    yield "kl", lambda x: LigerKLDivLossFunction.apply(x, truth), new(3, 24).log_softmax(1)
    labels = torch.tensor([3, -100, 17], device=sys.argv[1])
    yield "entropy", lambda x: LigerCrossEntropyFunction.apply(x, labels, None), new(3, 24)
    if "--all" in sys.argv:  # Triton's interpreter miscomputes bfloat16.
        q, k, v = (new(1, 128, 2, 32).bfloat16() for _ in range(3))
        beta = new(1, 128, 2).sigmoid().bfloat16()
        yield "delta rule", chunk_gated_delta_rule, q, k, v, gate(1, 128, 2), beta


torch.manual_seed(0)
for name, layer, *given in layers():
    leaves = [tensor.requires_grad_() for tensor in given]
    result = layer(*(leaf * 1 for leaf in leaves))
    result = result[0] if isinstance(result, tuple) else result
    found = [result.detach().clone()]
    if result.requires_grad:
        found += torch.autograd.grad(result, leaves, torch.randn_like(result))
    print(json.dumps([name, [float(tensor.abs().sum()) for tensor in found]]))

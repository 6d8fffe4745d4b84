"""`smm`: stacks of small matrix products, C[c] += A[a] x B[b] over an index list."""

from dataclasses import replace
from types import ModuleType

from tilewright_core.kernel import kernel
from tilewright_core.target import Target
from tilewright_core.values import Config, Shape
from tilewright_worker.frontends.c import CFunction, compile_c, load_c
from tilewright_worker.frontends.cuda.launch import CudaFunction
from tilewright_worker.kernels.smm import cuda, space, workload
from tilewright_worker.kernels.smm.cuda import space as cuda_space
from tilewright_worker.kernels.smm.cuda import workload as cuda_workload
from tilewright_worker.kernels.smm.generate import generate

__all__ = ["generate", "smm", "smm_cuda"]


def _space(target: Target) -> ModuleType:
    return cuda_space if target.kind == "cuda" else space


def _compile(shape: Shape, config: Config, target: Target) -> bytes:
    if target.kind == "cuda":
        return cuda.build(shape, config, target)
    # The generator has already unrolled and scheduled, so -O3 would only add compile time.
    return compile_c(generate(shape, config, target.arch, "smm"), flags=["-O2"])


@kernel(
    space=lambda shape, target: _space(target).parameters(shape, target),
    constraints=lambda shape, target: _space(target).constraints(shape, target),
    default=lambda shape, target: _space(target).default(shape, target),
    shape_defaults={"dtype": "float64"},
    inputs=workload.inputs,
    inplace=[2],
    reference=workload.reference,
    flops=workload.flops,
    compile=_compile,
    device=("cpu", "cuda"),
)
def smm(shape: Shape, config: Config, binary: bytes) -> CFunction | CudaFunction:
    """Returns `f(a, b, c, stack, count)`."""
    # Only the CUDA form has a choice of algorithm.
    return cuda.load(shape, config, binary) if "algorithm" in config else load_c(binary, "smm")


smm_cuda = replace(
    smm,
    inputs=cuda_workload.inputs,
    reference=cuda_workload.reference,
    flops=cuda_workload.flops,
    bytes=cuda_workload.bytes_moved,
)
"""What `smm` is on a GPU, where its stack must be longer."""

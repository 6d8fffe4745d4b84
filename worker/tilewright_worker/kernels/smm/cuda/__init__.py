"""`smm` on NVIDIA GPUs."""

from pathlib import Path

from tilewright_core.target import Target
from tilewright_core.values import Config, Shape
from tilewright_worker.frontends.cuda.compiler import compile_cuda
from tilewright_worker.frontends.cuda.launch import CudaFunction, load_cuda
from tilewright_worker.kernels.smm.cuda import plan
from tilewright_worker.kernels.smm.workload import SmmShape

SOURCE = Path(__file__).with_name("smm.cu")


def build(shape: Shape, config: Config, target: Target) -> bytes:
    p = SmmShape.of(shape)
    return compile_cuda(
        SOURCE,
        "smm",
        target,
        block=config["threads"],
        shared_bytes=plan.shared_bytes(p, config),
        defines=plan.macros(p, config),
    )


def load(shape: Shape, config: Config, binary: bytes) -> CudaFunction:
    p = SmmShape.of(shape)
    return load_cuda(binary, lambda a, b, c, stack, count: plan.grid(p, config, count))

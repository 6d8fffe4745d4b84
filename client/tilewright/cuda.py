"""CUDA C++ kernels: `compile` one without a GPU, and `load` it as a callable on torch tensors."""

from tilewright_worker.frontends.cuda.compiler import compile_cuda as compile
from tilewright_worker.frontends.cuda.launch import load_cuda as load

__all__ = ["compile", "load"]

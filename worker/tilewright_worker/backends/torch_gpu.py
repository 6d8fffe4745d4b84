"""NVIDIA and AMD GPUs, through torch's tensors."""

from typing import Any

import numpy as np

from tilewright_core.errors import InputError
from tilewright_core.target import Target


class Gpu:
    def __init__(self, target: Target) -> None:
        import torch

        if not getattr(torch.version, target.kind):
            maker = "CUDA" if target.kind == "cuda" else "ROCm"
            raise InputError(
                f"torch {torch.__version__} cannot use this worker's GPU. "
                f"Install a {maker} build of torch that suits the driver."
            )
        self._torch: Any = torch

    def self_test(self) -> None:
        ones = self._torch.ones((64, 64), device="cuda")
        if not bool((ones @ ones == 64).all()):
            raise RuntimeError("a small matrix product came out wrong")

    def place(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value = self._torch.from_numpy(value)
        return value.to("cuda") if isinstance(value, self._torch.Tensor) else value

    def finish(self, result: Any) -> None:
        self._torch.cuda.synchronize()

"""NVIDIA and AMD GPUs, through torch's tensors."""

from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.target import Target
from tilewright_worker.child.checking import arrays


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
        """Keeps strides and alignment, which `Tensor.to` does not."""
        if arrays.is_jax(value) or not arrays.is_array(value):
            return value.to("cuda") if arrays.is_tensor(value) else value
        if arrays.is_on_device(value):
            return value
        tensor = value if arrays.is_tensor(value) else arrays.to_tensor(value)
        return arrays.on_gpu(tensor, "cuda", arrays.lead(value)).array

    def finish(self, result: Any) -> None:
        self._torch.cuda.synchronize()

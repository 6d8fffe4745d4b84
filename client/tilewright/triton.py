"""Tunes existing Triton kernels: `kernel` declares one, and `configs` hands its winners back."""

from tilewright._workflows.triton_configs import configs
from tilewright_worker.frontends.triton.declare import kernel

__all__ = ["configs", "kernel"]

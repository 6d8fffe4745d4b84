"""Tunes existing Triton kernels: `kernel` declares one, and `configs` hands its winners back."""

from tilewright_worker.backends.triton.declare import kernel
from tilewright_worker.backends.triton.winners import configs

__all__ = ["configs", "kernel"]

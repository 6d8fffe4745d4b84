"""Kernels that ship with Tilewright, and those that other packages offer."""

from tilewright_core.registry import Registry

KERNELS = Registry(
    "kernel",
    {
        "smm": "tilewright_worker.kernels.smm:smm",
        "triton-matmul": "tilewright_worker.kernels.triton_matmul:triton_matmul",
        "pallas-matmul": "tilewright_worker.kernels.pallas_matmul:pallas_matmul",
    },
    group="tilewright.kernels",
)
VERSIONS = {
    "smm": "0c8d1d35c73229ec",
    "triton-matmul": "8799e3d76365e8ab",
    "pallas-matmul": "878687e3ccd46e1d",
}
"""Results are stored under these. Change one only when some config comes to run other code."""

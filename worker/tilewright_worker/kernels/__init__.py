"""Kernels that ship with Tilewright, and those that other packages offer."""

from tilewright_core.registry import Registry

KERNELS = Registry(
    "kernel",
    {
        "smm": "tilewright_worker.kernels.smm:smm",
        "triton-matmul": "tilewright_worker.kernels.triton_matmul:triton_matmul",
        "pallas-matmul": "tilewright_worker.kernels.pallas_matmul:pallas_matmul",
        "vllm-moe": "tilewright_worker.kernels.moe:vllm_moe",
        "sglang-moe": "tilewright_worker.kernels.moe:sglang_moe",
    },
    group="tilewright.kernels",
)
VERSIONS = {
    "smm": "0c8d1d35c73229ec",
    "triton-matmul": "8799e3d76365e8ab",
    "pallas-matmul": "878687e3ccd46e1d",
    "vllm-moe": "3f6a1c9be2d04a75",
    "sglang-moe": "b81d57e0c4a9f326",
}
"""Results are stored under these. Change one only when some config comes to run other code."""
FORMS = {("smm", "cuda"): ("tilewright_worker.kernels.smm:smm_cuda", "5d1e7a40c2b9f638")}
"""On these kinds of device a kernel is timed on other inputs: its place, and its own version."""


def version_of(name: str, kind: str) -> str:
    return FORMS[name, kind][1] if (name, kind) in FORMS else VERSIONS[name]

"""`vllm-moe` and `sglang-moe`: the installed package's own fused-MoE kernel, as a layer runs it."""

from tilewright_core.kernel import Kernel
from tilewright_worker.extras import require


def __getattr__(name: str) -> Kernel:
    """Each is declared when it is asked for, since the other's package may be missing."""
    if name not in ("vllm_moe", "sglang_moe"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require("triton", "triton")
    from tilewright_worker.kernels.moe import declare, packages

    package = packages.Vllm() if name == "vllm_moe" else packages.Sglang()
    globals()[name] = kernel = declare.declared(name.replace("_", "-"), package)
    return kernel

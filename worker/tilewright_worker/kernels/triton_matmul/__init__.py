"""`triton-matmul`: C = A x B on an NVIDIA or AMD GPU, summed in float32."""

from typing import Any

import numpy as np

from tilewright_core.values import Shape
from tilewright_worker.extras import require
from tilewright_worker.frontends.triton.declare import kernel
from tilewright_worker.kernels.triton_matmul import space

require("triton", "triton")

from tilewright_worker.kernels.triton_matmul import passes  # noqa: E402
from tilewright_worker.kernels.triton_matmul.gemm import gemm  # noqa: E402


def _inputs(shape: Shape, rng: np.random.Generator) -> tuple[Any, ...]:
    import torch

    m, n, k, dtype = shape["m"], shape["n"], shape["k"], getattr(torch, shape["dtype"])
    generator = torch.Generator("cuda").manual_seed(int(rng.integers(2**63)))

    def matrix(rows: int, columns: int, layout: str) -> Any:
        size = (rows, columns) if layout == "n" else (columns, rows)
        values = torch.randn(size, dtype=dtype, device="cuda", generator=generator)
        return values if layout == "n" else values.T

    a, b = matrix(m, k, shape["layout"][0]), matrix(k, n, shape["layout"][1])
    return a, b, torch.empty((m, n), dtype=dtype, device="cuda")


@kernel(
    gemm,
    name="triton-matmul",
    space=space.parameters,
    constraints=space.constraints,
    default=space.default,
    shape_defaults={"dtype": "float16", "layout": "nn"},
    inputs=_inputs,
    outputs=[2],
    reference=lambda a, b: (a.float() @ b.float()).to(a.dtype),
    baseline=lambda a, b: a @ b,
    bytes=space.bytes_moved,
    flops=lambda shape: 2 * shape["m"] * shape["n"] * shape["k"],
)
def triton_matmul(kernel: Any, a: Any, b: Any, c: Any) -> None:
    import torch

    (m, n), config = c.shape, kernel.config
    split_k = config["split_k"]
    partials = c.new_empty((split_k, m, n), dtype=torch.float32) if split_k > 1 else None
    grid = (-(-m // config["block_m"]) * -(-n // config["block_n"]), split_k)
    kernel[grid](*passes.arguments(a, b, c, partials))
    if split_k > 1:
        passes.sum_partials(partials, c, split_k)

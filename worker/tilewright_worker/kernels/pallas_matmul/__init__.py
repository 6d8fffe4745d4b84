"""`pallas-matmul`: C = A x B on a TPU, summed in float32. Only running it imports JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilewright_core.kernel import kernel
from tilewright_core.target import Target
from tilewright_core.values import Config, Shape
from tilewright_worker.extras import require
from tilewright_worker.kernels.pallas_matmul import blocks


def _operands(shape: Shape) -> list[tuple[int, int]]:
    return [(shape["m"], shape["k"]), (shape["k"], shape["n"])]


def _inputs(shape: Shape, rng: np.random.Generator) -> tuple[Any, ...]:
    require("jax", "tpu")
    import jax.numpy as jnp

    dtype = jnp.dtype(shape["dtype"])
    return tuple(rng.standard_normal(size, np.float32).astype(dtype) for size in _operands(shape))


def _reference(a: Any, b: Any) -> Any:
    import jax.numpy as jnp

    return jnp.matmul(a, b, precision="highest", preferred_element_type="float32").astype(a.dtype)


def _baseline(a: Any, b: Any) -> Any:
    import jax.numpy as jnp

    from tilewright_worker.kernels.pallas_matmul.gemm import precision

    return jnp.dot(a, b, precision=precision(a.dtype))


def _bytes(shape: Shape) -> int:
    m, n, k = (int(shape[key]) for key in "mnk")
    return (m * k + k * n + m * n) * (4 if shape["dtype"] == "float32" else 2)


def _function(config: Config) -> Callable[..., Any]:
    require("jax", "tpu")
    from tilewright_worker.kernels.pallas_matmul.gemm import matmul

    return partial(matmul, **config)


def _compile(shape: Shape, config: Config, target: Target) -> bytes:
    function = _function(config)
    import jax

    from tilewright_worker.frontends.jax.ahead import compile_for

    operands = [jax.ShapeDtypeStruct(size, shape["dtype"]) for size in _operands(shape)]
    return compile_for(target, function, *operands)


@kernel(
    name="pallas-matmul",
    device="tpu",
    backend="jax",
    space=blocks.space,
    constraints=blocks.constraints,
    default=blocks.default,
    shape_defaults={"dtype": "bfloat16"},
    inputs=_inputs,
    reference=_reference,
    baseline=_baseline,
    compile=_compile,
    bytes=_bytes,
    flops=lambda shape: 2 * shape["m"] * shape["n"] * shape["k"],
)
def pallas_matmul(shape: Shape, config: Config, binary: bytes = b"") -> Callable[..., Any]:
    function = _function(config)
    from tilewright_worker.frontends.jax.ahead import load

    return load(binary, function)

"""Lowers a function for a GPU in one process, for another to compile.

XLA can compile for a described GPU, but it picks its GEMM and convolution kernels by timing them on
a real one. Without that it makes another program than the user will run, so builders stop at
StableHLO.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp


def lower_for(platform: str, traced: Any, function: Callable[..., Any], args: Any) -> bytes:
    """The function's StableHLO; empty where a process with the GPU might lower it differently."""
    from jax._src.config import export_ignore_forward_compatibility

    # A jit's own options are not all in its module, and Pallas asks the GPU what it is.
    own_options = isinstance(function, jax.stages.Wrapped)
    if own_options or traced.jaxpr.effects or "pallas_call" in str(traced.jaxpr):
        return b""
    try:
        with export_ignore_forward_compatibility(True):
            exported = _export(function, args, platform)
    except Exception:
        return b""  # Some rules need the GPU's libraries. A true error is raised again there.
    # Which library routine is called depends on the versions that the GPU's plugin finds.
    return b"" if "custom_call" in exported.mlir_module() else exported.mlir_module_serialized


def with_module(module: bytes, platform: str, traced: Any, args: Sequence[Any]) -> Any:
    """Compiles what `lower_for` made of the function that was traced.

    An `Exported` is borrowed from a stand-in with the same signature: JAX's own serialization
    needs another package, and refuses pytree classes that were not registered for it.
    """

    def stand_in(*_: Any) -> Any:
        return jax.tree.map(lambda out: jnp.zeros(out.shape, out.dtype), traced.out_info)

    exported = dataclasses.replace(_export(stand_in, args, platform), mlir_module_serialized=module)
    return jax.jit(exported.call).lower(*args).compile()


def _export(function: Callable[..., Any], args: Sequence[Any], platform: str) -> Any:
    return jax.export.export(jax.jit(function, keep_unused=True), platforms=[platform])(*args)

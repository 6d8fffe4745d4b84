"""HLO from JAX, which is imported only here."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tilewright_core.errors import InputError


def function_proto(function: Callable[..., Any], args: tuple[Any, ...], optimized: bool) -> bytes:
    jax = _module("jax", "Reading a JAX function")
    lowered = (function if hasattr(function, "lower") else jax.jit(function)).lower(*args)
    if optimized:
        module = lowered.compile().runtime_executable().hlo_modules()[0]
    else:
        module = lowered.compiler_ir("hlo")
    return bytes(module.as_serialized_hlo_module_proto())


def stablehlo_proto(text: str) -> bytes:
    mlir = _module("jaxlib._jax", "It is StableHLO, and reading that").mlir
    try:
        computation = mlir.mlir_module_to_xla_computation(text)
    except (RuntimeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"JAX cannot read it as StableHLO: {reason:.200}") from None
    return bytes(computation.as_serialized_hlo_module_proto())


def _module(name: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f"{purpose} needs JAX: pip install 'tilewright[jax]'") from None

"""HLO from JAX, which is imported only here."""

import importlib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.secret_variables import without_credentials

_CONVERSION_S = 120
_CONVERT = """
import sys
from jaxlib import _jax
try:
    computation = _jax.mlir.mlir_module_to_xla_computation(sys.stdin.buffer.read().decode())
except Exception as error:
    sys.exit(" ".join(str(error).split()))
sys.stdout.buffer.write(computation.as_serialized_hlo_module_proto())
"""


def function_proto(function: Callable[..., Any], args: tuple[Any, ...], optimized: bool) -> bytes:
    _require("jax", "Reading a JAX function")
    jax = importlib.import_module("jax")
    lowered = (function if hasattr(function, "lower") else jax.jit(function)).lower(*args)
    if optimized:
        module = lowered.compile().runtime_executable().hlo_modules()[0]
    else:
        module = lowered.compiler_ir("hlo")
    return bytes(module.as_serialized_hlo_module_proto())


def stablehlo_proto(text: str) -> bytes:
    """In a process of its own: the parser is native code, and some texts crash it."""
    _require("jaxlib", "It is StableHLO, and reading that")
    command = [sys.executable, "-P", "-c", _CONVERT]
    try:
        done = subprocess.run(
            command,
            input=text.encode(),
            capture_output=True,
            timeout=_CONVERSION_S,
            env=without_credentials(os.environ),
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"JAX did not read it as StableHLO within {_CONVERSION_S} s.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        reason = said if done.returncode > 0 else "its parser crashed."
        raise InputError(f"JAX cannot read it as StableHLO: {reason:.200}")
    return done.stdout


def _require(package: str, purpose: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise InputError(f"{purpose} needs JAX. In Tilewright's folder, run: pip install '.[jax]'")

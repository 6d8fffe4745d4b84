"""How arguments reach a device, and how calls on it are timed. Each loads only when used."""

import importlib
import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, Protocol

from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel
from tilewright_core.target import Target
from tilewright_worker.sandbox.faults import HostError

Call = Callable[[], Any]


class Backend(Protocol):
    """Made with its target. That raises `InputError` for missing software, and any other error for
    a device that does not work."""

    def self_test(self) -> None:
        """Runs a small kernel that is known to be right, and raises if the device fails it."""

    def place(self, value: Any) -> Any: ...

    def finish(self, result: Any) -> None:
        """Waits until the last call's work is done, and raises any error that it met."""

    def time_ns(self, call: Call, repeats: int, reset: Call | None) -> float:
        """The time of one call, from `repeats` of them. `reset` follows each, and is not timed."""


_BACKENDS = {
    "host": ("cpu:Cpu", "wall"),
    "gpu": ("torch_gpu:Gpu", "events-cold-l2"),
    "jax": ("jax:Jax", "wall-awaited"),
}


def _choose(kernel: Kernel, target: Target) -> tuple[str, str]:
    return _BACKENDS[kernel.backend or ("host" if target.kind == "cpu" else "gpu")]


def timing_mode(kernel: Kernel, target: Target) -> str:
    """Part of a result's identity: times taken in different ways are never compared."""
    return _choose(kernel, target)[1]


def open_backend(kernel: Kernel, target: Target) -> Backend:
    module, _, name = _choose(kernel, target)[0].partition(":")
    if kernel.backend:
        require(kernel.backend, kernel.backend)
    backend: Backend = getattr(importlib.import_module(f"{__name__}.{module}"), name)(target)
    return backend


def require(module: str, extra: str) -> None:
    """Raises an error that names the install command, unless `module` can be imported."""
    try:
        found = module in sys.modules or find_spec(module)
    except ImportError:
        found = None
    if not found:
        raise HostError(
            f"This needs {module}, which is not installed. "
            f"In Tilewright's folder, run: pip install '.[{extra}]'"
        )


def refuse_interpreter() -> None:
    if "triton" in sys.modules and os.environ.get("TRITON_INTERPRET", "0") not in ("", "0"):
        raise InputError(
            "TRITON_INTERPRET is set. The interpreter's speed says nothing about a device, so it "
            "is never timed; unset the variable."
        )

"""Names the device and the compiler that a program runs on, as a worker names them in answers."""

import functools
import sys
from contextlib import suppress
from typing import Any

from tilewright_core.target import Target


def device_of(jit: Any) -> str:
    """The model of the device that a launch from this thread would run on.

    Under Triton's interpreter that is the CPU, unless the process is shown a GPU.
    """
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if type(jit).__name__ == "InterpretedFunction" and not (cuda and cuda.is_available()):
        return cpu().device
    return gpu_name(sys.modules["triton"].runtime.driver.active.get_current_device())


@functools.cache
def gpu_name(index: int) -> str:
    return str(sys.modules["torch"].cuda.get_device_name(index))


@functools.cache
def triton_compiler() -> str:
    """Such as `triton 3.7.1`, with the commit where the installed package names one."""
    from importlib import metadata

    imported = str(sys.modules["triton"].__version__)
    for name in ("triton", "triton-rocm"):
        with suppress(metadata.PackageNotFoundError):
            if (installed := metadata.version(name)).startswith(imported):
                return f"triton {installed}"
    return f"triton {imported}"


@functools.cache
def cpu() -> Target:
    from tilewright_worker.devices.discovery import cpu_slots

    return cpu_slots()[0].target

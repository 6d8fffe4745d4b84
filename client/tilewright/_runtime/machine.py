"""Names the device and the compiler that a program runs on, as a worker names them in answers."""

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

INTERPRETER = "Triton's interpreter"
"""The device of an interpreted launch, unless the process is shown a GPU."""


def current_device(jit: Any) -> Callable[[], int | None]:
    """What numbers the GPU that a launch from the calling thread would run on."""
    if "Interpreted" not in type(jit).__name__:
        driver = sys.modules["triton"].runtime.driver
        return lambda: driver.active.get_current_device()
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda.current_device if cuda and cuda.is_available() else lambda: None


def device_of(jit: Any) -> str:
    """The model of that GPU."""
    index = current_device(jit)()
    return INTERPRETER if index is None else str(sys.modules["torch"].cuda.get_device_name(index))


def has_one_model() -> bool:
    """Whether all of the process's GPUs are alike. Asking makes no context on any."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    count = cuda.device_count() if cuda else 0
    return len({cuda.get_device_name(index) for index in range(count) if cuda}) == 1


def triton_compiler() -> str:
    """Such as `triton 3.7.1`, with the commit where the installed package names one."""
    return _compiler(str(sys.modules["triton"].__version__))


@functools.cache
def _compiler(imported: str) -> str:
    from importlib import metadata

    for name in ("triton", "triton-rocm"):
        with suppress(metadata.PackageNotFoundError):
            if (installed := metadata.version(name)).startswith(imported):
                return f"triton {installed}"
    return f"triton {imported}"

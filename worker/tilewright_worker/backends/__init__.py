"""How a kernel's arguments reach a device. Each backend loads only when it is used."""

from typing import Any, Protocol

from tilewright_core.errors import InputError
from tilewright_core.kernel import Kernel
from tilewright_core.registry import Registry
from tilewright_core.target import Target
from tilewright_worker.extras import require


class Backend(Protocol):
    """Made with its target. That raises `InputError` for missing software, and any other error for
    a device that does not work."""

    def self_test(self) -> None:
        """Runs a small kernel that is known to be right, and raises if the device fails it."""

    def place(self, value: Any) -> Any: ...

    def finish(self, result: Any) -> None:
        """Waits until the last call's work is done, and raises any error that it met."""


BACKENDS = Registry(
    "backend",
    {
        "cpu": "tilewright_worker.backends.cpu:Cpu",
        "gpu": "tilewright_worker.backends.torch_gpu:Gpu",
        "jax": "tilewright_worker.backends.jax:Jax",
    },
)
_BY_DEVICE = ("cpu", "gpu")
"""These follow from the device. A kernel asks for any other with `backend=`."""


def backend_name(kernel: Kernel, target: Target) -> str:
    if not kernel.backend:
        return "cpu" if target.kind == "cpu" else "gpu"
    offered = [name for name in BACKENDS if name not in _BY_DEVICE]
    if kernel.backend not in offered:
        raise InputError(
            f"backend={kernel.backend!r:.60} is not known; "
            f"give {' or '.join(map(repr, offered))}, or leave it out."
        )
    return kernel.backend


def open_backend(kernel: Kernel, target: Target) -> Backend:
    if (name := backend_name(kernel, target)) not in _BY_DEVICE:
        require(name, extra=name)
    backend: Backend = BACKENDS.load(name)(target)
    return backend

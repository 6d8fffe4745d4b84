"""Software that comes only with one of Tilewright's extras."""

import sys
from importlib.util import find_spec

from tilewright_worker.sandbox.faults import HostError

_IMPORTED_BY_KERNELS = {"triton": "triton", "jax": "jax", "jaxlib": "jax"}


def is_installed(module: str) -> bool:
    try:
        return bool(module in sys.modules or find_spec(module))
    except ImportError:
        return False


def require(module: str, extra: str) -> None:
    """Raises an error that names the install command, unless `module` can be imported."""
    if not is_installed(module):
        raise HostError(f"This needs {module}, which is not installed. {how_to_install(extra)}")


def remedy(error: BaseException) -> str:
    """The install command, if a kernel's own import failed for want of an extra."""
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    return how_to_install(_IMPORTED_BY_KERNELS[missing]) if missing in _IMPORTED_BY_KERNELS else ""


def how_to_install(extra: str) -> str:
    return f"In Tilewright's folder, run: pip install '.[{extra}]'"

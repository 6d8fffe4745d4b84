"""Software that comes only with one of Tilewright's extras."""

import sys
from importlib.util import find_spec

from tilewright_worker.sandbox.faults import HostError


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

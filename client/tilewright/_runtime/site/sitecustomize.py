"""Python imports this at start-up, since `capture` and `run` put its folder on PYTHONPATH.

It runs in whichever Python the program uses, where Tilewright may not be installed.
"""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import PathFinder

# An old Python must be able to read this file, to say that it is too old.
# mypy: allow-untyped-defs, allow-untyped-calls


class _OwnPackages:
    """Finds the packages of the command that started the program, and nothing beside them."""

    def __init__(self, folders):
        self._folders = folders

    def find_spec(self, name, path=None, target=None):
        if path is None and name.partition("_")[0] == "tilewright":
            return PathFinder.find_spec(name, self._folders)
        return None


def _call_ours():
    if sys.version_info < (3, 11):  # noqa: UP036
        raise RuntimeError("it needs Python 3.11 or newer")
    sys.meta_path.insert(0, _OwnPackages(os.environ["_TILEWRIGHT_FOLDERS"].split(os.pathsep)))
    for entry in os.environ["_TILEWRIGHT_CALLS"].split():
        module, _, function = entry.partition(":")
        getattr(importlib.import_module(module), function)()


def _run_the_hidden_one():
    """A virtual environment, a distribution or the user may have a module of this name too."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


try:
    _run_the_hidden_one()
finally:
    try:
        if os.environ.get("_TILEWRIGHT_CALLS"):
            _call_ours()
    except Exception as error:
        print(f"tilewright: {sys.executable} runs without it: {error}", file=sys.stderr)

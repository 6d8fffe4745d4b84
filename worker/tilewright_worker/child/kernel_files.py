"""Lets one process hold the files of many kernels, whose modules may have the same names."""

import os
import sys
from pathlib import Path
from types import ModuleType

from tilewright_core.kernel import Kernel
from tilewright_worker.child.loading import load_file


class KernelFiles:
    """Only the modules of the kernel in use can be imported. Libraries stay, which is the gain."""

    def __init__(self) -> None:
        self._kernels: dict[tuple[Path, str], Kernel] = {}
        self._set_aside: dict[Path, dict[str, ModuleType]] = {}
        self._folder: Path | None = None

    def load(self, path: Path, entry: str) -> Kernel:
        if path.parent != self._folder:
            self._leave()
            self._folder = path.parent
            os.chdir(self._folder)
            if self._folder in self._set_aside:
                sys.modules.update(self._set_aside.pop(self._folder))
                sys.path.insert(0, str(self._folder))
        if (path, entry) not in self._kernels:
            self._kernels[path, entry] = load_file(path, entry)
        return self._kernels[path, entry]

    def _leave(self) -> None:
        if self._folder:
            inside = f"{self._folder}{os.sep}"
            own = [name for name, one in list(sys.modules.items()) if _is_from(one, inside)]
            self._set_aside[self._folder] = {name: sys.modules.pop(name) for name in own}
            sys.path[:] = [one for one in sys.path if not f"{one}{os.sep}".startswith(inside)]


def _is_from(module: object, folder: str) -> bool:
    # Asking a lazy module for an attribute would import it.
    scope = object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}
    if file := scope.get("__file__"):
        return str(file).startswith(folder)
    # A namespace package has only a path.
    spec = scope.get("__spec__")
    places = getattr(spec, "submodule_search_locations", None) or ()
    return any(str(place).startswith(folder) for place in places)

"""Hashes each library as it is imported, since a result holds only for the code that ran."""

import hashlib
import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType

from tilewright_core.libraries import Libraries
from tilewright_core.values import storable

_HARNESS = re.compile(
    r"tilewright(_(core|db|model|proto|server|worker))?|chardet|platformdirs|psutil|pynvml|amdsmi"
)
"""These do not count, so that upgrading Tilewright orphans no result."""
_FRAMEWORKS = frozenset({"numpy", "scipy", "torch", "triton", "jax", "jaxlib", "numba", "llvmlite"})
"""They ship thousands of headers, and look for dozens of packages that change no kernel."""
_MODULE = r"py|so(\.\d+)*|dylib"
_CODE = rf"{_MODULE}|c|h|cc|cpp|cxx|hpp|inc|inl|s|S|cu|cuh|cl|ptx|cubin|hsaco|hlo|mlir|jinja2?|j2"
"""Data is left out: logs, caches and exported tables are written into packages too."""
_ENDS_BYTES = 2**20
"""Of a larger binary only the ends are read, which hold its build id and its table of sections."""


class ImportLog:
    """A finder that lets the others find, and writes down what they found.

    The log is a file, so that the supervisor can read it after a crash.
    """

    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
        self._bundle = os.getcwd() + os.sep
        self._namespaces = {""}
        self._seen: Libraries = {}
        self._only_looking = False
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if self._only_looking or name.rpartition(".")[0] not in self._namespaces:
            return None
        if _is_standard(name) or _HARNESS.fullmatch(name):
            return None
        finders = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(
            filter(None, (finder.find_spec(name, path, target) for finder in finders)), None
        )
        if spec is None:
            # A fallback for a missing library is other code than runs once it is installed.
            if name not in self._seen and _importer(sys._getframe(1)) not in _FRAMEWORKS | {""}:
                self._write(name, "")
        elif spec.origin is None and spec.submodule_search_locations is not None:
            self._namespaces.add(name)  # Any folder can pass for one, so only its members count.
        elif not self._seen.get(name) and not (spec.origin or "").startswith(self._bundle):
            self._write(name, _hash_of(spec))
        return spec

    def look_up(self, names: Iterable[str]) -> Libraries:
        """What importing these would give now."""
        found = {}
        self._only_looking = True
        for name in names:
            try:
                spec = None if name in self._seen else importlib.util.find_spec(name)
            except (ImportError, ValueError):
                spec = None
            found[name] = _hash_of(spec) if spec else self._seen.get(name, "")
        self._only_looking = False
        return found

    def _write(self, name: str, content: str) -> None:
        self._seen[name] = content
        os.write(self._file, json.dumps([storable(name), content]).encode() + b"\n")


def _is_standard(name: str) -> bool:
    return name in sys.stdlib_module_names or name.startswith(("_sysconfigdata", "__main__"))


def _importer(frame: FrameType | None) -> str:
    """The package whose code is importing; empty for the standard library's own."""
    while frame:
        package = str(frame.f_globals.get("__name__", "")).partition(".")[0]
        if package not in ("importlib", "_frozen_importlib", "_frozen_importlib_external"):
            return "" if _is_standard(package) or _HARNESS.fullmatch(package) else package
        frame = frame.f_back
    return ""


def _hash_of(spec: ModuleSpec) -> str:
    """Of contents and relative paths, so that two installations of one release agree."""
    hasher = hashlib.sha256()
    for name, path in _files(spec):
        try:
            with open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                hasher.update(os.fsencode(f"{name} {size}\n"))
                if size > 4 * _ENDS_BYTES and name.endswith((".so", ".dylib")):
                    hasher.update(file.read(_ENDS_BYTES))
                    file.seek(-_ENDS_BYTES, os.SEEK_END)
                hasher.update(file.read())
        except (FileNotFoundError, PermissionError):  # What cannot be read cannot run.
            pass
    return hasher.hexdigest()[:12]


def _files(spec: ModuleSpec) -> Iterator[tuple[str, str]]:
    if archive := getattr(spec.loader, "archive", None):
        yield "", archive
        return
    if not spec.submodule_search_locations and spec.has_location and spec.origin:
        yield os.path.basename(spec.origin), spec.origin
    is_code = re.compile(rf"[^.].*\.({_MODULE if spec.name in _FRAMEWORKS else _CODE})").fullmatch
    for top in spec.submodule_search_locations or ():
        visited = set()
        for folder, inner, names in os.walk(top, followlinks=True):
            visited.add(os.path.realpath(folder))
            inner[:] = sorted(
                name
                for name in inner
                if not name.startswith((".", "__pycache__"))
                and not (name in ("include", "tests") and spec.name in _FRAMEWORKS)
                and os.path.realpath(os.path.join(folder, name)) not in visited
            )
            for name in sorted(filter(is_code, names)):
                path = os.path.join(folder, name)
                yield path.removeprefix(top), path

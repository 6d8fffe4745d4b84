"""Has a captured jitted function again: from its package, or else from the copy of its source."""

import hashlib
import importlib
import linecache
import sys
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tilewright_core.capture.source import JitSource, describe, find
from tilewright_core.errors import InputError
from tilewright_worker.child.blame import explain


@cache
def jitted(source: JitSource) -> Any:
    missing = ""
    if source.installed:
        try:
            found = find(importlib.import_module(source.module), source.name)
        except Exception as error:  # Many packages cannot be imported where there is no GPU.
            found, missing = None, f" Importing {source.module} failed: {explain(error)}"
        if found is not None:
            return _verified(found, source)
    if source.problem:
        raise InputError(
            f"{source.name} is in no installed package here, and the capture has no copy of it "
            f"that runs: {source.problem}.{missing}"
        )
    return _from_text(source)


def _verified(found: Any, source: JitSource) -> Any:
    if describe(found)["text"] != source.text:
        raise InputError(
            f"{source.name} in {sys.modules[source.module].__file__} is not the kernel that was "
            "captured: its source differs, or that of a function or a constant that it uses. "
            "Install the version that the program ran, with the environment variables that it had, "
            "or capture again."
        )
    return found


def _from_text(source: JitSource) -> Any:
    """Triton reads a function's source from its file."""
    content = source.text.encode()
    name = f"captured_{hashlib.sha256(content).hexdigest()[:16]}"
    with TemporaryDirectory(prefix="captured-") as folder:
        path = Path(folder, f"{name}.py")
        path.write_bytes(content)
        spec = spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(module)
    # With no time of change, the lines stay cached though the file has gone.
    linecache.cache[str(path)] = len(content), None, source.text.splitlines(True), str(path)
    return getattr(module, source.name.rpartition(".")[2])

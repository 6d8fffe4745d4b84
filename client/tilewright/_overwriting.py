"""The one guard on the files that commands write: no kernel's source, store or dump is replaced."""

import gzip
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

from tilewright._kernel_source import KernelSource, declared_in
from tilewright_core.errors import InputError
from tilewright_core.text import decode

_HEAD_BYTES = 4096
_SOURCE_SUFFIX = re.compile(
    r"\.(pyx?|ipynb|[ch](c|h|pp|xx)?|inc|inl|s|cuh?|hip|cl|ptx|f(90)?|hlo|mlir|pb)", re.I
)
_PROGRAM = re.compile(r"(\s|//.*|#.*)*+(HloModule\s|module\s+[@{a]|func\.func\b)")
_GENERATED = re.compile(r"\A.*by `tilewright (export|heuristic)`")
"""The first line of every source file that we write."""
_DUMP = re.compile(rb'\s*\{\s*"format"\s*:\s*"tilewright-dump"')


def check(path: Path, *, is_dump: bool = False) -> None:
    """Raises unless `path` is free or may be replaced. Only a dump may replace a dump."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder; give a file's path.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file, so it cannot be replaced.")
        if what := _protected(path, is_dump):
            raise InputError(f"{path} is {what}. It was left as it is; choose another path.")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def _protected(path: Path, is_dump: bool) -> str:
    real = Path(os.path.realpath(path))
    # SQLite's journals lie beside it, and may hold its newest rows.
    for file in (real, Path(re.sub(r"-(wal|shm|journal)$", "", str(real)))):
        if file.is_file() and _head(file).startswith(b"SQLite format 3\0"):
            return "a database's file"
    if not real.exists():
        return ""
    if _DUMP.match(head := _head(real)):
        return "" if is_dump else "a dump of a store"
    if kernel := _kernel_that_needs(path):
        return f"part of the source of the kernel {kernel}"
    text = decode(head)
    is_source = any(_SOURCE_SUFFIX.fullmatch(name.suffix) for name in (path, real))
    if (is_source or _PROGRAM.match(text)) and text.strip() and not _GENERATED.match(text):
        return "source code that Tilewright did not write, and may be a kernel's"
    return ""


def _head(path: Path) -> bytes:
    with suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.open(path) as packed:
        return packed.read(_HEAD_BYTES)
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _kernel_that_needs(path: Path) -> str:
    """A kernel's files, of any type, lie in or below the folder of the one that declares it."""
    folders = {*Path(os.path.abspath(path)).parents, *Path(os.path.realpath(path)).parents}
    for file in (path, *(file for folder in sorted(folders) for file in folder.glob("*.py"))):
        for name in declared_in(file)[:1]:
            if file is path:
                return f"{file}:{name}"
            # A kernel that cannot be sent to a worker has no known files.
            with suppress(InputError, OSError):
                bundle = KernelSource.of(f"{file}:{name}").bundle
                if bundle and any(path.samefile(file.parent / one.path) for one in bundle.files):
                    return f"{file}:{name}"
    return ""

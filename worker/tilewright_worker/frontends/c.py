"""Compiles C for this machine and calls it with NumPy arrays."""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from tilewright_core.errors import CompileError, InputError
from tilewright_core.values import Value
from tilewright_worker.frontends import pointers
from tilewright_worker.sandbox.faults import HostError

_OPENMP_CALLS = (b"GOMP_parallel", b"__kmpc_fork_call")
_with_openmp: list[str] = []
keeps_files = False
"""Whether a loaded library's file stays, for a profiler to read its symbols from."""


def compiler_command() -> list[str]:
    """The C compiler: `$CC`, or else the first of cc, gcc and clang on the PATH."""
    if command := _words("CC"):
        if not shutil.which(command[0]):
            raise HostError(f"The C compiler {command[0]!r}, named by CC, was not found.")
        return command
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return [name]
    raise HostError("No C compiler was found. Install gcc or clang, or name one in CC.")


def compiler_flags() -> list[str]:
    return _words("CFLAGS")


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise InputError(f"{variable} cannot be read: {error}.") from None


def compile_c(
    source: str | os.PathLike[str],
    *,
    defines: Mapping[str, Value] | None = None,
    flags: Sequence[str] = (),
) -> bytes:
    """Builds a shared library for this machine, and returns its bytes for `load_c`.

    Args:
        source: C text, or a file as a `Path`.
        defines: Macros, with booleans as 0 and 1.
        flags: More options. The command is `$CC -O3 -march=native`, then these, then `$CFLAGS`.
    """
    pointers.note()
    macros = [f"-D{k}={int(v) if isinstance(v, bool) else v}" for k, v in (defines or {}).items()]
    with tempfile.TemporaryDirectory(prefix="tilewright-cc-") as folder:
        if isinstance(source, str):
            path = Path(folder, "kernel.c")
            path.write_text(source)
        else:
            path = Path(source).resolve()
            if not path.is_file():
                raise InputError(f"The C file {path.name} is not beside the kernel file.")
        library = Path(folder, "kernel.so")
        command = [*compiler_command(), "-O3", "-march=native", "-shared", "-fPIC", "-pipe"]
        command += [*macros, path.name, "-o", str(library), *flags, *compiler_flags(), "-lm"]
        done = subprocess.run(
            command, cwd=path.parent, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            lines = done.stderr.strip().splitlines()
            # The linker says what it lacks on a line before the driver's own error.
            errors = [line for line in lines if "error" in line or "ld: " in line] or lines
            raise CompileError("\n".join(errors[:5]) or f"compiler exit status {done.returncode}")
        return library.read_bytes()


class CFunction:
    """A void C function. Arrays pass as pointers, ints as int64_t and floats as double."""

    def __init__(self, library: ctypes.CDLL, symbol: str) -> None:
        self._function = library[symbol]
        self._function.restype = None

    def __call__(self, *args: Any) -> None:
        self.bind(*args)()

    def bind(self, *args: Any) -> Callable[[], None]:
        """Converts the arguments once, so that the conversion is not timed."""
        return partial(self._function, *map(_to_c, args))


def _to_c(value: Any) -> Any:
    if isinstance(value, Integral):
        return ctypes.c_int64(int(value))
    if isinstance(value, Real):
        return ctypes.c_double(float(value))
    if hasattr(value, "data_ptr"):
        return ctypes.c_void_p(value.data_ptr())
    if hasattr(value, "ctypes"):
        return value.ctypes.data_as(ctypes.c_void_p)
    raise TypeError(f"a {type(value).__name__} cannot be passed to C; use arrays, ints or floats")


def load_c(binary: bytes, symbol: str) -> CFunction:
    """Returns a library's function as a callable, whose return value is ignored.

    Arrays and tensors pass as pointers, ints as `int64_t` and floats as `double`. They are
    converted before the timing starts.

    Args:
        binary: What `compile_c` returned.
        symbol: The function's name.
    """
    pointers.note()
    return CFunction(_library(binary), symbol)


def has_loaded_openmp() -> bool:
    """Whether a library from `load_c` has a parallel region."""
    return bool(_with_openmp)


@cache
def _library(binary: bytes) -> ctypes.CDLL:
    """A library is never unloaded, so each is loaded once."""
    # The loader hands back an old library for a name that it has seen, so names never repeat.
    name = f"tilewright-{_library.cache_info().misses}-"
    if any(call in binary for call in _OPENMP_CALLS):
        _with_openmp.append(name)
    with tempfile.NamedTemporaryFile(prefix=name, suffix=".so", delete=not keeps_files) as file:
        file.write(binary)
        file.flush()
        return ctypes.CDLL(file.name)

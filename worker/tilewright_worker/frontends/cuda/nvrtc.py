"""One run of NVRTC."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from tilewright_core.errors import CompileError, InputError
from tilewright_worker.extras import how_to_install, require
from tilewright_worker.sandbox.faults import HostError


@dataclass(frozen=True)
class Output:
    cubin: bytes
    ptx: str
    log: str
    symbols: list[str]
    """The mangled name of each expression asked for."""


@cache
def _bindings() -> Any:
    require("cuda.bindings", "cuda")
    from cuda.bindings import nvrtc

    try:
        nvrtc.nvrtcVersion()
    except (RuntimeError, OSError):
        raise HostError(
            f"This needs NVRTC's library, which was not found. {how_to_install('cuda')}"
        ) from None
    return nvrtc


def version() -> tuple[int, int]:
    major, minor = _call("nvrtcVersion")
    return major, minor


def architectures() -> list[str]:
    return [str(arch) for arch in _call("nvrtcGetSupportedArchs")[0]]


def run(text: str, file: str, expressions: Sequence[str], options: Sequence[str]) -> Output:
    """A `CompileError` from here holds the whole log."""
    nvrtc, names = _bindings(), [expression.encode() for expression in expressions]
    [program] = _call("nvrtcCreateProgram", text.encode(), file.encode(), 0, [], [])
    try:
        for name in names:
            _call("nvrtcAddNameExpression", program, name)
        [status] = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = _text(_fetch(program, "ProgramLog")).strip()
        if status == nvrtc.nvrtcResult.NVRTC_ERROR_INVALID_OPTION:
            raise InputError(f"NVRTC refused a flag: {log}")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(log or status.name)
        symbols = [_call("nvrtcGetLoweredName", program, name)[0].decode() for name in names]
        return Output(_fetch(program, "CUBIN"), _text(_fetch(program, "PTX")), log, symbols)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _call(function: str, *args: Any) -> list[Any]:
    status, *results = getattr(_bindings(), function)(*args)
    if int(status):
        raise CompileError(f"{function} failed: {status.name}")
    return list(results)


def _fetch(program: Any, part: str) -> bytes:
    [size] = _call(f"nvrtcGet{part}Size", program)
    content = bytearray(size)
    if size:
        _call(f"nvrtcGet{part}", program, content)
    return bytes(content)


def _text(content: bytes) -> str:
    return content.rstrip(b"\0").decode(errors="replace")

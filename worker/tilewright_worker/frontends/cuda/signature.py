"""Learns a kernel's parameter types from the compiler, and converts arguments to them.

The driver copies each argument's bytes unchecked, so a Python float given for a `float`, or an int
for a `long`, must have exactly the declared layout.
"""

import ctypes
import re
import struct
import sys
from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral, Real
from typing import Any

import numpy as np

from tilewright_core.errors import InputError
from tilewright_core.wording import count

PROBE = """\
namespace tilewright_probe {
template <class A> struct Plain { enum { code = 0 }; };
template <class A> struct Plain<const A> : Plain<A> {};
template <class A> struct Plain<volatile A> : Plain<A> {};
template <class A> struct Plain<const volatile A> : Plain<A> {};
#define TILEWRIGHT_PLAIN(A, kind) \\
  template <> struct Plain<A> { enum { code = 16 * sizeof(A) + kind }; };
#define TILEWRIGHT_WHOLE(A) TILEWRIGHT_PLAIN(signed A, 1) TILEWRIGHT_PLAIN(unsigned A, 2)
TILEWRIGHT_WHOLE(char) TILEWRIGHT_WHOLE(short) TILEWRIGHT_WHOLE(int) TILEWRIGHT_WHOLE(long)
TILEWRIGHT_WHOLE(long long) TILEWRIGHT_PLAIN(char, (char(-1) < 0 ? 1 : 2))
TILEWRIGHT_PLAIN(float, 3) TILEWRIGHT_PLAIN(double, 3) TILEWRIGHT_PLAIN(bool, 4)
template <class A> struct Code {
  enum { code = Plain<A>::code != 0 ? int(Plain<A>::code) : 16 * sizeof(A) + __is_enum(A) };
};
template <class A> struct Code<A *> { enum { code = Plain<A>::code + 8 }; };
template <int...> struct Codes {};
template <class... A> __device__ Codes<Code<A>::code...> tilewright_codes(void (*)(A...));
template <class> __device__ char tilewright_signature;
}
"""
"""Goes before the source. A code is 16 times a size, plus a `Kind`, plus 8 for a pointer."""


def probe_expression(kernel: str) -> str:
    """Names a variable whose mangled name spells out the codes of the kernel's parameters."""
    codes = f"decltype(tilewright_probe::tilewright_codes({kernel}))"
    return f"&tilewright_probe::tilewright_signature<{codes}>"


def codes_in(mangled: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"Li(\d+)E", mangled)))


class Kind(IntEnum):
    OTHER = 0
    INT = 1
    UINT = 2
    FLOAT = 3
    BOOL = 4


@dataclass(frozen=True)
class CudaParameter:
    kind: Kind
    size: int
    pointer: bool
    """If so, `kind` and `size` describe what it points to."""

    @classmethod
    def of(cls, code: int) -> "CudaParameter":
        return cls(Kind(code & 7), code >> 4, bool(code & 8))

    @property
    def _type(self) -> str:
        """As NumPy and torch spell it."""
        return "bool" if self.kind is Kind.BOOL else f"{self.kind.name.lower()}{8 * self.size}"

    def pack(self, value: Any, device: int) -> bytes:
        """Raises `ValueError`, with what is wanted, for a value that does not suit."""
        if self.pointer:
            return struct.pack("P", 0 if value is None else self._address(value, device))
        if self.kind is Kind.OTHER:
            if isinstance(value, bytes | np.generic | ctypes.Structure):
                content = value.tobytes() if isinstance(value, np.generic) else bytes(value)
                if len(content) == self.size:
                    return content
            raise ValueError(f"{self.size} bytes, as a NumPy scalar, a ctypes.Structure or bytes")
        if isinstance(value, np.bool_):
            value = bool(value)
        try:
            if self.kind is Kind.FLOAT and isinstance(value, Real):
                return struct.pack("=f" if self.size == 4 else "=d", value)
            if isinstance(value, Integral) and (self.kind is not Kind.BOOL or int(value) in (0, 1)):
                return int(value).to_bytes(self.size, sys.byteorder, signed=self.kind is Kind.INT)
        except (OverflowError, struct.error):
            pass
        raise ValueError(f"a number that fits {self._type}")

    def _address(self, tensor: Any, device: int) -> int:
        if not getattr(tensor, "is_cuda", False) or tensor.device.index != device:
            raise ValueError(f"a torch tensor on cuda:{device}")
        # Signs may differ, and a pointer to bytes, void or a struct may view anything.
        given = str(tensor.dtype).removeprefix("torch.")
        if self.size > 1 and given.removeprefix("u") != self._type.removeprefix("u"):
            raise ValueError(f"a tensor of {self._type}")
        return int(tensor.data_ptr())


class LaunchArguments:
    """One call's arguments, as the array of pointers to values that `cuLaunchKernel` takes."""

    def __init__(self, codes: tuple[int, ...], values: tuple[Any, ...], device: int) -> None:
        if len(values) != len(codes):
            raise InputError(
                f"The CUDA kernel takes {count(len(codes), 'argument')}, not {len(values)}."
            )
        self._values = values  # Keeps the tensors' memory from being freed.
        self._cells = []
        for position, (code, value) in enumerate(zip(codes, values, strict=True)):
            try:
                content = CudaParameter.of(code).pack(value, device)
            except ValueError as wanted:
                raise InputError(
                    f"Argument {position} of the CUDA kernel must be {wanted}, not {_show(value)}."
                ) from None
            self._cells.append(ctypes.create_string_buffer(content, len(content)))
        self._pointers = (ctypes.c_void_p * len(codes))(*map(ctypes.addressof, self._cells))
        self.address = ctypes.addressof(self._pointers) if codes else 0


def _show(value: Any) -> str:
    if hasattr(value, "data_ptr"):
        return f"a tensor of {str(value.dtype).removeprefix('torch.')} on {value.device}"
    return "a NumPy array" if isinstance(value, np.ndarray) else f"{value!r:.60}"

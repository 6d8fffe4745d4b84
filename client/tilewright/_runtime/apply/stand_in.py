"""Wins back some of a look-up's time from Triton's binding of a launch.

Python compares each option, such as `debug` or `num_warps`, with the name of every parameter of
Triton's binder, unless those are positional-only. Other callers need the names. So the shortcut
launches a stand-in, with the kernel's own attributes and caches, and such a copy of its binder.
"""

import functools
import sys
from types import FunctionType
from typing import Any

_KNOWN = ("3.6.", "3.7.", "3.8.", "3.9.")
"""The versions of Triton that end each entry of `device_caches` with the binder."""


class _Caches:
    """Follows the kernel's `device_caches`, which a program may clear or replace."""

    def __init__(self, jit: Any) -> None:
        self._jit, self._entries = jit, dict[int, tuple[Any, Any]]()

    def __getitem__(self, device: int) -> Any:
        own, known = self._jit.device_caches[device], self._entries.get(device)
        if known is None or known[0] is not own:
            known = self._entries[device] = own, (*own[:-1], _by_position(own[-1]))
        return known[1]


def _by_position(binder: Any) -> Any:
    if not isinstance(binder, FunctionType) or binder.__closure__ or binder.__kwdefaults__:
        return binder
    code = binder.__code__.replace(co_posonlyargcount=binder.__code__.co_argcount)
    return FunctionType(code, binder.__globals__, argdefs=binder.__defaults__)


@functools.cache
def _class_for(kind: Any) -> Any:
    return type(kind)(kind.__name__, (kind,), {"__slots__": ("device_caches", "_do_compile")})


def stand_in_for(jit: Any, kind: Any) -> Any:
    """For launches that give no parameter by keyword. It may be the kernel itself."""
    if "device_caches" not in vars(jit) or not sys.modules["triton"].__version__.startswith(_KNOWN):
        return jit
    stand_in = object.__new__(_class_for(kind))
    stand_in.__dict__, stand_in.device_caches = vars(jit), _Caches(jit)
    # The compiler and its hooks get the kernel itself.
    stand_in._do_compile = lambda *args, **kwargs: jit._do_compile(*args, **kwargs)
    return stand_in

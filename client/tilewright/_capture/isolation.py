"""Copies of a program's grids, heuristics and hooks that can be called without its noticing."""

import copy
import dis
import functools
import inspect
from collections import deque
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

_CONTAINERS = (list, dict, set, deque, bytearray, SimpleNamespace)
_STORES = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR"}
_MUTATORS = {"append", "add", "update", "extend", "setdefault", "insert"}
_DEPTH = 3


def isolated(function: Any, stand_in: Callable[[Any], Any] = lambda value: value) -> Any:
    """It prints nothing, and has its own copies of the variables and containers that it names.

    So have the functions of its module that it calls. `stand_in` may replace any other value.
    """

    def copied(value: Any, depth: int, home: Any, changes: bool) -> Any:
        if isinstance(value, functools.partial):
            inner = copied(value.func, depth, home, changes)
            return functools.partial(inner, *value.args, **value.keywords)
        if isinstance(value, MethodType) and depth == _DEPTH:
            owner = copied(value.__self__, 0, home, _may_change_things(value))
            return MethodType(copied(value.__func__, depth, home, changes), owner)
        if isinstance(value, FunctionType) and depth and home in (None, value.__module__):
            return remade(value, depth - 1)
        if (replaced := stand_in(value)) is not value:
            return replaced
        is_object = hasattr(value, "__dict__") and not (callable(value) or inspect.ismodule(value))
        if changes and (isinstance(value, _CONTAINERS) or is_object):
            return copy.copy(value)
        return value

    def remade(old: FunctionType, depth: int) -> FunctionType:
        def own(value: Any) -> Any:
            return copied(value, depth, old.__module__, _may_change_things(old))

        names = {name for code in _codes(old.__code__) for name in code.co_names}
        names |= {"__builtins__", "__name__"}
        scope = {name: own(old.__globals__[name]) for name in names if name in old.__globals__}
        scope["print"] = lambda *args, **kwargs: None
        cells = tuple(CellType(*map(own, _contents(cell))) for cell in old.__closure__ or ())
        defaults = old.__defaults__ and tuple(map(own, old.__defaults__))
        new = FunctionType(old.__code__, scope, old.__name__, defaults, cells)
        new.__kwdefaults__ = old.__kwdefaults__
        return new

    return copied(function, _DEPTH, None, False)


def may_keep_things(function: Any, depth: int = _DEPTH) -> bool:
    """Whether it, or a function of its module that it calls, may leave a value for later.

    Setting a descriptor's `block_shape` is part of the launch, and leaves none.
    """
    function = getattr(function, "func", function)
    if not depth or not isinstance(code := getattr(function, "__code__", None), CodeType):
        return False
    named = [function.__globals__.get(name) for one in _codes(code) for name in one.co_names]
    named += [one for cell in function.__closure__ or () for one in _contents(cell)]
    helpers = (f for f in named if type(f) is FunctionType and f.__module__ == function.__module__)
    return _changes(code, "block_shape") or any(may_keep_things(f, depth - 1) for f in helpers)


def _may_change_things(function: Any) -> bool:
    """Whether its own code assigns to anything but its locals, or adds to a container."""
    code = getattr(getattr(function, "func", function), "__code__", None)
    return code is not None and _changes(code)


@functools.lru_cache(maxsize=4096)
def _changes(code: CodeType, harmless: str = "") -> bool:
    return any(
        step.argval in _MUTATORS
        if step.opname in ("LOAD_METHOD", "LOAD_ATTR")
        else step.opname in _STORES and step.argval not in (*inner.co_cellvars, harmless)
        for inner in _codes(code)
        for step in dis.get_instructions(inner)
    )


def texts_in(function: Any) -> set[str] | None:
    """The strings in its code and closure, which include the arguments that it looks up."""
    if not isinstance(function, FunctionType):
        return None
    values = [one for code in _codes(function.__code__) for one in code.co_consts]
    values += [one for cell in function.__closure__ or () for one in _contents(cell)]
    helpers = [function.__globals__.get(name) for name in function.__code__.co_names]
    values += [one for f in helpers if isinstance(f, FunctionType) for one in f.__code__.co_consts]
    return {value for value in values if isinstance(value, str)}


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _contents(cell: CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []

"""What a winner is filed under: a Triton kernel's source, and the key of a launch.

Each comes out the same in every process, with or without Triton's interpreter.
"""

import ast
import enum
import inspect
import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

from tilewright_core.values import digest

Key = dict[str, bool | int | float | str]

GRID = "launch_grid"
"""The entry of a plain launch's key that stands for its grid."""
_LONGEST_TEXT = 200


def jit_of(kernel: Any) -> Any:
    """The jit function inside any autotuners, heuristics and other wrappers."""
    while not inspect.isfunction(kernel.fn):
        kernel = kernel.fn
    return kernel


def source_of(kernel: Any) -> str:
    """A digest of the kernel's text, and of the jit functions and constants that it names.

    Unlike Triton's own hash, it stays the same when the function moves in its file. Triton's
    library is left out, since it belongs to the compiler.
    """
    return digest(_with_dependencies(jit_of(kernel), []))


def constexprs_of(kernel: Any) -> frozenset[str]:
    annotations = jit_of(kernel).fn.__annotations__
    return frozenset(name for name, kind in annotations.items() if "constexpr" in str(kind))


def autotune_key(tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Key:
    """The autotuner's own cache key, by name: its key's values, and each tensor's dtype."""
    given = dict(zip(tuner.arg_names, args, strict=False)) | dict(kwargs)
    tensors = (name for name in tuner.arg_names if hasattr(given.get(name), "dtype"))
    key: Key = {name: _dtype_name(given[name].dtype) for name in tensors}
    return key | {n: spelt(given[n]) for n in tuner.keys if n in given and n in tuner.arg_names}


def launch_key(kernel: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Key:
    """All of a launch but its floats and its tensors' contents, sizes and places.

    That is a plain kernel's key, and tells the launches under one autotune key apart. It has the
    launch's own options, such as `num_warps`, and the grid, or the arguments that a grid's function
    names. Defaults that the caller left out are part of the source.
    """
    names, constexprs = jit_of(kernel).arg_names, constexprs_of(kernel)
    given = dict(zip(names, args, strict=False)) | dict(kwargs)
    key = {n: spelt(value, n in constexprs or n not in names) for n, value in given.items()}
    if not callable(grid):
        return key | {GRID: spelt(tuple(map(int, grid)))}
    texts = texts_of(grid)
    return key | {GRID: spelt(f"f({', '.join(name for name in names if name in texts)})")}


def texts_of(grid: Any) -> tuple[Any, ...]:
    """The literals in a grid's function, among them the names of the arguments that it reads."""
    try:
        return grid.__code__.co_consts  # type: ignore[no-any-return]
    except AttributeError:
        return ()


def spelt(value: Any, is_constant: bool = True) -> bool | int | float | str:
    """An argument as a key has it. This spelling is never turned back."""
    if type(value).__name__ == "constexpr":
        return spelt(value.value)
    if isinstance(value, bool) or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    text = _text(value, is_constant, [])
    return text if len(text) <= _LONGEST_TEXT and text.isprintable() else digest(ascii(text))


def _text(value: Any, is_constant: bool, seen: list[Any]) -> str:
    if type(value).__name__ == "constexpr":
        return _text(value.value, True, seen)
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, float):
        return repr(float(value)) if is_constant else "float"
    if isinstance(value, tuple | list):
        return f"({', '.join(_text(part, is_constant, seen) for part in value)})"
    if _is_jit(value) and not _is_tritons(value.fn):
        return f"{value.fn.__name__}@{digest(_with_dependencies(value, seen))}"
    if hasattr(value, "block_shape") and hasattr(value, "base"):  # A tensor descriptor.
        # Its block is left out, since a config's hook sets that.
        return f"descriptor{_text((value.base, value.shape, value.strides), True, seen)}"
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        return _dtype_name(value.dtype)
    if isinstance(value, type) and not _is_tritons(value):  # An aggregate has jit methods.
        methods = [_text(part, True, seen) for part in vars(value).values() if _is_jit(part)]
        return " ".join([value.__name__, *methods])
    if inspect.isfunction(function := getattr(value, "fn", value)):
        return f"{function.__module__ if _is_tritons(function) else ''}.{function.__name__}"
    return re.sub(r" at 0x[0-9a-f]+", "", str(value))


def _dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _is_jit(value: Any) -> bool:
    is_wrapper = any(kind.__module__.startswith("triton.") for kind in type(value).__mro__)
    return is_wrapper and inspect.isfunction(getattr(value, "fn", None))


def _is_tritons(thing: Any) -> bool:
    return str(getattr(thing, "__module__", None) or thing.__name__).partition(".")[0] == "triton"


def _with_dependencies(jit: Any, seen: list[Any]) -> list[str]:
    function = jit.fn
    if function in seen:
        return [f"again {seen.index(function)}"]
    seen.append(function)
    # A program may have edited `src`, which is then what Triton compiles.
    text = getattr(jit, "src", None) or textwrap.dedent(inspect.getsource(function))
    text = text[next(re.finditer(r"^def\s+\w+\s*\(", text, re.MULTILINE)).start() :]
    body = [node for part in ast.parse(text).body[0].body for node in ast.walk(part)]  # type: ignore[attr-defined]
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            scope[name] = cell.cell_contents
    # The interpreter adds its own globals to the kernel's, where they must not stand for a local.
    for name in (*function.__code__.co_varnames, *function.__code__.co_cellvars):
        scope.pop(name, None)
    named = {
        ast.unparse(node): value for node in body if (value := _named(node, scope)) is not None
    }
    used = [
        f"{name}={_text(value, True, seen)}"
        for name, value in sorted(named.items())
        if not isinstance(value, ModuleType)
    ]
    return [text.rstrip(), _text(function.__defaults__, True, seen), *used]


def _named(node: ast.AST, scope: Mapping[str, Any]) -> Any:
    """What a global name, or a dotted one that starts with it, stands for."""
    if isinstance(node, ast.Name):
        return scope.get(node.id)
    if isinstance(node, ast.Attribute):
        owner = _named(node.value, scope)
        if isinstance(owner, ModuleType | type) and not _is_tritons(owner):
            return getattr(owner, node.attr, None)
    return None

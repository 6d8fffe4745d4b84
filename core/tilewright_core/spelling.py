"""How None, tuples, dtypes and enums are stored in a config, and turned back.

Each is the text `py:` and its Python spelling: `py:None`, `py:(64,32)`, `py:torch.float16`,
`py:tl.float16`, `py:np.float32`, `py:Mode.FAST`. The prefix keeps None apart from the string
"None". A member of an `IntEnum` or a `StrEnum` is stored as its value, and a list as a tuple. Text
is parsed, never run, and no library is imported until one of its own values is asked for.
"""

import ast
import enum
import importlib
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.values import MAX_TEXT_LENGTH, Config, Value, check_value

PREFIX = "py:"
MODULES = {"torch": "torch", "tl": "triton.language", "np": "numpy"}
_MAX_DEPTH = 8


class Dotted(str):
    """A dtype or an enum's member by name alone, such as `torch.float16`."""


def stored(value: object, where: str = "A value") -> Value:
    """`value` as it is stored. A stored value stays as it is. Raises `InputError` for the rest."""
    symbol = _symbol(value, where, 0)
    is_plain = isinstance(symbol, Value) and not isinstance(symbol, Dotted)
    return check_value(symbol if is_plain else PREFIX + written(symbol), where)


def stored_config(config: Config) -> dict[str, Value]:
    return {name: stored(value, f"Parameter {name!r:.60}") for name, value in config.items()}


def real(value: Any) -> Any:
    """What a stored value stands for. An enum must be defined in this process."""
    return _resolved(symbolic(value))


def real_config(config: Config) -> dict[str, Any]:
    return {name: real(value) for name, value in config.items()}


def symbolic(value: Any) -> Any:
    """Like `real`, with a `Dotted` for each dtype and member, so that it works in any process."""
    return _parsed(value) if isinstance(value, str) and value.startswith(PREFIX) else value


def typed(text: str) -> Value:
    """The stored value that a person means by `None`, `(64, 32)` or `torch.float16`."""
    return stored(symbolic(PREFIX + text.removeprefix(PREFIX)))


def written(symbol: Any, name: Callable[[Dotted], str] = str, comma: str = ",") -> str:
    """A symbolic value as Python source."""
    if isinstance(symbol, tuple):
        items = comma.join(written(item, name, comma) for item in symbol)
        return f"({items}{',' * (len(symbol) == 1)})"
    return name(symbol) if isinstance(symbol, Dotted) else ascii(symbol)


def names_in(symbol: Any) -> Iterator[Dotted]:
    if isinstance(symbol, Dotted):
        yield symbol
    elif isinstance(symbol, tuple):
        for item in symbol:
            yield from names_in(item)


def dotted(node: ast.expr) -> Dotted | None:
    """The name that `a.b` or `a.b.c` spells. None for any other expression."""
    text = ast.unparse(node) if isinstance(node, ast.Attribute) else ""
    return Dotted(text) if _is_name(text) else None


def _is_name(text: str) -> bool:
    parts = text.split(".")
    return len(parts) > 1 and all(p.isidentifier() and not p.startswith("__") for p in parts)


def _symbol(value: Any, where: str, depth: int) -> Any:
    kind = type(value)
    if kind.__name__ == "constexpr" and kind.__module__.startswith("triton."):
        return _symbol(value.value, where, depth)
    if value is None or isinstance(value, Dotted):
        return value
    if isinstance(value, tuple | list) and depth < _MAX_DEPTH and len(value) < MAX_TEXT_LENGTH:
        return tuple(_symbol(item, where, depth + 1) for item in value)
    if isinstance(value, Value) or (kind.__module__ == "numpy" and hasattr(kind, "item")):
        return check_value(value, where)
    if _is_name(name := _name_of(value)):
        return Dotted(name)
    raise InputError(
        f"{where} is {value!r:.60}; use an int, a float, a bool, a string, None, a dtype, "
        "an enum's member, or a tuple of them."
    )


def _name_of(value: Any) -> str:
    """Goes by the names of types, so that none of their libraries is imported."""
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    if library == "triton" and kind.__name__ == "PROPAGATE_NAN":
        return f"tl.PropagateNan.{value.name}"
    if isinstance(value, enum.Enum):
        return f"{kind.__name__}.{value.name or ''}"
    if kind.__name__ == "dtype" and library in ("torch", "triton"):
        return repr(value).replace("triton.language.", "tl.")
    if library == "numpy" and any(base.__name__ == "dtype" for base in kind.__mro__):
        return f"np.{value.name}" if value.isnative and not value.fields else ""
    if isinstance(value, type):
        if library == "jax":  # jnp.float32
            return _name_of(getattr(value, "dtype", None))
        if any((base.__module__, base.__name__) == ("numpy", "generic") for base in value.__mro__):
            return f"np.{value.__name__}"
    return ""


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Any:
    """Text that spells nothing is only a string that happens to start with the prefix."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text[len(PREFIX) : 2 * MAX_TEXT_LENGTH].strip(), mode="eval")
        symbol = from_node(tree.body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text
    return text if type(symbol) in (bool, int, float, str) else symbol


def from_node(node: ast.expr) -> Any:
    """The symbolic value of a parsed literal. Raises `ValueError` for any other expression."""
    if isinstance(node, ast.Tuple | ast.List):
        return tuple(map(from_node, node.elts))
    if name := dotted(node):
        return name
    if isinstance(node, ast.Constant | ast.UnaryOp):
        value = ast.literal_eval(node)
        if isinstance(value, Value | None):
            return value
    raise ValueError("not a value")


def _resolved(symbol: Any) -> Any:
    if type(symbol) is tuple:
        return tuple(map(_resolved, symbol))
    if not isinstance(symbol, Dotted):
        return symbol
    owner, _, rest = symbol.partition(".")
    if owner not in MODULES:
        return member(owner, rest)
    try:
        found: Any = importlib.import_module(MODULES[owner])
        if owner == "np":
            return found.dtype(rest)
        for part in rest.split("."):
            found = getattr(found, part)
        if _name_of(found):
            return found
    except (ImportError, AttributeError, TypeError):
        pass
    raise InputError(f"{symbol} is not a dtype that the installed {MODULES[owner]} has.")


def member(owner: str, name: str) -> enum.Enum:
    """Found among the enums of this process, since a file's module has no one name."""
    found, kinds = set(), [enum.Enum]
    while kinds:
        kind = kinds.pop()
        kinds += kind.__subclasses__()
        if kind.__name__ == owner and name in kind.__members__:
            found.add(kind[name])
    if len(found) != 1:
        raise InputError(
            f"{len(found)} enums here have the member {owner}.{name}: import the one that is meant."
        )
    return found.pop()

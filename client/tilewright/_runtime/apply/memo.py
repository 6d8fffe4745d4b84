"""Remembers what was decided for a launch, so that the next like it costs one look-up.

Spelling out a key takes tens of microseconds. This reads the same arguments as they are, with a
function that is generated once for each way of calling the kernel.
"""

import enum
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from tilewright._runtime import keys

MAX_ENTRIES = 4096
_MAX_FORMS = 32

# What stands for a value in the memo's key.
_ITSELF, _TYPE, _DTYPE = "{0}", "type({0})", "None if {0} is None else {0}.dtype"
_SPELT, _SPELT_CONSTANT = "spelt({0}, False)", "spelt({0})"
_LITERALS, _OTHER_GRID = "{0}.__code__.co_consts", "other_grid({0})"

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
_Device = Callable[[], int | None] | None


def _is_simple(value: Any, is_constant: bool) -> bool:
    if type(value) is tuple:
        return all(_is_simple(part, is_constant) for part in value)
    if isinstance(value, float):
        return is_constant
    return isinstance(value, int | str | enum.Enum | None) or type(value).__name__ == "dtype"


def _role_of_grid(grid: Any) -> str:
    if grid is None or type(grid) is tuple:
        return _ITSELF
    return _LITERALS if hasattr(grid, "__code__") else _OTHER_GRID


def _other_grid(grid: Any) -> Hashable:
    return (None, keys.texts_of(grid)) if callable(grid) else tuple(grid)


def literal(name: str) -> str:
    """The only way that a user's text gets into generated code."""
    return str.__repr__(name)


def define(name: str, source: str, **scope: Any) -> Callable[..., Any]:
    """The function of that name in `source`, which may hold a form's key."""
    scope |= {"spelt": keys.spelt, "other_grid": _other_grid}
    exec(compile(source, f"<tilewright {name}>", "exec"), scope)
    return scope[name]  # type: ignore[no-any-return]


class Form:
    """Launches with so many positional arguments, these keywords, and values of these roles.

    For any other with as many keywords the code raises, or gives a key that none of these has.
    """

    def __init__(self, count: int, keywords: list[str], roles: list[str], device: _Device) -> None:
        """The last role is the grid's."""
        self.count, self.keywords, self.roles = count, keywords, roles
        self.variables = [f"a{place}" for place in range(count + len(keywords))]
        named = zip(self.variables[count:], keywords, strict=True)
        self.unpacking = f"[{', '.join(self.variables[:count])}] = args" + "".join(
            f"; {variable} = kwargs[{literal(keyword)}]" for variable, keyword in named
        )
        parts = map(str.format, roles, [*self.variables, "grid"])
        self.key = f"({', '.join(parts)}, {'device()' if device else ''})"
        source = f"def read(grid, args, kwargs): {self.unpacking}; return {self.key}"
        self.read = define("read", source, device=device)
        self.decided: dict[Hashable, Any] = {}


class Memo:
    """Takes no lock: two threads at worst decide the same thing twice.

    Args:
        constants: The arguments whose floats count too, as do those of options.
        device: Numbers the current one, if that matters.
        only: If given, other arguments count only by their type or dtype.
        integers: Those of all launches that have a winner. Once the memo is full, as with a seed
            among the arguments, a launch with any other is not decided at all.
        without_winner: What such a launch gets.
    """

    def __init__(
        self,
        names: Sequence[str],
        constants: Collection[str],
        device: _Device,
        only: Collection[str] | None = None,
        integers: Collection[int] | None = None,
        without_winner: Any = None,
    ) -> None:
        self._names, self._constants, self._device, self._only = names, constants, device, only
        self._integers, self._without_winner = integers, without_winner
        self.forms: tuple[Form, ...] = ()
        self._size = 0

    def get(self, grid: Any, args: Args, kwargs: Kwargs) -> Any:
        """None if this launch has yet to be decided."""
        for form in self.forms:
            if len(kwargs) == len(form.keywords):
                try:
                    return form.decided[form.read(grid, args, kwargs)]
                except Exception:  # Also if it is of another form, or one that Triton will refuse.
                    continue
        return self.ruled_out(args, kwargs)

    def ruled_out(self, args: Args, kwargs: Kwargs) -> Any:
        if self._size >= MAX_ENTRIES and (integers := self._integers) is not None:
            for value in (*args, *kwargs.values()) if kwargs else args:
                if type(value) is int and value not in integers:
                    return self._without_winner
        return None

    def put(self, grid: Any, args: Args, kwargs: Kwargs, decision: Any) -> None:
        if not (grid is None or callable(grid) or _is_simple(tuple(grid), True)):
            return  # A tensor among its sizes must not be kept alive.
        if self._size >= 16 * MAX_ENTRIES:
            self.forms, self._size = (), MAX_ENTRIES
        given = [*zip(self._names[: len(args)], args, strict=True), *sorted(kwargs.items())]
        roles = [*(self._role(name, value) for name, value in given), _role_of_grid(grid)]
        way = len(args), sorted(kwargs), roles
        form = next((f for f in self.forms if (f.count, f.keywords, f.roles) == way), None)
        if form is None:
            form = Form(*way, self._device)
            self.forms = (*self.forms[-_MAX_FORMS:], form)
        form.decided[form.read(grid, args, kwargs)] = decision
        self._size += 1

    def _role(self, name: str, value: Any) -> str:
        is_constant = name in self._constants or name not in self._names
        if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
            return _DTYPE
        if value is None and not is_constant:  # An optional tensor then needs no second form.
            return _DTYPE
        if self._only is not None and name not in self._only:
            return _TYPE
        if isinstance(value, float) and not is_constant:
            return _TYPE
        if _is_simple(value, is_constant):
            return _ITSELF
        return _SPELT_CONSTANT if is_constant else _SPELT

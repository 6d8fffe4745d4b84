"""Remembers what was decided for a launch, so that the next like it costs one look-up.

Spelling out a key takes tens of microseconds. This reads the same arguments as they are, with
getters that are made once for each way of calling the kernel.
"""

import enum
from collections.abc import Callable, Collection, Hashable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from tilewright._runtime import keys

MAX_ENTRIES = 4096
_MAX_FORMS = 32
_SIMPLE, _TENSOR = "simple", "tensor"
_DTYPE = attrgetter("dtype")

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
_Device = Callable[[], int | None] | None
_Reader = Callable[[Any, Args, Kwargs], Hashable]


def _getter(places: Sequence[int]) -> Callable[[Args], Any]:
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def _is_simple(value: Any, is_constant: bool) -> bool:
    if type(value) is tuple:
        return all(_is_simple(part, is_constant) for part in value)
    if isinstance(value, float):
        return is_constant
    return isinstance(value, int | str | enum.Enum | None) or type(value).__name__ == "dtype"


def _reader(count: int, keywords: Sequence[str], roles: Sequence[Any], device: _Device) -> _Reader:
    """For launches with so many positional arguments, these keywords, and values of these roles.

    Any other launch raises, or gives something that none of these does.
    """
    simple_of, tensors_of = (
        _getter([place for place, has in enumerate(roles) if has == role])
        for role in (_SIMPLE, _TENSOR)
    )
    typed = [(place, role) for place, role in enumerate(roles) if isinstance(role, type)]
    spelt = [(place, role) for place, role in enumerate(roles) if isinstance(role, bool)]
    named = itemgetter(*keywords) if len(keywords) > 1 else lambda given: (given[keywords[0]],)

    def read(grid: Any, values: Args, kwargs: Kwargs) -> Hashable:
        if len(values) != count:
            return None
        if kwargs:
            values += named(kwargs)
        for place, kind in typed:
            if type(values[place]) is not kind:
                return None
        if type(grid) is not tuple and grid is not None:
            grid = (None, keys.texts_of(grid)) if callable(grid) else tuple(grid)
        if spelt:
            grid = grid, _spelt(values, spelt)
        return simple_of(values), grid, device and device(), *map(_DTYPE, tensors_of(values))

    return read


def _spelt(values: Args, places: Sequence[tuple[int, bool]]) -> Hashable:
    return tuple(keys.spelt(values[place], is_constant) for place, is_constant in places)


class Memo:
    """Takes no lock: two threads at worst decide the same thing twice.

    Args:
        constants: The arguments whose floats count too, as do those of options.
        device: Numbers the current one, if that matters.
        only: If given, other arguments count only by their type or dtype.
        integers: Those of all launches that have a winner. Once the memo is full, as with a seed
            among the arguments, a launch with any other is not decided at all.
    """

    def __init__(
        self,
        names: Sequence[str],
        constants: Collection[str],
        device: _Device,
        only: Collection[str] | None = None,
        integers: Collection[int] | None = None,
    ) -> None:
        self._names, self._constants, self._device, self._only = names, constants, device, only
        self._integers = integers
        self._forms: dict[int, list[tuple[Any, _Reader, dict[Hashable, Any]]]] = {}
        """The ways of calling, by how many keywords they have."""
        self._size = 0

    def get(self, grid: Any, args: Args, kwargs: Kwargs, without_winner: Any = None) -> Any:
        """None if this launch has yet to be decided."""
        for _, read, decided in self._forms.get(len(kwargs), ()):
            try:
                return decided[read(grid, args, kwargs)]
            except Exception:  # Also if it is of another form, or one that Triton will refuse.
                continue
        if self._size >= MAX_ENTRIES and (integers := self._integers) is not None:
            for value in (*args, *kwargs.values()):
                if type(value) is int and value not in integers:
                    return without_winner
        return None

    def put(self, grid: Any, args: Args, kwargs: Kwargs, decision: Any) -> None:
        if not (grid is None or callable(grid) or _is_simple(tuple(grid), True)):
            return  # A tensor among its sizes must not be kept alive.
        if self._size >= 16 * MAX_ENTRIES:
            self._forms, self._size = {}, MAX_ENTRIES
        given = [*zip(self._names[: len(args)], args, strict=True), *sorted(kwargs.items())]
        form = len(args), sorted(kwargs), [self._role(name, value) for name, value in given]
        forms = self._forms.setdefault(len(kwargs), [])
        if not (known := [one for one in forms if one[0] == form]):
            known = [(form, _reader(*form, self._device), {})]
            forms[:] = forms[-_MAX_FORMS:] + known
        _, read, decided = known[0]
        decided[read(grid, args, kwargs)] = decision
        self._size += 1

    def _role(self, name: str, value: Any) -> Any:
        """A type if only that counts. For a value that must be spelt, whether it is a constant."""
        is_constant = name in self._constants or name not in self._names
        if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
            return _TENSOR
        if self._only is not None and name not in self._only:
            return type(value)
        if isinstance(value, float) and not is_constant:
            return type(value)
        return _SIMPLE if _is_simple(value, is_constant) else is_constant

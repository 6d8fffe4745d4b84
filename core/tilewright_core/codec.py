"""Turns frozen dataclasses into JSON-ready data and back, guided by their annotations."""

import dataclasses
import enum
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
_PLAIN = frozenset({bool, int, float, str, bytes, dict, type(None)})


def to_data(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, tuple | list):
        return [to_data(item) for item in value]
    if dataclasses.is_dataclass(value):
        kind: Any = type(value)
        return {name: to_data(getattr(value, name)) for name in _names(kind)}
    return value


@cache
def _names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def from_data(kind: type[T], data: Any) -> T:
    """Fields that `data` lacks take their default or None, and unknown ones are passed over."""
    return typing.cast(T, _reader(typing.cast(Any, kind))(data))


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple:
        item = _reader(args[0])
        return tuple if item is _as_it_is else lambda data: tuple(map(item, data))
    if origin in (types.UnionType, typing.Union) and len(args) == 2 and args[1] is type(None):
        if (present := _reader(args[0])) is _as_it_is:
            return present
        return lambda data: None if data is None else present(data)
    if isinstance(kind, enum.EnumMeta):
        return kind
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        fields = {name: _reader(hint) for name, hint in hints.items()}
        absent = {name: None for name, hint in hints.items() if type(None) in typing.get_args(hint)}
        # Most fields need no reading, and a page of results has hundreds of thousands of them.
        nested = {name: read for name, read in fields.items() if read is not _as_it_is}

        def build(data: Any) -> Any:
            given = {name: data[name] for name in fields if name in data}
            for name in nested.keys() & given.keys():
                given[name] = nested[name](given[name])
            return kind(**absent | given)

        return build
    return _as_it_is


def _as_it_is(data: Any) -> Any:
    return data

"""A capture's dataclasses as JSON, and back with every field's type checked."""

import dataclasses
import json
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
_Reader = Callable[[Any], Any]


def encode(value: Any) -> bytes:
    """One line. Fields at their default are left out."""
    return json.dumps(value, default=_fields, separators=(",", ":"), allow_nan=False).encode()


def _fields(value: Any) -> dict[str, Any]:
    kind: Any = type(value)
    data = {"is": kind.__name__}
    for name, default in _defaults(kind):
        found = getattr(value, name)
        if type(found) is not type(default) or found != default:
            data[name] = found
    return data


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [
        (one.name, one.default_factory() if callable(one.default_factory) else one.default)
        for one in dataclasses.fields(kind)
    ]


def decode(kind: type[T], data: Any) -> T:
    """From parsed JSON. Raises `ValueError` unless it fits `kind`."""
    try:
        return typing.cast(T, _reader(typing.cast(Any, kind))(data))
    except (TypeError, KeyError, AttributeError, RecursionError) as error:
        raise ValueError(f"a record does not fit the format: {error}") from None


@cache
def _reader(kind: Any) -> _Reader:
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple:
        item = _reader(args[0])
        return lambda data: tuple(map(item, _checked(data, list)))
    if origin is dict:
        entry = _reader(args[1])
        return lambda data: {name: entry(value) for name, value in data.items()}
    options = args if origin in (types.UnionType, typing.Union) else (kind,)
    classes = {one.__name__: one for one in options if hasattr(one, "__dataclass_fields__")}
    plain = (*options, int) if float in options else options

    def read(data: Any) -> Any:
        if type(data) is not dict:
            return _checked(data, *plain)
        chosen: Any = classes[data["is"]]
        readers = _field_readers(chosen)
        return chosen(**{n: readers[n](value) for n, value in data.items() if n != "is"})

    return read


@cache
def _field_readers(kind: Any) -> dict[str, _Reader]:
    return {name: _reader(hint) for name, hint in typing.get_type_hints(kind).items()}


def _checked(data: Any, *kinds: Any) -> Any:
    if type(data) not in kinds:
        raise TypeError(f"{data!r:.40} is of the wrong type")
    return data

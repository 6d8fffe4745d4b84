"""Shapes and configs: flat mappings of plain values, and their canonical form."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

from tilewright_core.errors import InputError

Value = bool | int | float | str
Shape = Mapping[str, Any]
Config = Mapping[str, Any]

MAX_TEXT_LENGTH = 1000


def check_value(value: object, where: str) -> Value:
    """Returns `value` as a built-in that JSON, protobuf and SQL all carry unchanged."""
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        value = value.item()  # type: ignore[attr-defined]
    if isinstance(value, bool):
        return value
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise InputError(f"{where} does not fit in 64 bits.")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InputError(f"{where} is {value}; numbers must be finite.")
        return float(value) + 0.0  # PostgreSQL has no negative zero in JSON.
    if isinstance(value, str):
        if len(value) > MAX_TEXT_LENGTH:
            raise InputError(f"{where} is longer than {MAX_TEXT_LENGTH} characters.")
        if storable(value) != value:
            raise InputError(f"{where} holds a NUL or bytes that are not UTF-8.")
        return str.__str__(value)  # An enum's own text would be its name.
    raise InputError(f"{where} is {value!r:.60}; use an int, a float, a bool or a string.")


def storable(text: str) -> str:
    """Replaces what PostgreSQL (NUL) and protobuf (lone surrogates) refuse in text."""
    return text.encode("utf-8", "replace").decode().replace("\0", "?")


def canonical(data: object) -> str:
    """The one JSON spelling of `data`: equal things give equal text."""
    return json.dumps(data, sort_keys=True, allow_nan=False, ensure_ascii=False)


def digest(data: object) -> str:
    """A 64-bit content hash of `data`, in hex."""
    return hashlib.sha256(canonical(data).encode()).hexdigest()[:16]


def format_values(values: Mapping[str, Value]) -> str:
    """Writes a shape or config as `--shape` takes it, with m, n and k first."""
    first = [key for key in "mnk" if key in values]
    keys = first + sorted(key for key in values if key not in first)
    return ",".join(f"{key}={values[key]}" for key in keys)


def shape_order(shape: Shape) -> list[tuple[str, bool, Value]]:
    """A key that sorts shapes by m, n and k, and then by the rest."""
    keys = sorted(shape, key=lambda key: ("mnk".find(key) % 4 if len(key) == 1 else 3, key))
    return [(key, isinstance(shape[key], str), shape[key]) for key in keys]

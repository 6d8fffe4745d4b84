"""Shapes as they are typed: `m=5/13/23,n=4..32:4,dtype=float32` or `23x23x23`."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.job import MAX_SHAPES
from tilewright_core.values import Value, check_value

KEY = re.compile(r"[^\W\d]\w*")
TIMES = re.compile(r"\s*[xX\N{MULTIPLICATION SIGN}*]\s*")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_RANGE = re.compile(r"([+-]?\d{1,18})\.\.([+-]?\d{1,18})(?::([+-]?\d{1,18}))?")


def parse(text: str, limit: int = MAX_SHAPES) -> list[dict[str, Value]]:
    """One text's shapes: every combination of its keys' values."""
    choices: dict[str, list[Value]] = {}
    tight = re.sub(r"\s*([=/:]|\.\.)\s*", r"\1", " ".join(text.split()))
    tight = re.sub(rf"(?<=\d){TIMES.pattern}(?=\d)", lambda cross: cross[0].strip(), tight)
    # A space parts two keys only where another `key=` follows it.
    for part in filter(None, re.split(r"\s*[,;]\s*| (?=\w+=)", tight)):
        key, equals, values = part.partition("=")
        if equals:
            pairs = [(key, values)]
        elif len(sizes := TIMES.split(part)) == 3 and all(size[:1].isdigit() for size in sizes):
            pairs = list(zip("mnk", sizes, strict=True))
        else:
            hint = " Separate a key's values with slashes: m=5/13/23." if choices else ""
            raise InputError(
                f"Cannot read {part!r:.60} in the shape {text!r:.80}: write key=value, "
                f"or MxNxK.{hint}"
            )
        for key, values in pairs:
            if key in choices:
                raise InputError(f"The shape {text!r:.80} sets {key} twice.")
            choices[key] = values_of(key, values)
            if not equals and not all(type(size) is int for size in choices[key]):
                raise InputError(f"{values!r:.40} in the shape {text!r:.80} is not a whole number.")
    if not choices:
        raise InputError("A shape is empty; write it as m=23,n=23,k=23.")
    return combine(choices, limit)


def values_of(key: str, text: str) -> list[Value]:
    """Reads one value, a list (`5/13/23`), an inclusive range (`4..32:4`), or a list of ranges."""
    values: list[Value] = []
    for item in (item.strip() for item in text.split("/")):
        if not item:
            raise InputError(f"{key}={text:.60} lacks a value.")
        if ".." not in item:
            values.append(scalar(item))
            continue
        if not (match := _RANGE.fullmatch(item)):
            raise InputError(f"{key}={item:.60} is not a range of whole numbers such as 4..32:4.")
        first, last, step = int(match[1]), int(match[2]), int(match[3] or 1)
        if step < 1 or last < first:
            raise InputError(f"The range {key}={item} is empty: it must rise, by 1 or more.")
        check_count(len(values) + (last - first) // step + 1)
        values += range(first, last + 1, step)
    return values


def scalar(text: str) -> Value:
    if len(text) < 100 and _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def from_mapping(shape: Mapping[Any, Any]) -> list[dict[str, Value]]:
    """A list or a range among the values stands for each of its items."""
    several = (list, tuple, range)
    return combine({key: v if isinstance(v, several) else [v] for key, v in shape.items()})


def combine(
    choices: Mapping[str, Sequence[Any]], limit: int = MAX_SHAPES
) -> list[dict[str, Value]]:
    for key, values in choices.items():
        if not isinstance(key, str) or not KEY.fullmatch(key):
            raise InputError(f"{key!r:.60} cannot be a shape key; use letters, digits and _.")
        if not values:
            raise InputError(f"The shape key {key} has no values.")
    check_count(math.prod(map(len, choices.values())), limit)
    lists = [
        [check_value(v, f"The shape key {key}") for v in values] for key, values in choices.items()
    ]
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*lists)]


def check_count(count: int, limit: int = MAX_SHAPES) -> None:
    if count > limit:
        raise InputError(f"That makes {count:,} shapes or more; the limit is {limit:,}.")

"""Shapes in every form that a command takes: dicts, typed text and files."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tilewright._io.shape_text import check_count, from_mapping, parse
from tilewright_core.errors import InputError
from tilewright_core.job import MAX_SHAPES
from tilewright_core.values import Value, canonical, format_values

ShapeLike = str | os.PathLike[str] | Mapping[str, Any]

_FILE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".txt")


def shapes_from(
    given: ShapeLike | Iterable[ShapeLike], limit: int = MAX_SHAPES
) -> list[dict[str, Value]]:
    """Every distinct shape that the dicts, texts and files name, in order."""
    return list(weighted_shapes(given, limit)[0])


def weighted_shapes(
    given: ShapeLike | Iterable[ShapeLike], limit: int = MAX_SHAPES
) -> tuple[tuple[dict[str, Value], ...], tuple[float, ...]]:
    """The shapes, and their weights if any has one. A repeated shape's weights add up."""
    single = isinstance(given, str | os.PathLike | Mapping) or not isinstance(given, Iterable)
    shapes: dict[str, dict[str, Value]] = {}
    weights: dict[str, float] = {}
    weighted = False
    for item in [given] if single else given:  # type: ignore[union-attr]
        if not isinstance(item, str | os.PathLike | Mapping):
            raise InputError(
                "A shape names its sizes: it is a dict like {'n': 8}, a text like 'n=8' or a "
                f"file's path. Got {given!r:.60}{f', which holds {item!r:.30}' * (not single)}."
            )
        for shape in _expand(item, limit):
            named = [shape.pop(key) for key in list(shape) if key.lower() == "weight"]
            weight, key = named[0] if named else 1.0, canonical(shape)
            if isinstance(weight, str | bool) or weight < 0:
                raise InputError(
                    f"weight={weight} in the shape {format_values(shape)}: "
                    "a weight says how often a shape "
                    "occurs, as a number of zero or more."
                )
            shapes[key], weights[key] = shape, weights.get(key, 0.0) + weight
            weighted = weighted or bool(named)
        check_count(len(shapes), limit)
    return tuple(shapes.values()), tuple(weights.values()) if weighted else ()


def _expand(item: ShapeLike, limit: int) -> list[dict[str, Value]]:
    if isinstance(item, Mapping):
        return from_mapping(item)
    if isinstance(item, str) and not os.path.isfile(item):
        named_like_a_file = "=" not in item and item.lower().endswith(_FILE_SUFFIXES)
        if not named_like_a_file:
            return parse(item, limit)
    from tilewright._io.shape_files import read

    return read(Path(item))

"""Describes a config together with its shape, so that one model can serve all shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.values import Config, Shape, Value

Table = NDArray[np.float32]

# Pairs grow with the square of the parameters and are crossed with every extent.
_MAX_PAIRED = 12
_MAX_EXTENTS = 6
_MAX_LABELS = 12

Feature = tuple[Any, ...]
"""An operation's name, then the keys that it works on."""


@dataclass(frozen=True)
class Columns:
    """Many configs with their shapes and defaults, one array of values for each key."""

    values: dict[str, NDArray[Any]]
    defaults: dict[str, NDArray[Any]]
    count: int


def number(value: Value | None) -> float:
    """A string counts by a code that only its label features look at."""
    if isinstance(value, str):
        return -1.0 - sum(byte * 31**i for i, byte in enumerate(value.encode())) % 1_000_003
    return 0.0 if value is None else float(value)


def columns(names: Sequence[str], cases: Sequence[tuple[Config, Shape, Config]]) -> Columns:
    """From (config, shape, default) triples. A missing parameter takes the default's value."""
    merged = [{**default, **shape, **config} for config, shape, default in cases]
    return Columns(
        {name: np.array([number(case.get(name)) for case in merged]) for name in names},
        {name: np.array([number(case[2].get(name)) for case in cases]) for name in names},
        len(cases),
    )


def candidates(parameters: dict[str, set[Value]], keys: dict[str, set[Value]]) -> list[Feature]:
    """Every feature worth a look, given the values that parameters and shape keys take."""

    def sizes(listed: dict[str, set[Value]]) -> list[str]:
        whole = [name for name, vs in listed.items() if all(type(v) is int and v > 0 for v in vs)]
        return sorted(whole, key=lambda name: -len(listed[name]))

    found: list[Feature] = [("changes", *parameters)]
    for name, values in (parameters | keys).items():
        labels = sorted(value for value in values if isinstance(value, str))
        found += [("is", name, number(label)) for label in labels[:_MAX_LABELS]]
        found += [("value", name)] * (len(labels) < len(values))
    found += [("change", name) for name in parameters]
    tiles, extents = sizes(parameters)[:_MAX_PAIRED], sizes(keys)[:_MAX_EXTENTS]
    found += [("product", *pair) for pair in [*combinations(tiles, 2), *combinations(extents, 2)]]
    found += [("product change", *pair) for pair in combinations(tiles, 2)]
    found += [("ratio", *pair) for pair in permutations(tiles, 2) if pair[0] < pair[1]]
    found += [("product", *extents)] * (len(extents) > 2)
    for extent in extents:
        found += [("twos", extent)]
        found += [(kind, extent, tile) for tile in tiles for kind in ("tiles", "fill")]
    return found


def table(features: Sequence[Feature], data: Columns) -> Table:
    result = np.empty((data.count, len(features)), dtype=np.float32, order="F")
    for i, feature in enumerate(features):
        result[:, i] = _compute(feature, data)
    return np.nan_to_num(result, copy=False)


def _compute(feature: Feature, data: Columns) -> Any:
    values, defaults = data.values, data.defaults

    def log(of: dict[str, NDArray[Any]], *names: str) -> Any:
        # Trees cut at random between a feature's extremes, which suits sizes on a log scale.
        return sum(np.sign(of[name]) * np.log2(np.abs(of[name]) + 0.5) for name in names)

    match feature:
        case ("is", name, code):
            return values[name] == code
        case ("value" | "product", *names):
            return log(values, *names)
        case ("change" | "product change", *names):
            return log(values, *names) - log(defaults, *names)
        case ("changes", *names):
            return sum(values[name] != defaults[name] for name in names)
        case ("ratio", top, bottom):
            return log(values, top) - log(values, bottom)
        case ("twos", extent):
            whole = values[extent].clip(1, 2**53).astype(np.int64)
            return np.log2(whole & -whole)
        case (kind, extent, tile):
            exact = values[extent].clip(1) / values[tile].clip(1)
            return np.log2(np.ceil(exact)) if kind == "tiles" else exact / np.ceil(exact)

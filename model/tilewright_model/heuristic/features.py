"""What a model may look at: small formulas over a shape's keys and a config's parameters."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.values import Value

Floats = NDArray[np.float64]
Formula = tuple[Any, ...]
"""An operation's name, then its operands.

`("key", name)` and `("parameter", name)` look a name up in `numbers`, and are 0 if it is missing.
The other operations are those of `Rows.column`.
"""

# Products grow with the cube of the extents, and tilings with extents times parameters.
_MAX_EXTENTS = 5
_MAX_TILES = 8
_MAX_LABELS = 24
_MAX_NAMES = 64


def natural(value: Value) -> Value:
    """One form for `True` and `"True"`, which logs and callers spell either way."""
    return {"True": 1, "False": 0}.get(str(value), value)


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def numbers(values: Mapping[str, Value]) -> dict[str, float]:
    """Text becomes a 1 under `name=text`."""
    found = {}
    for name, value in zip(values, map(natural, values.values()), strict=True):
        if isinstance(value, str):
            found[f"{name}={value}"] = 1.0
        else:
            found[name] = float(value) if abs(value) < 1e30 else 1e30
    return found


def values_of(mappings: Iterable[Mapping[str, Value]]) -> dict[str, Counter[Value]]:
    found: dict[str, Counter[Value]] = {}
    for mapping in mappings:
        for name, value in mapping.items():
            found.setdefault(name, Counter())[natural(value)] += 1
    return dict(sorted(found.items()))


def parameters_in(formula: Formula) -> tuple[str, ...]:
    if formula[0] == "parameter":
        return (formula[1],)
    inner = (parameters_in(part) for part in formula[1:] if isinstance(part, tuple))
    return tuple(sorted({name for names in inner for name in names}))


def propose(
    shapes: Sequence[Mapping[str, Value]], configs: Sequence[Mapping[str, Value]]
) -> list[Formula]:
    """Every formula worth a look. No name means anything here, except that BLOCK_M tiles m."""
    keys, parameters = _varying(shapes), _varying(configs)
    found: list[Formula] = []
    for kind, listed in (("key", keys), ("parameter", parameters)):
        for name, values in listed.items():
            labels = [value for value, _ in values.most_common() if isinstance(value, str)]
            found += [(kind, f"{name}={label}") for label in labels[:_MAX_LABELS]]
            found += [(kind, name)] * (len(labels) < len(values))
    sizes = _sizes(keys)
    extents = [("key", name) for name in _independent(sizes, shapes)]
    tiles = [("parameter", name) for name in _sizes(parameters)[:_MAX_TILES]]
    found += [("twos", ("key", name)) for name in sizes]
    found += [(op, *pair) for pair in combinations(tiles, 2) for op in ("product", "ratio")]
    found += [("ratio", *pair) for pair in combinations(extents, 2)]

    named = {e: [t for t in tiles if e[1].lower() in _words(t[1])] for e in extents}
    unnamed = [tile for tile in tiles if not any(tile in own for own in named.values())]
    for extent in extents:
        found += [("fill", extent, ("number", size)) for size in (64, 256)]
        for tile in named[extent] + unnamed:
            found += [("tiles", extent, tile), ("fill", extent, tile)]
    for group in (g for count in (2, 3) for g in combinations(extents, count)):
        found += [("product", *group), ("harmonic", *group)]
        found += [("twos", ("product", *group))] * (len(group) == 2)
        if any(named[e] for e in group):
            found.append(
                ("product", *(("tiles", e, named[e][0]) if named[e] else e for e in group))
            )
        if all(named[e] for e in group):
            found.append(("product", *(("fill", e, named[e][0]) for e in group)))
    return found


def _words(name: str) -> list[str]:
    return re.split(r"[\W_]+", name.lower())


def _varying(mappings: Sequence[Mapping[str, Value]]) -> dict[str, Counter[Value]]:
    listed = values_of(mappings)
    names = [n for n, seen in listed.items() if len(seen) > 1 or seen.total() < len(mappings)]
    return {
        name: listed[name] for name in sorted(names, key=lambda n: -len(listed[n]))[:_MAX_NAMES]
    }


def _sizes(listed: dict[str, Counter[Value]]) -> list[str]:
    return [name for name, seen in listed.items() if all(type(v) is int and v > 0 for v in seen)]


def _independent(names: Sequence[str], shapes: Sequence[Mapping[str, Value]]) -> list[str]:
    """Leaves out keys such as strides, which only ever repeat another key or are 1."""
    kept: list[str] = []
    for name in sorted(names, key=len):
        repeats = sum(s.get(name) in (1, *(s.get(other) for other in kept)) for s in shapes)
        if repeats < 0.9 * len(shapes):
            kept.append(name)
    return sorted(kept, key=names.index)[:_MAX_EXTENTS]


class FeatureRows:
    """Pairs of a shape and a config, on which formulas are worked out all at once."""

    def __init__(
        self,
        shapes: Sequence[Mapping[str, Value]],
        configs: Sequence[Mapping[str, Value]],
        shape_of: NDArray[np.intp],
        config_of: NDArray[np.intp],
    ) -> None:
        self._sources = {
            "key": (list(map(numbers, shapes)), shape_of),
            "parameter": (list(map(numbers, configs)), config_of),
        }
        self._leaves: dict[Formula, Floats] = {}
        self._count = len(shape_of)

    def table(self, formulas: Sequence[Formula]) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(np.nan_to_num([self.column(one) for one in formulas])).T

    def column(self, formula: Formula) -> Floats:
        """The generated module has the same operations, for one pair at a time."""
        operation, *operands = formula
        if operation in self._sources:
            if formula not in self._leaves:
                known, index = self._sources[operation]
                self._leaves[formula] = np.array([one.get(operands[0], 0.0) for one in known])[
                    index
                ]
            return self._leaves[formula]
        if operation == "number":
            return np.full(self._count, float(operands[0]))
        first, *rest = map(self.column, operands)
        match operation:
            case "product":
                return np.asarray(np.prod([first, *rest], axis=0))
            case "ratio":
                return _ratio(first, rest[0])
            case "tiles":
                return _tiles(first, rest[0])
            case "fill":
                return _ratio(first, _tiles(first, rest[0]) * rest[0])
            case "harmonic":
                return _ratio(1.0, sum(_ratio(1.0, one) for one in (first, *rest)))
            case "twos":
                return np.gcd((first % 4096).astype(np.int64), 4096).astype(np.float64)
        raise ValueError(f"unknown operation {operation!r}")


def _ratio(top: Any, bottom: Any) -> Floats:
    return np.where(bottom == 0, 0.0, top / bottom)


def _tiles(size: Floats, tile: Floats) -> Floats:
    return np.where(tile == 0, 0.0, -(-size // tile))

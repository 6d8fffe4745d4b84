"""Simple conditions on a shape that tell where something was seen from where it was not."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright_core.values import Value
from tilewright_model.heuristic.features import is_number

Shapes = Sequence[Mapping[str, Value]]
Condition = tuple[str, Any, Any]
"""A relation, a shape's key, and an operand. `among` takes several keys, and rows of values."""

RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "at least": lambda size, bound: size >= bound,
    "at most": lambda size, bound: size <= bound,
    "over half of": lambda size, tile: 2 * size > tile,
    "a multiple of": lambda size, tile: size % tile == 0,
    "evenly tiled by": lambda size, tile: size > 0 and -(-size // -(-size // tile)) == tile,
    "one of": lambda value, values: value in values,
}
TILINGS = ("at least", "over half of", "a multiple of", "evenly tiled by")
"""The relations that a space may demand between a size and a parameter."""
_MAX_LISTED = 64


def holds(condition: Condition, shape: Mapping[str, Value]) -> bool:
    relation, key, operand = condition
    if relation == "among":
        return tuple(shape.get(name) for name in key) in operand
    return RELATIONS[relation](shape.get(key), operand)


def among(shapes: Shapes, keys: Sequence[str]) -> Condition:
    rows = dict.fromkeys(tuple(shape.get(key) for key in keys) for shape in shapes)
    return "among", tuple(keys), tuple(rows)


class Domain:
    """The values that each key takes over all the stored shapes."""

    def __init__(self, shapes: Shapes) -> None:
        self.keys = sorted({key for shape in shapes for key in shape})
        self.values = {key: {shape.get(key) for shape in shapes} for key in self.keys}
        self.sizes = [key for key in self.keys if all(map(is_number, self.values[key]))]
        self.labels = [key for key in self.keys if key not in self.sizes]

    def box(self, shapes: Shapes) -> list[Condition]:
        """Bounds around `shapes`. A side that reaches the edge of the domain is left open."""
        found: list[Condition] = []
        for key in self.keys:
            seen: set[Any] = {shape.get(key) for shape in shapes}
            whole: set[Any] = self.values[key]
            if key in self.sizes:
                found += [("at least", key, min(seen))] * (min(seen) > min(whole))
                found += [("at most", key, max(seen))] * (max(seen) < max(whole))
            elif seen != whole:
                found.append(("one of", key, tuple(sorted(seen, key=repr))))
        return found

    def separate(self, inside: Shapes, outside: Shapes, more: list[Condition]) -> list[Condition]:
        """Conditions that all of `inside` meet, and that each of `outside` breaks one of.

        `more` are further conditions that `inside` meets. Where the data fits several explanations
        all are kept, and where it fits none only the very shapes of `inside` pass.
        """

        def excludes(conditions: list[Condition], shapes: Shapes) -> bool:
            return not any(all(holds(c, shape) for c in conditions) for shape in shapes)

        found = self.box(inside) + more
        by_key = [[c for c in found if c[1] == key] for key in self.keys]
        if alone := [c for own in by_key if own and excludes(own, outside) for c in own]:
            return alone
        if found and excludes(found, outside):
            return found
        for key in self.keys:
            if not {s.get(key) for s in inside} & {s.get(key) for s in outside}:
                return [*found, among(inside[:_MAX_LISTED], [key])]
        return [among(inside[:_MAX_LISTED], self.keys)]

"""The code of every generated module. It is copied there, so it imports nothing of ours."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

_Values = Mapping[str, Any]
_LABEL = re.compile(r"(BLOCK-[A-Z]+|numstages|numwarps)=(-?\d+)")
_RESPELT = {"numstages": "num_stages", "numwarps": "num_warps"}
_TRUTH: dict[Any, int] = {"True": 1, "False": 0}
_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "at least": lambda size, bound: size >= bound,
    "at most": lambda size, bound: size <= bound,
    "over half of": lambda size, tile: 2 * size > tile,
    "a multiple of": lambda size, tile: size % tile == 0,
    "evenly tiled by": lambda size, tile: size > 0 and _cdiv(size, _cdiv(size, tile)) == tile,
    "one of": lambda value, values: value in values,
}
_MAX_OFFERED = 128
"""With no candidates given, only this many are ranked: the valid ones with the best records."""
_BESIDE_MOVED = 32
"""Fewer, where moving configs takes part of a decision's time."""


def _cdiv(top: Any, bottom: Any) -> Any:
    return -(-top // bottom)


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else 0.0


def _tiles(size: float, tile: float) -> float:
    """How many tiles cover a size."""
    return -(-size // tile) if tile else 0.0


def _fill(size: float, tile: float) -> float:
    """The share of those tiles that is in use."""
    return _ratio(size, _tiles(size, tile) * tile)


def _harmonic(*sizes: float) -> float:
    """Of m, n and k, a matrix product's arithmetic intensity."""
    total = 0.0
    for size in sizes:
        total += _ratio(1.0, size)
    return _ratio(1.0, total)


def _twos(size: float) -> float:
    """The largest power of two, up to 4096, that divides a size."""
    return math.gcd(int(size % 4096), 4096)


class _Numbers(dict[str, float]):
    """What trees see of a shape or a config. Text is a 1 under `name=text`; all else is 0."""

    def __init__(self, values: _Values) -> None:
        for name, value in values.items():
            if isinstance(value, (int, float)):
                self[name] = float(value) if -1e30 < value < 1e30 else 1e30
            elif str(value) in _TRUTH:
                self[name] = _TRUTH[str(value)]
            else:
                self[f"{name}={value}"] = 1.0

    def __missing__(self, name: str) -> float:
        return 0.0


def _holds(condition: Sequence[Any], shape: _Values) -> bool:
    relation, key, operand = condition
    if relation == "among":
        return [shape.get(name) for name in key] in operand
    return _RELATIONS[relation](shape[key], operand)


def _size(key: str, value: Any) -> Any:
    try:
        number = value.__index__() if hasattr(value, "__index__") else float(value)
        if math.isfinite(number):
            return int(number) if number == int(number) else number
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"The shape's {key!r} must be a finite number, not {value!r}.")


def _label(value: Any, known: Sequence[Any]) -> Any:
    """The stored spelling: "True" for True, "torch.float16" for that dtype or for "float16"."""
    text = value.__name__ if isinstance(value, type) else str(value)
    for label in known:
        if _TRUTH.get(str(label), label) == _TRUTH.get(text, value) or str(label) == text:
            return label
    for label in known:
        if isinstance(label, bool) and text.lower() in (str(label).lower(), str(int(label))):
            return label
        if text == f"torch.{label}" or label == f"torch.{text}":
            return label
    return text


def _passes(test: Callable[..., Any], shape: _Values, values: Iterable[Any]) -> bool:
    try:
        return bool(test(shape, *values))
    except (ArithmeticError, TypeError, ValueError, IndexError):
        return False


class _Chooser:
    """Sets of stored configs are integers, with a bit for each."""

    def __init__(self, data: _Values, constraints: Sequence[Any], model: Any, mover: Any) -> None:
        self.mover = mover
        self.sizes, self.labels, self.constant = data["sizes"], data["labels"], data["constant"]
        self.model, self.threshold = model, data["threshold"]
        self.names, self.untrained = data["parameters"], {None, *data["untrained"]}
        self.configs = [
            {name: value for name, value in zip(self.names, row, strict=True) if value is not None}
            for row in data["configs"]
        ]
        self.numbers = [_Numbers(config) for config in self.configs]
        self.everything = (1 << len(self.configs)) - 1
        self.by_values = {tuple(row): i for i, row in enumerate(data["configs"])}
        self.by_label = {c["choice"]: i for i, c in enumerate(self.configs) if "choice" in c}
        self.listed, self.working, self.tried = (
            [(condition, sum(1 << i for i in members)) for condition, members in data[name]]
            for name in ("listed", "working", "tried")
        )
        self.constraints = []
        for only, unless, names, test in constraints:
            groups: dict[tuple[Any, ...], int] = {}
            for i, config in enumerate(self.configs):
                values = tuple(map(config.get, names))
                groups[values] = groups.get(values, 0) | 1 << i
            self.constraints.append((only, unless, names, test, list(groups.items())))

    def decide(self, given: _Values, candidates: Iterable[Any] | None) -> tuple[list[Any], bool]:
        """The candidates, best first, and whether the first can be relied on."""
        shape = self.shape(given)
        due = [
            (names, test, groups)
            for only, unless, names, test, groups in self.constraints
            if (not only or _holds(only, shape)) and not (unless and _holds(unless, shape))
        ]
        allowed = self.everything & ~self.broken(self.working, shape)
        if candidates is None:
            allowed &= ~self.broken(self.listed, shape)
        for _, test, groups in due:
            for values, members in groups:
                if allowed & members and not _passes(test, shape, values):
                    allowed &= ~members

        usable: list[tuple[Any, int | None, _Numbers]] = []
        others = []
        trusted = self.familiar(shape)
        if candidates is None:
            near = allowed & ~self.broken(self.tried, shape)
            trusted = trusted and bool(near)
            offered = [i for i, bit in enumerate(bin(near or allowed)[:1:-1]) if bit == "1"]
            usable = [(dict(self.configs[i]), i, self.numbers[i]) for i in offered[:_MAX_OFFERED]]
            if self.mover and (self.mover.sparse or not usable):
                moved = self.moved(shape, due, allowed)
                taken = {number for _, number, _ in moved}
                usable = moved + [one for one in usable[:_BESIDE_MOVED] if one[1] not in taken]
        elif isinstance(candidates, (str, Mapping)) or not isinstance(candidates, Iterable):
            raise ValueError("Give the candidates as a list, of configs or of their labels.")
        else:
            for candidate in candidates:
                number = self.find(candidate)
                if number is not None and allowed >> number & 1:
                    usable.append((candidate, number, self.numbers[number]))
                elif number is None and (config := self.parse(candidate, shape, due)):
                    usable.append((candidate, None, _Numbers(config)))
                else:
                    others.append(candidate)
        if not usable:
            return others, False
        order, confidence = self.model.judge(_Numbers(shape), [one[2] for one in usable])
        if len(usable) == 1 and (candidates is None or others):
            trusted = False  # It has not been held against anything.
        trusted = trusted and usable[order[0]][1] not in self.untrained
        return [usable[i][0] for i in order] + others, trusted and confidence >= self.threshold

    def moved(
        self, shape: _Values, due: Sequence[Any], allowed: int
    ) -> list[tuple[Any, int | None, _Numbers]]:
        """What won for the nearest shapes, moved to values that are valid for this one."""
        constraints = [(names, partial(_passes, test, shape)) for names, test, _ in due]
        found = []
        for config in self.mover.configs(shape, partial(_holds, shape=shape), constraints):
            number = self.find(config)
            if self.mover.untried if number is None else allowed >> number & 1:
                found.append((config, number, _Numbers(config)))
        return found

    def shape(self, given: _Values) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise ValueError(f"A shape is a dict with the keys {[*self.sizes, *self.labels]}.")
        shape = {**self.constant, **given}
        missing = [key for key in self.sizes if key not in shape]
        missing += [k for k, known in self.labels.items() if k not in shape and None not in known]
        if missing:
            raise ValueError(f"The shape lacks {', '.join(map(repr, missing))}.")
        found = {key: _size(key, shape[key]) for key in self.sizes}
        for key, known in self.labels.items():
            found[key] = _label(shape.get(key), known)
        return found

    def familiar(self, shape: _Values) -> bool:
        """Whether the shape is like those trained on. Trees know nothing of what lies beyond."""
        inside = all(low <= shape[key] <= high for key, (low, high) in self.sizes.items())
        return inside and all(shape[key] in known for key, known in self.labels.items())

    @staticmethod
    def broken(needs: Sequence[tuple[Any, int]], shape: _Values) -> int:
        found = 0
        for condition, members in needs:
            if not _holds(condition, shape):
                found |= members
        return found

    def find(self, candidate: Any) -> int | None:
        if isinstance(candidate, str):
            return self.by_label.get(candidate)
        if not hasattr(candidate, "get"):
            raise ValueError(f"A candidate is a config or its label, not {candidate!r}.")
        number = self.by_values.get(tuple(map(candidate.get, self.names)))
        if number is not None and len(candidate) == len(self.configs[number]):
            return number
        if number is None and len(candidate) == 1:
            return self.by_label.get(candidate.get("choice"))
        return None

    def parse(self, candidate: Any, shape: _Values, due: Sequence[Any]) -> _Values | None:
        """A config that was never stored, unless it is invalid or nothing in it has a meaning."""
        config = {"choice": candidate} if isinstance(candidate, str) else dict(candidate)
        for name, size in _LABEL.findall(str(config.get("choice", ""))):
            config.setdefault(_RESPELT.get(name, name.replace("-", "_")), int(size))
        meant = any(name in config for name in self.names if name != "choice")
        if meant and all(_passes(test, shape, map(config.get, names)) for names, test, _ in due):
            return config
        return None

"""The usual neighbours of a library's configs, and a list of configs as a space."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tilewright_core.constraint import MAX_LENGTH
from tilewright_core.values import Value

MAX_ADDED = 512
_Row = Mapping[str, Any]


def _is_power_of_two(value: Any) -> bool:
    return type(value) is int and value > 0 and value & (value - 1) == 0


def is_tile(value: Any) -> bool:
    return _is_power_of_two(value) and value >= 8


def around(name: str, own: int) -> list[int]:
    """For a plain launch: its own value, and then the others that are worth a try."""
    if name == "num_warps":
        others = [1, 2, 4, 8, 16, *[32] * (own >= 16)]
    elif name == "num_stages":
        others = [1, 2, 3, 4, 5]
    else:
        others = [size for step in range(-3, 4) if 16 <= (size := int(own * 2**step)) <= 16_384]
    return list(dict.fromkeys([own, *others]))


def _steps(name: str, values: list[Any], may_grow: bool) -> dict[Any, list[int]]:
    """Where each listed value may go. A size that the list never varies may be relied on."""
    if not all(type(value) is int for value in values):
        return {}
    if name == "num_stages":
        most = max(5, *values)
        return {v: [one for one in (v - 1, v + 1) if 1 <= one <= most] for v in values}
    if not all(map(_is_power_of_two, values)):
        return {}
    if name == "num_warps":
        least, most = 1, max(16, *values)
    elif len(values) > 1 and max(values) >= 8:
        # tl.dot needs 16, and a tile without masks may be known to fit only as listed.
        least, most = 16 if min(values) >= 16 else 1, max(values) * (1 + may_grow)
    else:
        return {}
    return {v: [one for one in (v // 2, v * 2) if least <= one <= most] for v in values}


def widened(listed: Sequence[_Row], fixed: Collection[str], may_grow: bool) -> list[dict[str, Any]]:
    """The configs to add to a list, the nearest first. Each is a listed one moved by a step.

    A whole product moves in up to two parameters. A list that is most of a product was filtered for
    a reason, so its holes stay, and it moves in one parameter, outward. A hand-picked one moves in
    any one.
    """
    names = list(listed[0])
    values = {name: list({repr(row[name]): row[name] for row in listed}.values()) for name in names}
    steps = {name: _steps(name, values[name], may_grow) for name in names if name not in fixed}
    steps = {name: moves for name, moves in steps.items() if moves}
    density = len(listed) / math.prod(map(len, values.values()))
    if density >= 0.4:
        steps = {
            name: {v: [one for one in to if one not in values[name]] for v, to in moves.items()}
            for name, moves in steps.items()
        }
    known = {repr(list(row.values())) for row in listed}
    added: list[dict[str, Any]] = []
    for count in (1, 2) if density == 1 else (1,):
        for row, moved in itertools.product(listed, itertools.combinations(steps, count)):
            for new in itertools.product(*(steps[name][row[name]] for name in moved)):
                config = {**row, **dict(zip(moved, new, strict=True))}
                if (text := repr(list(config.values()))) not in known:
                    known.add(text)
                    added.append(config)
                if len(added) == MAX_ADDED:
                    return added
    return added


def as_space(rows: Sequence[Mapping[str, Value]]) -> tuple[dict[str, tuple[Value, ...]], list[str]]:
    """Parameters, and constraints that leave exactly these rows of their product."""
    parameters = {
        name: tuple(
            sorted(
                {repr(r[name]): r[name] for r in rows}.values(), key=lambda v: (type(v) is str, v)
            )
        )
        for name in rows[0]
    }
    packed: list[str] = []
    for clause in _clauses(rows, {n: v for n, v in parameters.items() if len(v) > 1}):
        if packed and len(joined := f"{packed[-1]} and {clause}") <= MAX_LENGTH:
            packed[-1] = joined
        else:
            packed.append(clause)
    return parameters, packed


def _clauses(
    rows: Sequence[Mapping[str, Value]], varied: dict[str, tuple[Value, ...]]
) -> Iterator[str]:
    """For each setting of the earlier parameters, the values that the next may take."""
    names = list(varied)
    for position, name in enumerate(names):
        following: defaultdict[tuple[Value, ...], set[Value]] = defaultdict(set)
        for row in rows:
            following[tuple(row[key] for key in names[:position])].add(row[name])
        earlier = f"({', '.join(names[:position])},)"
        alike: defaultdict[str, list[str]] = defaultdict(list)
        for before, allowed in following.items():
            if len(allowed) < len(varied[name]):
                alike[repr([v for v in varied[name] if v in allowed])].append(repr(before))
        for allowed_text, befores in alike.items():
            room = max(
                1,
                (MAX_LENGTH - 30 - len(earlier + name + allowed_text))
                // (2 + max(map(len, befores))),
            )
            for at in range(0, len(befores), room):
                some = ", ".join(befores[at : at + room])
                yield f"({earlier} not in [{some}] or {name} in {allowed_text})"

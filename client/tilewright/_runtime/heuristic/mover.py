"""The code of a generated module that moves winners to a shape. It imports nothing of ours."""

import math
from collections.abc import Callable, Mapping, Sequence
from heapq import heappop, heappush
from operator import itemgetter
from typing import Any

_Row = tuple[int, ...]
_NEIGHBOURS = 3
_BUDGET = 2000
"""Checks of a constraint for one decision, which bounds its time."""
_BREACH = 0.7
"""A broken constraint is expected to cost about one more doubling of a value."""


class _Mover:
    """A row is a config as the position of each parameter's value."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.keys, self.parameters = data["keys"], data["parameters"]
        self.sparse, self.untried = data["sparse"], data["untried"]
        self.names = [one["name"] for one in self.parameters]
        self.winners = [(self.place(shape), shape, tuple(row)) for shape, row in data["winners"]]

    def place(self, shape: Mapping[str, Any]) -> list[float]:
        return [math.asinh(shape[key]) for key in self.keys]

    def configs(
        self,
        shape: Mapping[str, Any],
        holds: Callable[[Any], bool],
        constraints: Sequence[tuple[Sequence[str], Callable[[Any], bool]]],
    ) -> list[dict[str, Any]]:
        """Valid configs near the neighbours' consensus, then near each one's winner."""
        listed = [
            [i for i, needs in enumerate(one["needs"]) if all(map(holds, needs))]
            for one in self.parameters
        ]
        if not all(listed) or any(n not in self.names for names, _ in constraints for n in names):
            return []
        search = _Search(self.parameters, listed, [
            ([self.names.index(name) for name in names], passes) for names, passes in constraints
        ])  # fmt: skip
        found = [search.nearest(row) for row in dict.fromkeys(self.starts(shape))]
        return [
            {one["name"]: one["values"][i] for one, i in zip(self.parameters, row, strict=True)}
            for row in dict.fromkeys(filter(None, found))
        ]

    def starts(self, shape: Mapping[str, Any]) -> list[_Row]:
        here = self.place(shape)
        alike = [
            winner
            for winner in self.winners
            if all(
                shape.get(key) == value for key, value in winner[1].items() if key not in self.keys
            )
        ] or self.winners
        rows = [row for _, _, row in alike]
        squares = [[(place[i] - at) ** 2 for place, _, _ in alike] for i, at in enumerate(here)]
        orders: dict[_Row, list[int]] = {}

        def nearest(keys: _Row, count: int) -> list[int]:
            if keys not in orders:
                apart = list(
                    map(sum, zip([0.0] * len(rows), *(squares[i] for i in keys), strict=True))
                )
                orders[keys] = sorted(range(len(rows)), key=apart.__getitem__)
            return orders[keys][:count]

        consensus = []
        for at, one in enumerate(self.parameters):
            votes = [one["gaps"][rows[i][at]] for i in nearest(tuple(one["keys"]), one["voters"])]
            totals = list(map(sum, zip(*votes, strict=True)))
            consensus.append(totals.index(min(totals)))
        closest = [alike[i] for i in nearest(tuple(range(len(here))), _NEIGHBOURS)]
        carried = [self.carry(row, own, shape) for _, own, row in closest]
        return [tuple(consensus), *carried, *(row for _, _, row in closest)]

    def carry(self, row: _Row, own: Mapping[str, Any], shape: Mapping[str, Any]) -> _Row:
        """A value that was one of its own shape's sizes, as a whole tile is, follows that size."""
        moved = list(row)
        for at, one in enumerate(self.parameters):
            values, key = one["values"], one["follows"]
            if key is not None and values[row[at]] == own[key] and shape[key] in values:
                moved[at] = values.index(shape[key])
        return tuple(moved)


class _Search:
    """Moves rows to valid ones nearby, by changing what their broken constraints name."""

    def __init__(
        self, parameters: Any, listed: list[list[int]], constraints: Sequence[Any]
    ) -> None:
        self.parameters, self.listed, self.left = parameters, listed, _BUDGET
        self.checks: list[tuple[list[int], Any, Any, dict[Any, bool]]] = [
            (named, itemgetter(*named) if named else len, passes, {})
            for named, passes in constraints
        ]
        self.naming = [
            {c for c, (named, _) in enumerate(constraints) if at in named}
            for at in range(len(parameters))
        ]

    def passes(self, check: int, row: _Row) -> bool:
        self.left -= 1
        named, key_of, passes, known = self.checks[check]
        if (key := key_of(row)) not in known:
            known[key] = passes([self.parameters[at]["values"][row[at]] for at in named])
        return bool(known[key])

    def nearest(self, start: _Row) -> _Row | None:
        gaps = [one["gaps"][i] for one, i in zip(self.parameters, start, strict=True)]
        options = [
            sorted(own, key=gap.__getitem__) for own, gap in zip(self.listed, gaps, strict=True)
        ]
        row = tuple(own[0] for own in options)
        broken = {check for check in range(len(self.checks)) if not self.passes(check, row)}
        waiting, seen = [(0.0, 0.0, row, broken)], {row}
        while waiting:
            _, cost, row, broken = heappop(waiting)
            if not broken:
                return row
            if self.left <= 0:
                continue
            check = min(broken, key=lambda c: len(self.checks[c][0]))
            for at in self.checks[check][0]:
                moves = [(i, (*row[:at], i, *row[at + 1 :])) for i in options[at] if i != row[at]]
                # The nearest value that mends it; failing that, a step that may let another do so.
                mending = (move for move in moves if self.passes(check, move[1]))
                for i, moved in filter(None, [next(mending, None) or next(iter(moves), None)]):
                    if moved not in seen:
                        seen.add(moved)
                        now = broken - self.naming[at]
                        now |= {c for c in self.naming[at] if not self.passes(c, moved)}
                        total = cost + gaps[at][i] - gaps[at][row[at]]
                        heappush(waiting, (total + _BREACH * len(now), total, moved, now))
        return None

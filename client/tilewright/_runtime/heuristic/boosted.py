"""The code of a generated module whose model is boosted trees. It imports nothing of ours."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

_UNIT = 1000
"""Leaves are whole numbers of thousandths."""
_LANE = 24
_ROUNDS = ((0.1, 12), (0.3, 5), (1.0, 0))
"""After each share of the trees, this many candidates go on. The others keep their order."""
_CROWD = 48
_FLOOR = 0.001


class _Boosted:
    """Walks each tree once for all the candidates.

    A set of candidates is one integer, with the lowest bit of a 24-bit lane for each. A branch on a
    parameter parts the set, and a leaf adds its value to every lane of the set that reached it.
    """

    def __init__(self, of_shape: Any, of_config: Any, trees: Any, doubt: Any) -> None:
        self.doubt = doubt
        self.of_shape, self.of_config, self.trees = of_shape, of_config, trees
        self.names = sorted({name for names, _ in of_config for name in names})

    def judge(
        self, shape: Mapping[str, float], configs: Sequence[Mapping[str, float]]
    ) -> tuple[list[int], float]:
        """The configs' positions, best first, and the log odds that the first is within 2%."""
        if len(configs) == 1:
            return [0], math.inf
        values = [0.0, *self.of_shape(shape)]  # The first is for the lead.
        order, scores = list(range(len(configs))), [0] * len(configs)
        left, start = len(order), 0
        places: dict[int, int] = {}
        for share, going_on in _ROUNDS:
            running, end = order[:left], int(share * len(self.trees))
            if not places or len(places) > _CROWD:
                # Short integers are faster, so the lanes of a crowd are given up.
                places = {i: _LANE * place for place, i in enumerate(running)}
                lanes = [1 << shift for shift in places.values()]
                columns = [*values, *self.columns(shape, [configs[i] for i in running], lanes)]
            everyone = sum(1 << places[i] for i in running)
            total = self.walk(self.trees[start:end], columns, len(values), everyone)
            for i in running:
                scores[i] += total >> places[i] & (1 << _LANE) - 1
            order[:left] = sorted(running, key=lambda i: -scores[i])
            left, start = going_on, end
        columns[0], lane = (scores[order[0]] - scores[order[1]]) / _UNIT, places[order[0]]
        total = self.walk(self.doubt, columns, len(values), 1 << lane) >> lane
        risk = total / _UNIT / len(self.doubt)
        return order, round(math.log((1 - risk + _FLOOR) / (risk + _FLOOR)), 2)

    @staticmethod
    def walk(trees: Sequence[Any], columns: Sequence[Any], count: int, everyone: int) -> int:
        """The sum of the leaves, in lanes. The first `count` columns are the shape's numbers."""
        total = 0
        waiting = [(tree, everyone) for tree in trees]
        while waiting:
            node, live = waiting.pop()
            while node.__class__ is list:
                feature, cut, low, high = node
                if feature < count:
                    node = low if columns[feature] <= cut else high
                    continue
                steps, below = columns[feature]
                left = live & below[bisect_right(steps, cut)]
                if not left:
                    node = high
                    continue
                if left != live:
                    waiting.append((high, live ^ left))
                node, live = low, left
            total += live * node
        return total

    def columns(
        self, shape: Mapping[str, float], configs: Sequence[Mapping[str, float]], lanes: list[int]
    ) -> list[tuple[list[float], list[int]]]:
        """For each feature, its values in order, and the set of candidates below each."""
        everyone = sum(lanes)
        having: dict[str, dict[float, int]] = {name: {} for name in self.names}
        for config, lane in zip(configs, lanes, strict=True):
            for name, value in config.items():
                if value and (sets := having.get(name)) is not None:
                    sets[value] = sets.get(value, 0) | lane
        for sets in having.values():
            if rest := everyone - sum(sets.values()):
                sets[0.0] = rest
        groups: dict[tuple[str, ...], list[tuple[tuple[float, ...], int]]] = {(): [((), everyone)]}
        found = []
        for names, formula in self.of_config:
            for end in range(1, len(names) + 1):
                if names[:end] not in groups:
                    groups[names[:end]] = [
                        ((*before, value), both)
                        for before, these in groups[names[: end - 1]]
                        for value, those in having[names[end - 1]].items()
                        if (both := these & those)
                    ]
            pairs = sorted([(formula(shape, *given), these) for given, these in groups[names]])
            below = [0]
            for _, these in pairs:
                below.append(below[-1] | these)
            found.append(([value for value, _ in pairs], below))
        return found

"""Scores a chooser on cases, by one set of definitions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tilewright_model.heuristic.cases import TOLERANCE, Case


class Chooser(Protocol):
    def rank(self, shape: Any, candidates: Any) -> Sequence[Any]: ...

    def choose(self, shape: Any, candidates: Any) -> Any: ...


@dataclass(frozen=True)
class Evaluation:
    """Slowdowns are times over the best stable config's, less 1. Means are geometric."""

    shapes: int
    right: int
    """Answers within 2% of the best."""
    wrong: int
    unsure: int
    exact: int
    """Answers that are the very best."""
    mean_slowdown: float | None
    worst_slowdown: float | None
    forced_mean_slowdown: float | None
    """Of the first config that `rank` gives, over all the shapes."""
    forced_worst_slowdown: float | None


def evaluate(chooser: Chooser, cases: Sequence[Case]) -> Evaluation:
    """Each shape's candidates are its stable configs, in an order that says nothing of speed."""
    answered, forced = [], []
    for case in cases:
        candidates = sorted(case.configs, key=repr)
        first = chooser.rank(case.shape, candidates)[0]
        forced.append(case.times_ns[case.configs.index(first)] / case.times_ns[0])
        if (chosen := chooser.choose(case.shape, candidates)) is not None:
            answered.append(case.times_ns[case.configs.index(chosen)] / case.times_ns[0])
    right = sum(ratio <= TOLERANCE for ratio in answered)
    counts = right, len(answered) - right, len(cases) - len(answered), answered.count(1.0)
    return Evaluation(len(cases), *counts, *_slowdowns(answered), *_slowdowns(forced))


def _slowdowns(ratios: Sequence[float]) -> tuple[float | None, float | None]:
    if not ratios:
        return None, None
    return math.expm1(sum(map(math.log, ratios)) / len(ratios)), max(ratios) - 1

"""Predicts whole configs for very many shapes, deciding one group of parameters at a time.

A space that depends on the shape has too many configs to score for each of 100,000 shapes. So each
step has a model of its own, which scores that step's values given the shape and the earlier steps.
A value is offered only if the row can still be finished legally, so no prediction needs repair.

A row is a shape's sizes, then its parameters, all as integers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from tilewright_core.progress import ignore
from tilewright_model import trees

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

OPEN = -1
"""A parameter that is not decided yet."""
_NEIGHBOURS = 12
_FAR = 1e6
_SHARPNESS = 20
"""A value's label is its speed over the best one's to this power: 5% slower is a third as good."""
_PATHS = 4
"""How many of a sweep's fastest configs are followed through the steps."""
_SHAPES_AT_ONCE = 4000


@dataclass(frozen=True)
class StepwisePlan:
    sizes: int
    """How many of a row's columns are the shape."""
    steps: tuple[int, ...]
    """How many of the next columns each step decides."""
    finish: Callable[[Ints], Ints]
    """Gives open parameters modest values, each a function of the columns before it."""
    legal: Callable[[Ints], NDArray[np.bool_]]
    describe: Callable[[Ints], Floats]


@dataclass(frozen=True)
class TunedShape:
    """One shape's timed rows, fastest first. A lone winner will do."""

    rows: Ints
    speeds: Floats


class Stepwise:
    def __init__(self, plan: StepwisePlan, tuned: Sequence[TunedShape]) -> None:
        self._plan = plan
        self._winners = np.array([one.rows[0] for one in tuned])
        self._tree = KDTree(np.sqrt(self._winners[:, : plan.sizes]))
        ends = (plan.sizes + np.cumsum(plan.steps)).tolist()
        self._steps = [slice(end - width, end) for end, width in zip(ends, plan.steps, strict=True)]
        leading = np.concatenate([one.rows[:_PATHS] for one in tuned])
        self._values = [np.unique(leading[:, step], axis=0) for step in self._steps]
        with trees.one_thread():
            self._models = [self._fit(number, tuned) for number in range(len(self._steps))]

    def predict(self, shapes: Ints, progress: Callable[[float], None] = ignore) -> Ints:
        """A legal row for each shape, in order, leaving out shapes for which none was found."""
        parts = np.array_split(shapes, len(shapes) // _SHAPES_AT_ONCE + 1)
        rows: list[Ints] = []
        with trees.one_thread():
            for part in parts:
                progress(len(rows) / len(parts))
                rows.append(self._decide(part))
        return np.concatenate(rows)

    def _decide(self, shapes: Ints) -> Ints:
        rows = np.full((len(shapes), self._winners.shape[1]), OPEN, np.int64)
        rows[:, : self._plan.sizes] = shapes
        for number, (step, model) in enumerate(zip(self._steps, self._models, strict=True)):
            owner, offers = self._offers(number, rows)
            scores = np.zeros(len(owner))
            if (contested := np.bincount(owner)[owner] > 1).any():
                chosen = owner[contested], offers[contested]
                votes = self._votes(
                    step, rows, self._neighbours(rows[:, : self._plan.sizes]), *chosen
                )
                scores[contested] = (
                    model.predict(np.hstack([self._plan.describe(chosen[1]), votes]))
                    if model is not None
                    else votes[:, 0]
                )
            order = np.lexsort((-scores, owner))
            rows = offers[order[np.unique(owner[order], return_index=True)[1]]]
            rows[:, step.stop :] = OPEN
        return rows

    def _offers(self, number: int, rows: Ints) -> tuple[Ints, Ints]:
        """Each row finished with each legal value of a step, and which row that came from."""
        step, seen = self._steps[number], self._values[number]
        offers = np.repeat(rows[:, None], len(seen) + 1, axis=1)
        offers[:, :-1, step] = seen  # The last stays open, so that `finish` offers its own value.
        flat = self._plan.finish(offers.reshape(-1, rows.shape[1]))
        values = flat[:, step].reshape(len(rows), len(seen) + 1, seen.shape[1])
        kept = self._plan.legal(flat).reshape(values.shape[:2])
        kept[:, -1] &= ~(values[:, -1:] == seen).all(axis=2).any(axis=1)
        return np.nonzero(kept)[0], flat[kept.ravel()]

    def _neighbours(self, shapes: Ints, hidden: Ints | None = None) -> tuple[Ints, Floats]:
        """The nearest tuned shapes' winners, and how far they are.

        In training, a shape is kept from itself and from every shape that has its `hidden` size.
        """
        count = min(_NEIGHBOURS * (1 if hidden is None else 10), len(self._winners))
        distances, nearest = self._tree.query(np.sqrt(shapes), list(range(1, count + 1)))
        if hidden is not None:
            sharing = self._winners[:, : self._plan.sizes][nearest] == hidden[:, None, None]
            distances[(distances == 0) | sharing.any(axis=2)] = _FAR
            kept = np.argsort(distances, axis=1, kind="stable")[:, :_NEIGHBOURS]
            distances, nearest = (np.take_along_axis(a, kept, 1) for a in (distances, nearest))
        return self._winners[nearest], distances

    def _votes(
        self, step: slice, rows: Ints, near: tuple[Ints, Floats], owner: Ints, offers: Ints
    ) -> Floats:
        """How the neighbours side with each offer: all, those alike so far, and the nearest."""
        theirs, distances = near
        weights = np.where(distances < _FAR, 1 / (distances**2 + 1e-3), 0)
        weights /= weights.sum(axis=1, keepdims=True) + 1e-12
        earlier = slice(self._plan.sizes, step.start)
        alike = weights * (theirs[:, :, earlier] == rows[:, None, earlier]).all(axis=2)
        agree = (theirs[:, :, step][owner] == offers[:, None, step]).all(axis=2)
        shares = [(agree * each[owner]).sum(axis=1) for each in (weights, alike)]
        first = agree[:, 0] * weights[owner, 0]
        return np.column_stack([*shares, first, alike.sum(axis=1)[owner], distances[owner, 0]])

    def _fit(self, number: int, tuned: Sequence[TunedShape]) -> trees.BoostedTrees | None:
        step = self._steps[number]
        paths = [path for one in tuned for path in _labels(one, step)]
        rows = np.full((len(paths), self._winners.shape[1]), OPEN, np.int64)
        rows[:, : step.start] = [start for start, _ in paths]
        owner, offers = self._offers(number, rows)
        pairs = zip(owner.tolist(), offers[:, step].tolist(), strict=True)
        label = np.array([paths[path][1].get(tuple(value), 0.0) for path, value in pairs])
        telling = (np.bincount(owner)[owner] > 1) & (np.bincount(owner, label)[owner] > 0)
        owner, offers, label = owner[telling], offers[telling], label[telling]
        good, bad = label > 0, label < 1
        if not (good.any() and bad.any()):
            return None
        # Most shapes to predict have a size that was never tuned. Half are taught that way.
        shapes, rng = rows[:, : self._plan.sizes], np.random.default_rng(number)
        hidden = rng.permuted(shapes, axis=1)[:, 0] * rng.integers(2, size=len(rows))
        votes = self._votes(step, rows, self._neighbours(shapes, hidden), owner, offers)
        features = np.hstack([self._plan.describe(offers), votes])
        return trees.boost_classifier(
            np.vstack([features[good], features[bad]]),
            np.repeat([1, 0], [good.sum(), bad.sum()]),
            np.concatenate([label[good], 1 - label[bad]]),
            seed=0,
            max_iter=80,
            l2_regularization=5.0,
            min_samples_leaf=int(np.clip(len(tuned) // 2, 1, 20)),
        )


def _labels(
    one: TunedShape, step: slice
) -> list[tuple[tuple[int, ...], dict[tuple[int, ...], float]]]:
    """For each way in which the fastest rows begin, the best that each value of a step led to."""
    paths = []
    for start in dict.fromkeys(map(tuple, one.rows[:_PATHS, : step.start].tolist())):
        following = (one.rows[:, : step.start] == start).all(axis=1)
        speeds = one.speeds[following]
        labels = ((speeds / speeds[0]) ** _SHARPNESS).tolist()
        values = map(tuple, one.rows[following, step][::-1].tolist())
        paths.append((start, dict(zip(values, labels[::-1], strict=True))))
    return paths

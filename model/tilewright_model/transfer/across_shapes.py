"""One model of all of a kernel's other shapes, which predicts speeds for a new one."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tilewright_core.history import Source, distance
from tilewright_core.sampling import Rows
from tilewright_core.space import Space
from tilewright_core.values import Config, Value, canonical
from tilewright_model import trees
from tilewright_model.search.encoding import Floats
from tilewright_model.transfer import shape_features
from tilewright_model.transfer.shape_features import Columns, Feature

_MAX_ROWS = 2500
"""A fit takes time in proportion to its rows, and one is needed for every round."""
_SCREENING_TREES = 8
_FEATURES_KEPT = 48
_TREES = 32


def predictor(
    space: Space, default: Config, sources: Sequence[Source]
) -> Callable[[Rows], Floats] | None:
    """Predicts each row's speed as a share of the best, or is None when nothing can be learnt."""
    return _predictor(space, canonical(default), tuple(sources))


@lru_cache(maxsize=4)
def _predictor(
    space: Space, default_text: str, sources: tuple[Source, ...]
) -> Callable[[Rows], Floats] | None:
    default = json.loads(default_text)
    cases, speeds, weights = _training_set(space, sources)
    if len(set(speeds)) < 2:
        return None
    parameters: dict[str, set[Value]] = {p.name: set(p.values) for p in space.parameters}
    keys = {key: {value} for key, value in space.shape.items()}
    for config, shape, _ in cases:
        for listed, given in ((parameters, config), (keys, shape)):
            for name in listed.keys() & given.keys():
                listed[name].add(given[name])
    parameters = {name: values for name, values in parameters.items() if len(values) > 1}
    data = shape_features.columns([*parameters, *keys], cases)
    features, forest = _fit(shape_features.candidates(parameters, keys), data, speeds, weights)
    numbers = [np.array([shape_features.number(v) for v in p.values]) for p in space.parameters]

    def predict(rows: Rows) -> Floats:
        def constant(given: Config, names: Sequence[str]) -> dict[str, Any]:
            return {n: np.full(len(rows), shape_features.number(given.get(n))) for n in names}

        values = {name: numbers[i][rows[:, i]] for i, name in enumerate(space.names)}
        values |= constant(space.shape, list(keys))
        here = Columns(values, constant(default, space.names), len(rows))
        if not len(rows):
            return np.zeros(0)
        return np.asarray(forest.predict(shape_features.table(features, here)))

    return predict


def _training_set(
    space: Space, sources: Sequence[Source]
) -> tuple[list[tuple[Config, Config, Config]], list[float], list[float]]:
    """Results of the nearest shapes count for most, and are the last to be left out."""
    cases: list[tuple[Config, Config, Config]] = []
    speeds: list[float] = []
    weights: list[float] = []
    gaps = {source: distance(source.shape, space.shape) for source in sources}
    for place, source in enumerate(sorted(sources, key=gaps.__getitem__)):
        usable = [one for one in source.observations if 0 < (one.time_ns or 1) < np.inf]
        seen = sorted(usable, key=lambda one: one.time_ns or np.inf)
        if len(seen) < 2 or not (best_ns := seen[0].time_ns):
            continue
        # An even spread over the ranking keeps the best, the poor and the failed.
        share = max(8, 2 * (_MAX_ROWS - len(cases)) // (len(sources) - place + 1))
        seen = seen[:: -(-len(seen) // share)]
        cases += [(one.config, source.shape, source.default) for one in seen]
        speeds += [best_ns / one.time_ns if one.time_ns else 0.0 for one in seen]
        weights += [1 / (1 + gaps[source]) ** 2] * len(seen)
    return cases, speeds, weights


def _fit(
    features: list[Feature], data: Columns, speeds: list[float], weights: list[float]
) -> tuple[list[Feature], Any]:
    """A few quick trees pick the features that matter, and a forest is grown on those."""

    def grow(table: shape_features.Table, count: int, share: float) -> Any:
        return trees.extra_trees(
            table, speeds, weights, 0, n_estimators=count, min_samples_leaf=2, max_features=share
        )

    table = shape_features.table(features, data)
    importance = grow(table, _SCREENING_TREES, 0.2).feature_importances_
    kept = np.argsort(-importance, kind="stable")[:_FEATURES_KEPT]
    return [features[i] for i in kept], grow(table[:, kept], _TREES, 0.4)

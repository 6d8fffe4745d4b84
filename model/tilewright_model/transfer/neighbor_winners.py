"""Carries over what won for nearby shapes: not the winner itself, but how it left the default.

A winner's tile sizes seldom fit another shape. The changes that made it win usually do.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tilewright_core.history import Observation, Source, distance
from tilewright_core.sampling import Rows
from tilewright_core.space import Space
from tilewright_model.problem import Problem
from tilewright_model.search import candidates
from tilewright_model.search.encoding import Floats
from tilewright_model.transfer import projection

_MAX_SOURCES = 24


@dataclass(frozen=True, eq=False)
class Seeds:
    rows: Rows
    """Distinct, the most promising first."""
    gains: Floats
    """The share of the default's time that each may save, less for shapes further off."""


def seeds(problem: Problem, sources: list[Source], valid: Rows) -> Seeds:
    """Each nearby winner's changes, made to today's default and moved to the nearest of `valid`."""
    space, settings = problem.space, problem.settings
    offers: dict[tuple[int, ...], float] = {}
    for source in sources[:_MAX_SOURCES] if len(valid) else ():
        winner, gain = _winner(source, settings.seed_unknown_gain)
        if gain < settings.seed_least_gain:
            continue
        changes = {k: v for k, v in winner.config.items() if source.default.get(k) != v}
        wanted = Observation({**winner.config, **problem.default, **changes}, 1.0)
        [row] = projection.onto(space, problem.default, [wanted]).rows
        if not len(candidates.permitted(problem, [row[None]])[0]):
            gaps = sum(
                _gaps(space, i, int(row[i]))[valid[:, i]]
                * (settings.seed_change_weight if name in changes else 1)
                for i, name in enumerate(space.names)
            )
            row = valid[np.argmin(gaps)]
        key, hoped = tuple(row.tolist()), gain / (1 + distance(source.shape, space.shape)) ** 2
        offers[key] = offers.get(key, 0.0) + hoped
    ranked = sorted(offers, key=lambda row: -offers[row])
    return Seeds(candidates.stack(space, ranked), np.array([offers[row] for row in ranked]))


@lru_cache(maxsize=256)
def _winner(source: Source, unknown_gain: float) -> tuple[Observation, float]:
    """The fastest result, and the share of the default's time, or the median's, that it saves."""
    ran = [seen for seen in source.observations if 0 < (seen.time_ns or 0) < math.inf]
    ran.sort(key=lambda seen: seen.time_ns or 0)
    if not ran:
        return source.observations[0], 0.0
    if len(ran) == 1 and ran[0].config != source.default:
        return ran[0], unknown_gain
    usual = next((seen for seen in ran if seen.config == source.default), ran[len(ran) // 2])
    return ran[0], 1 - (ran[0].time_ns or 1) / (usual.time_ns or 1)


def _gaps(space: Space, column: int, position: int) -> Floats:
    values = space.parameters[column].values
    return np.array([min(projection.gap(values[position], value), 2.0) for value in values])

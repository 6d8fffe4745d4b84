"""What won for the stored shapes, in a form from which a config for another shape can be made."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tilewright_core.sweep import Sweep
from tilewright_core.trial import Status
from tilewright_core.values import Value
from tilewright_model.heuristic.cases import Case
from tilewright_model.heuristic.conditions import Condition, Domain
from tilewright_model.heuristic.features import Floats, is_number
from tilewright_model.heuristic.validity import Validity

# These bound the time of a decision.
_MAX_SHAPES, _MAX_KEYS, _MAX_PARAMETERS, _MAX_VALUES = 128, 6, 24, 32
_VOTERS = (1, 3, 5, 9)
_WELL_TRIED = 30
"""Shapes that a config must be timed for, before the trees are trusted to know where it wins."""
_NO_CHANCE = 3
"""A value that equals a key at this many sizes is taken to follow it."""
_HARMLESS = (Status.OK, Status.TIMEOUT, Status.LOST)


@dataclass(frozen=True)
class ParameterVote:
    """A parameter. Configs hold positions in `values`."""

    name: str
    values: list[Value]
    """Those of winners come first, and then those that ran."""
    needs: list[list[Condition]]
    """For each value, where a shape's space lists it."""
    gaps: list[list[float]]
    """How far each value is from each other."""
    follows: str | None
    """The key that winners' values were most often equal to, if they were for several sizes."""
    keys: tuple[int, ...]
    voters: int
    """Its value is voted on by this many winners: those of the nearest shapes in `keys`."""


@dataclass(frozen=True)
class NearestWinners:
    keys: list[str]
    parameters: list[ParameterVote]
    winners: list[tuple[dict[str, Value], list[int]]]
    """Shapes, each with its fastest config."""
    sparse: bool
    """Most winners were timed for few shapes, so the trees know little of them."""
    untried: bool
    """No config has failed, so one that never ran can be expected to work."""


def learn(sweeps: Sequence[Sweep], cases: Sequence[Case], valid: Validity) -> NearestWinners | None:
    """None unless the results were tuned, in spaces that all have the same parameters."""
    spaces = [sweep.space for sweep in sweeps if sweep.space]
    if len({frozenset(space.names) for space in spaces}) != 1:
        return None
    names, ran = sorted(spaces[0].names), [case.configs[0] for case in cases] + list(valid.configs)
    values = {}
    for name in names:
        lists = (p.values for space in spaces for p in space.parameters if p.name == name)
        listed = dict.fromkeys(value for own in lists for value in own)
        seen = dict.fromkeys(config[name] for config in ran if config.get(name) in listed)
        values[name] = list(seen | listed)[:_MAX_VALUES]
    usable = [c for c in cases if all(c.configs[0].get(n) in values[n] for n in names)]
    if len(usable) < 2 or len(names) > _MAX_PARAMETERS:
        return None
    usable = usable[:_MAX_SHAPES]

    domain = Domain([sweep.answer.shape for sweep in sweeps])
    varying = [key for key in domain.sizes if len(domain.values[key]) > 1]
    keys = sorted(varying, key=lambda key: -len(domain.values[key]))[:_MAX_KEYS]
    places = _scale(np.array([[case.shape[key] for key in keys] for case in usable], dtype=float))
    rows = [[values[name].index(case.configs[0][name]) for name in names] for case in usable]
    parameters = []
    for name, won in zip(names, zip(*rows, strict=True), strict=True):
        gaps = _gaps(values[name])
        needs = [[*valid.known, *valid.values.get((name, v), ())] for v in values[name]]
        parameters.append(
            ParameterVote(
                name,
                values[name],
                needs,
                gaps.tolist(),
                _follows(name, keys, usable),
                *_electorate(places, won, gaps),
            )
        )

    timed = Counter(tuple(config.items()) for case in cases for config in case.configs)
    typical = np.median([timed[tuple(case.configs[0].items())] for case in cases])
    kept = [*keys, *domain.labels]
    shapes = [{key: case.shape[key] for key in kept if key in case.shape} for case in usable]
    return NearestWinners(
        keys,
        parameters,
        list(zip(shapes, rows, strict=True)),
        bool(typical < min(_WELL_TRIED, len(cases) / 2)),
        all(one.status in _HARMLESS for sweep in sweeps for one in sweep.results),
    )


def _follows(name: str, keys: Sequence[str], cases: Sequence[Case]) -> str | None:
    equal = {k: {c.shape[k] for c in cases if c.configs[0][name] == c.shape[k]} for k in keys}
    return max(
        (k for k in keys if len(equal[k]) >= _NO_CHANCE), key=lambda k: len(equal[k]), default=None
    )


def _scale(numbers: Floats) -> Floats:
    """A logarithm that also takes zero and negative numbers."""
    return np.asarray(np.arcsinh(numbers))


def _gaps(values: Sequence[Value]) -> Floats:
    if not all(map(is_number, values)):
        return 1 - np.eye(len(values))
    scaled = _scale(np.array(values, dtype=float))
    return np.asarray(np.abs(scaled[:, None] - scaled).round(3))


def _electorate(places: Floats, won: Sequence[int], gaps: Floats) -> tuple[tuple[int, ...], int]:
    """The keys and the number of voters that best foretell each winner's value from the others'."""
    every = tuple(range(places.shape[1]))
    winners, tried = np.array(won), []
    for keys in dict.fromkeys([*combinations(every, 1), *combinations(every, 2), every]):
        own = places[:, list(keys)]
        apart = np.linalg.norm(own[:, None] - own, axis=2)
        np.fill_diagonal(apart, np.inf)
        nearest = np.argsort(apart, axis=1, kind="stable")[:, :-1]
        for voters in _VOTERS:
            elected = gaps[winners[nearest[:, :voters]]].sum(axis=1).argmin(axis=1)
            tried.append((round(gaps[elected, winners].sum(), 6), -voters, keys))
    _, voters, keys = min(tried)
    return keys, -voters

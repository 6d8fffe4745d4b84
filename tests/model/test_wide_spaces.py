"""Spaces of many choices, where nearly every change to the default hurts."""

import math
from dataclasses import replace
from statistics import mean

import numpy as np
import pytest

from tilewright_core.history import Source
from tilewright_core.space import Space
from tilewright_model import policy
from tilewright_model.problem import Observation, Problem

SIZES = [2, 3, 3, 3, 7, 2] * 10
CHOICES = {f"c{i}": ["default", *(f"v{j}" for j in range(1, n))] for i, n in enumerate(SIZES)}
SPACE = Space.of(CHOICES)
DEFAULT = dict.fromkeys(CHOICES, "default")


class Landscape:
    """6 of the 140 changes help, and the rest cost about 11% each. Some pairs clash as well."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.effects = [np.r_[0, rng.exponential(0.1, n - 1) + 0.01] for n in SIZES]
        helpful = rng.choice(len(SIZES), 6, replace=False)
        for i in helpful:
            self.effects[i][rng.integers(1, SIZES[i])] = -rng.uniform(0.08, 0.2)
        self.clashes = [(i, i + 1) for i in range(0, len(SIZES), 2) if i not in helpful]
        self.best = sum(effect.min() for effect in self.effects)

    def log_slowdown(self, config):
        row = SPACE.row(config)
        clashes = sum(bool(row[i] and row[j]) for i, j in self.clashes)
        return sum(effect[i] for effect, i in zip(self.effects, row, strict=True)) + 0.1 * clashes


def changes(config):
    return sum(value != "default" for value in config.values())


def search(seed, trials, strategy="model", **fields):
    land, rng = Landscape(seed), np.random.default_rng(seed)
    problem = Problem(SPACE, (Observation(DEFAULT, 1000.0, 1.0),), seed=seed, default=DEFAULT)
    problem = replace(problem, **fields)
    while (left := trials - len(problem.observations)) > 0:
        proposal = policy.propose(problem, min(8, left), strategy)
        assert not proposal.note
        for pick in proposal.picks:
            time_ns = 1000 * math.exp(land.log_slowdown(pick.config) + rng.normal(0, 0.02))
            seen = Observation(pick.config, time_ns, 1.0)
            problem = replace(problem, observations=(*problem.observations, seen))
    return problem


def share_of_gain(problem):
    land = Landscape(problem.seed)
    winner = min(problem.observations, key=lambda seen: seen.time_ns)
    return land.log_slowdown(winner.config) / land.best


@pytest.mark.system
def test_the_search_finds_the_few_changes_that_help_and_random_search_finds_none():
    assert mean(share_of_gain(search(seed, 120)) for seed in range(4)) > 0.5
    assert all(share_of_gain(search(seed, 120, "random")) == 0 for seed in range(4))


def test_the_initial_design_makes_few_changes_and_repeats_none():
    initial = [seen.config for seen in search(0, 9).observations[1:]]
    assert all(1 <= changes(config) <= 3 for config in initial)
    changed = [item for config in initial for item in config.items() if item[1] != "default"]
    assert len(set(changed)) == len(changed)


def test_history_from_another_shape_is_used_and_keeps_the_search_near():
    earlier = search(0, 64)
    source = Source("earlier", earlier.observations, {"n": 2}, DEFAULT)
    later = search(0, 17, history=(source,))
    assert share_of_gain(later) >= share_of_gain(earlier) > 0
    reach = max(changes(seen.config) for seen in earlier.observations)
    assert max(changes(seen.config) for seen in later.observations) <= reach + 6


def test_picks_are_valid_and_a_round_is_full_when_the_neighbourhood_is_too_small():
    space = Space.of({f"b{i}": [0, 1] for i in range(24)}, ["b0 == b1"])
    default = dict.fromkeys(space.names, 0)
    picks = policy.propose(Problem(space, pending=(default,), default=default), 5000).picks
    assert len({space.row(pick.config) for pick in picks} - {space.row(default)}) == 5000
    assert all(space.allows(pick.config) for pick in picks)


def test_without_a_default_the_initial_design_fills_the_space():
    proposal = policy.propose(Problem(Space.of(CHOICES, ["c0 == 'default' or c1 != 'v1'"])), 8)
    assert {pick.origin for pick in proposal.picks} == {"initial"}
    assert all(changes(pick.config) > 20 for pick in proposal.picks)


@pytest.mark.parametrize("results", [0, 12])
def test_a_default_changes_nothing_in_a_large_space_of_a_dozen_sizes(results):
    space = Space.of({f"p{i}": [1, 2, 4, 8, 16] for i in range(12)})
    rows = np.random.default_rng(0).integers(5, size=(results, 12))
    problem = Problem(space, tuple(Observation(space.config(r), 1.0 + r.sum(), 1.0) for r in rows))
    with_default = replace(problem, default=dict.fromkeys(space.names, 4))
    assert policy.propose(with_default, 8) == policy.propose(problem, 8)

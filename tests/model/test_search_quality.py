"""The model finds fast configs, and what it says about its own work is true."""

import math
from dataclasses import replace
from statistics import mean

import numpy as np
import pytest

from tilewright_core import sampling
from tilewright_core.space import Space
from tilewright_model import policy
from tilewright_model.problem import Observation, Problem
from tilewright_model.stopping import has_settled

SIZES = [1, 2, 4, 8, 16, 32, 64, 128]
TILES = Space.of({"x": SIZES, "y": SIZES, "depth": range(1, 9), "order": ["ij", "ji", "z"]})


def ridge(config):
    """Best, at 1000, where the product of two sizes is just right."""
    area, skew = math.log2(config["x"] * config["y"] / 256), math.log2(config["x"] / config["y"])
    slowdown = (1 + area**2 / 4) * (1 + abs(skew - 2) / 8) * (1 + abs(config["depth"] - 5) / 6)
    return 1000 * slowdown * (1 if config["order"] == "ji" else 1.4)


def search(space, timer, trials, seed, strategy="model", noise=0.0, cost=lambda _: 1.0, **options):
    rng = np.random.default_rng(seed)
    problem, proposals = Problem(space, seed=seed, **options), []
    while len(problem.observations) < trials:
        proposals.append(policy.propose(problem, 8, strategy))
        assert not proposals[-1].note
        for pick in proposals[-1].picks:
            time_ns = timer(pick.config)
            time_ns = time_ns and time_ns * math.exp(noise * rng.standard_normal())
            seen = Observation(pick.config, time_ns, cost(pick.config))
            problem = replace(problem, observations=(*problem.observations, seen))
    return problem, proposals


def winner(problem):
    return min(problem.observations, key=lambda seen: seen.time_ns or math.inf).config


@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_model_beats_random_search(noise):
    def score(strategy):
        runs = (search(TILES, ridge, 48, seed, strategy, noise)[0] for seed in range(6))
        return mean(1000 / ridge(winner(run)) for run in runs)

    assert score("model") > 0.95
    assert score("random") < 0.8


def test_sizes_that_are_not_powers_of_two_still_win():
    space = Space.of({"a": range(4, 68, 4), "b": range(10, 110, 10), "c": range(1, 8)})

    def bowl(config):
        best = {"a": 44, "b": 70, "c": 5}
        return 1 + sum(math.log(config[name] / best[name]) ** 2 for name in best)

    assert mean(bowl(winner(search(space, bowl, 64, seed)[0])) for seed in range(3)) < 1.03


def test_the_search_goes_beyond_the_sample_of_a_huge_space():
    space = Space.of({f"p{i}": range(1, 9) for i in range(13)}, ["p0 * p1 <= 32"])

    def slope(config):
        return 1 + sum(abs(v - (1, 8)[i % 2]) for i, v in enumerate(config.values())) / 10

    sampled = min(slope(space.config(row)) for row in sampling.pool(space).rows.tolist())
    assert slope(winner(search(space, slope, 80, 0)[0])) < 0.75 * sampled


def test_failures_are_avoided_yet_the_best_config_beside_them_is_found():
    def limited(config):
        return None if config["x"] * config["y"] * config["depth"] > 1280 else ridge(config)

    runs = [search(TILES, limited, 56, seed)[0] for seed in range(4)]
    assert mean(1000 / ridge(winner(run)) for run in runs) > 0.93
    assert mean(seen.time_ns is None for run in runs for seen in run.observations[8:]) < 0.3


def test_a_time_budget_buys_cheaper_trials():
    space = Space.of({"x": SIZES, "y": SIZES, "depth": range(1, 9), "effort": [1, 2, 4, 8]})

    def spent(timed):
        options = {"cost": lambda config: config["effort"], "timed_budget": timed}
        runs = [
            search(space, lambda c: ridge({**c, "order": "ji"}), 32, seed, **options)[0]
            for seed in range(3)
        ]
        return sum(seen.cost_s for run in runs for seen in run.observations[8:])

    assert spent(True) < 0.6 * spent(False)


def test_pending_configs_steer_the_next_round_elsewhere():
    problem, _ = search(TILES, ridge, 8, 0)
    whole = [pick.config for pick in policy.propose(problem, 8).picks]
    later = policy.propose(replace(problem, pending=tuple(whole[:4])), 4)
    assert [pick.config for pick in later.picks] == whole[4:]


def test_pruning_audits_and_expected_gain_are_borne_out():
    problem, proposals = search(TILES, ridge, 112, 0)
    audits = [pick for proposal in proposals for pick in proposal.picks if pick.origin == "audit"]
    assert len(audits) == 4
    assert all(ridge(pick.config) > 1200 and pick.predicted_ns > 1200 for pick in audits)
    assert proposals[1].pruned_share < 0.7 < 0.9 < proposals[-1].pruned_share
    assert ridge(winner(problem)) == 1000
    assert proposals[0].expected_gain is None
    assert proposals[1].expected_gain > 0.05
    assert proposals[-1].expected_gain < 0.005


def test_thousands_of_results_are_still_learnt_from():
    configs = [TILES.config(row) for row in sampling.pool(TILES).rows.tolist()]
    seen = [Observation(c, ridge(c)) for i, c in enumerate(configs) if i % 4 and ridge(c) > 1000]
    picks = policy.propose(Problem(TILES, tuple(seen)), 8).picks
    assert min(ridge(pick.config) for pick in picks) == 1000


@pytest.mark.parametrize(("expected", "patience"), [(0.0, 48), (0.03, 88), (0.5, 128)])
def test_a_search_settles_the_sooner_the_less_it_expects(expected, patience):
    def settled(times_ns, gain=expected):
        return has_settled([Observation({}, t) for t in times_ns], [gain] * len(times_ns))

    flat = [100.0, *[99.0, None] * (patience // 2)]
    assert settled(flat) and not settled(flat[:-1])
    assert not settled([*flat, 96.0]) and not settled(flat * 3, None)

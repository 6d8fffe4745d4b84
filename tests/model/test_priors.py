"""A prior orders and prunes a search, and the search's own results correct it."""

import math
import pickle
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from tilewright_core import sampling
from tilewright_core.history import Source
from tilewright_core.space import Space
from tilewright_model import policy, priors
from tilewright_model.priors import table
from tilewright_model.problem import Observation, PriorSpec, Problem

SIZES = [1, 2, 4, 8, 16, 32, 64, 128]
TILES = Space.of({"x": SIZES, "y": SIZES, "depth": range(1, 9)})
SEEDS = range(4)


def ridge(config):
    """Best, at 1, where the product of two sizes is just right."""
    area, skew = math.log2(config["x"] * config["y"] / 256), math.log2(config["x"] / config["y"])
    return (1 + area**2 / 4) * (1 + abs(skew - 2) / 8) * (1 + abs(config["depth"] - 5) / 6)


def scattered(config):
    """From 0 to 1, with no pattern that a search could learn."""
    return np.random.default_rng(list(config.values())).random()


def scores_of(space, columns, rows):
    return np.array([[of(space.config(row)) for of in columns] for row in rows.tolist()], float)


def prior_of(*columns):
    rows = sampling.pool(TILES).rows
    return table.spec(rows, scores_of(TILES, columns, rows))


@pytest.fixture
def formula(monkeypatch):
    """Makes a prior that scores rows only when asked, as a space too large to list needs."""

    def make(score, capacity=sampling.SAMPLE_SIZE):
        def load(spec, space):
            return SimpleNamespace(score=partial(scores_of, space, [score]), capacity=capacity)

        monkeypatch.setattr(priors, "load", load)
        return PriorSpec("formula", ())

    return make


def search(prior, trials, seed=0, timer=ridge, space=TILES, **options):
    problem, proposals = Problem(space, seed=seed, prior=prior, **options), []
    while len(problem.observations) < trials:
        proposals.append(policy.propose(problem, 8))
        assert not proposals[-1].note
        seen = (Observation(pick.config, timer(pick.config)) for pick in proposals[-1].picks)
        problem = replace(problem, observations=(*problem.observations, *seen))
    assert len({space.row(seen.config) for seen in problem.observations}) == trials
    return problem, proposals


def speeds(prior, trials, **options):
    """A line for each seed, of each trial's share of the best speed."""
    runs = (search(prior, trials, seed, **options)[0].observations for seed in SEEDS)
    return np.array([[1 / seen.time_ns for seen in run] for run in runs])


def test_a_rough_prior_is_exploited_and_a_useless_or_reversed_one_is_outweighed():
    plain = speeds(None, 24)
    rough = speeds(prior_of(lambda config: math.log(ridge(config)) + scattered(config)), 8)
    assert rough.max(1).mean() > plain[:, :8].max(1).mean() + 0.2
    for wrong in (scattered, lambda config: -ridge(config)):
        misled = speeds(prior_of(wrong), 24)
        assert misled[:, :8].mean() < 0.4
        assert misled.max(1).mean() > plain.max(1).mean() - 0.1


def test_results_teach_which_of_the_prior_s_traits_matter():
    def timer(config):
        return 1 + 4 * scattered(config)

    def decoy(config):
        return scattered({**config, "salt": 1})

    blind = speeds(prior_of(ridge), 16, timer=timer)[:, 8:].mean()
    taught = speeds(prior_of(ridge, decoy, scattered), 16, timer=timer)[:, 8:].mean()
    assert taught > blind + 0.2


def test_the_initial_design_is_the_prior_s_and_its_pruning_is_audited_then_and_later():
    problem, proposals = search(prior_of(ridge), 40)
    first = proposals[0]
    assert [pick.origin for pick in first.picks] == ["prior"] * 6 + ["audit"] * 2
    assert ridge(first.picks[0].config) == 1
    assert first.pruned_share == pytest.approx(0.9, abs=0.01)
    times = [ridge(pick.config) for pick in first.picks]
    assert max(times[:6]) <= min(times[6:])
    later = [pick for proposal in proposals[1:] for pick in proposal.picks]
    assert [pick.origin for pick in later].count("audit") == 1
    assert all(pick.predicted_ns for pick in later)
    resumed = Problem(TILES, problem.observations[:16], prior=prior_of(ridge))
    assert policy.propose(resumed, 8) == proposals[2]


@pytest.mark.parametrize("size", [1, 3, 200, 600])
def test_a_round_of_any_size_is_full(size, formula):
    problem = Problem(
        TILES, prior=formula(ridge, capacity=64), pending=({"x": 1, "y": 1, "depth": 1},)
    )
    rows = {TILES.row(pick.config) for pick in policy.propose(problem, size).picks}
    assert len(rows - {(0, 0, 0)}) == min(size, 511)


def test_a_prior_with_no_opinion_or_one_that_fails_leaves_the_search_as_it_is():
    problem, proposals = search(None, 16)
    assert search(prior_of(lambda _: 3.0), 16)[1] == proposals
    broken = Problem(TILES, problem.observations[:8], prior=prior_of(lambda _: math.nan))
    proposal = policy.propose(broken, 8)
    assert proposal.picks == proposals[1].picks
    assert "The trained model failed (its scores are not finite)" in proposal.note


def test_in_a_vast_space_the_prior_is_climbed_within_its_capacity(formula):
    space, asked = Space.of({f"p{i}": range(10) for i in range(8)}), []

    def total(config):
        asked.append(config)
        return sum(config.values())

    [first, *_] = policy.propose(Problem(space, prior=formula(total, capacity=600)), 8).picks
    assert len(asked) <= 600
    # One random config in 8,000 has a sum this low.
    assert sum(first.config.values()) <= 8


def test_in_a_wide_space_it_picks_near_the_default_and_changes_nothing_idly(formula):
    space = Space.of({f"p{i}": ["default", "a", "b"] for i in range(30)})
    default = dict.fromkeys(space.names, "default")
    prior = formula(lambda config: -float(config["p7"] == "b"))
    picks = policy.propose(Problem(space, default=default, prior=prior), 8).picks
    assert picks[0].config == default | {"p7": "b"}
    changes = [sum(value != "default" for value in pick.config.values()) for pick in picks]
    assert [pick.origin for pick in picks].count("prior") == 6 and max(changes[:6]) <= 3


def test_a_pickled_problem_gives_the_same_round():
    problem = search(prior_of(ridge), 8)[0]
    problem = replace(problem, history=(Source("old", problem.observations, {}),))
    proposal, pickled = policy.propose(problem, 8), pickle.dumps(problem)
    priors.load.cache_clear()
    assert policy.propose(pickle.loads(pickled), 8) == pickle.loads(pickle.dumps(proposal))
    assert "prior" in {pick.origin for pick in proposal.picks}


def test_history_leaves_the_prior_half_of_the_initial_design():
    earlier = search(None, 16)[0].observations
    problem = Problem(TILES, history=(Source("old", earlier, {}),), prior=prior_of(ridge))
    origins = [pick.origin for pick in policy.propose(problem, 8).picks]
    assert "memory" in origins
    assert origins.count("prior") + origins.count("audit") >= 4

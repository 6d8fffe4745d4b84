"""What every strategy promises, on ordinary and on awkward problems."""

import math
import subprocess
import sys
from dataclasses import replace

import pytest

from tilewright_core import sampling
from tilewright_core.errors import InputError
from tilewright_core.space import Space
from tilewright_model import policy
from tilewright_model.problem import Observation, Problem
from tilewright_model.search import gp
from tilewright_model.search.settings import SearchSettings
from tilewright_model.strategies import STRATEGIES

GRID = Space.of({"a": range(1, 13), "b": [1, 2, 4, 8, 16], "c": ["x", "y", "z"]}, ["a * b <= 96"])
SPACES = {
    "single": Space.of({"a": [1]}),
    "switches": Space.of({name: [False, True] for name in "abcde"}),
    "mixed": Space.of({"a": [0, -1, 1, 1.0, True, 0.5, "auto"], "b": [-8, 0, 8], "c": ["only"]}),
    "extreme": Space.of({"a": [-1e308, 5e-324, 1e308], "b": [0, 0.0, False], "c": [1, 3, 2**62]}),
    "labels": Space.of({"a": [f"v{i}" for i in range(500)]}),
    "shaped": Space.of(
        {"a": range(40), "b": range(-3, 4)}, ["a <= m"], {"m": 23, "dtype": "float32", "t": True}
    ),
    "wide": Space.of({f"p{i}": [1, 2, 3] for i in range(60)}),
    "huge": Space.of({f"p{i}": range(1, 11) for i in range(12)}, ["p0 * p1 <= 20", "p2 != p3"]),
}


def wavy(space, config):
    return 1000 + 900 * math.sin(sum(space.row(config)))


def observe(problem, picks, timer=wavy):
    new = [Observation(pick.config, timer(problem.space, pick.config)) for pick in picks]
    return replace(problem, observations=(*problem.observations, *new))


def started(space=GRID, trials=16, timer=wavy):
    return observe(Problem(space), policy.propose(Problem(space), trials, "random").picks, timer)


def rows_of(space, items):
    return [space.row(item.config) for item in items]


@pytest.mark.parametrize("strategy", list(STRATEGIES))
@pytest.mark.parametrize("name", SPACES)
def test_picks_are_valid_and_new_until_the_space_runs_out(name, strategy):
    space = SPACES[name]
    problem = Problem(space)
    for count in (8, 2, 64, 8):
        proposal = policy.propose(problem, count, strategy)
        assert not proposal.note
        assert all(space.allows(pick.config) for pick in proposal.picks)
        left = sampling.pool(space).size - len(problem.observations)
        assert len(proposal.picks) == min(count, left)
        problem = observe(problem, proposal.picks)
    assert len(set(rows_of(space, problem.observations))) == len(problem.observations)


@pytest.mark.parametrize("strategy", list(STRATEGIES))
def test_only_allowed_rows_that_are_not_pending_are_proposed(strategy):
    problem = started()
    others = [tuple(row) for row in sampling.pool(GRID).rows.tolist()]
    others = [row for row in others if row not in rows_of(GRID, problem.observations)][::9]
    breaks_constraint, off_grid = (11, 4, 0), (99, 0, 0)
    problem = replace(
        problem,
        allowed=(*others, others[-1], breaks_constraint, off_grid),
        pending=tuple(map(GRID.config, others[:3])),
    )
    assert sorted(rows_of(GRID, policy.propose(problem, 64, strategy).picks)) == others[3:]


@pytest.mark.parametrize("strategy", list(STRATEGIES))
def test_an_empty_space_gives_no_picks(strategy):
    assert policy.propose(Problem(Space.of({"a": [1, 2]}, ["a > 2"])), 8, strategy).picks == ()


def test_a_sampled_space_is_searched_to_its_last_config(monkeypatch):
    monkeypatch.setattr(sampling, "LIST_LIMIT", 20)
    monkeypatch.setattr(sampling, "SAMPLE_SIZE", 10)
    space = Space.of({"sampled": range(12), "too": range(10)})
    assert not sampling.pool(space).complete
    problem = Problem(space)
    for expected in [16] * 7 + [8, 0]:
        picks = policy.propose(problem, 16, "random").picks
        assert len(picks) == expected
        problem = observe(problem, picks)
    assert len(set(rows_of(space, problem.observations))) == 120


@pytest.mark.parametrize("trials", [1, 16])
def test_the_problem_alone_decides_the_proposal(trials):
    problem = started(trials=trials)
    first = policy.propose(problem, 8)
    policy.propose(started(trials=24), 8)
    assert policy.propose(problem, 8) == first


def test_seeds_open_differently():
    assert policy.propose(Problem(GRID, seed=-1), 8) != policy.propose(Problem(GRID, seed=1), 8)


def test_configs_off_the_grid_change_nothing():
    problem = started()
    strays = ({"a": 99, "b": 1, "c": "x"}, {"other": 1})
    observations = (*problem.observations, *(Observation(config, 1.0) for config in strays))
    cluttered = replace(problem, observations=observations, pending=strays)
    assert policy.propose(cluttered, 8) == policy.propose(problem, 8)


@pytest.mark.parametrize("time_ns", [None, 0.0, -1.0, math.nan, math.inf])
def test_with_no_usable_time_the_initial_design_goes_on(time_ns):
    proposal = policy.propose(started(timer=lambda *_: time_ns), 8)
    assert [pick.origin for pick in proposal.picks] == ["initial"] * 8
    assert (proposal.expected_gain, proposal.pruned_share, proposal.note) == (None, 0, "")


def test_equal_times_promise_little():
    proposal = policy.propose(started(timer=lambda *_: 500.0), 8)
    assert len(proposal.picks) == 8
    assert 0 <= proposal.expected_gain < 0.02
    assert all(pick.predicted_ns == pytest.approx(500, rel=0.05) for pick in proposal.picks)


def test_a_failed_fit_falls_back_to_random_picks_and_says_so(monkeypatch):
    def broken(*_):
        raise RuntimeError("not positive definite")

    monkeypatch.setattr(gp, "fit", broken)
    proposal = policy.propose(started(), 8)
    assert [pick.origin for pick in proposal.picks] == ["random"] * 8
    assert "not positive definite" in proposal.note


def test_a_problem_s_settings_steer_its_rounds():
    problem = started()
    patient = replace(
        problem, settings=SearchSettings(initial_results=len(problem.observations) + 1)
    )
    assert "initial" not in {pick.origin for pick in policy.propose(problem, 8).picks}
    assert {pick.origin for pick in policy.propose(patient, 8).picks} == {"initial"}


def test_an_unknown_strategy_is_named():
    with pytest.raises(InputError, match="Did you mean 'random'"):
        policy.propose(Problem(GRID), 8, "randon")


@pytest.mark.system
def test_torch_is_imported_only_for_a_fit_or_on_request():
    script = """
import sys
from tilewright_model.strategies import STRATEGIES, check
check("model")
assert "numpy" not in sys.modules
from tilewright_core.space import Space
from tilewright_model import policy, problem
for strategy in STRATEGIES:
    policy.propose(problem.Problem(Space.of({"a": range(99)})), 8, strategy)
assert "torch" not in sys.modules
policy.preload()
assert "torch" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)

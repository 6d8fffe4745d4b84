"""History speeds a search up when it is right, and costs little when it is wrong."""

import math
from dataclasses import replace
from itertools import count
from statistics import mean, median

import numpy as np
import pytest

from tilewright_core import sampling
from tilewright_core.history import Source
from tilewright_core.space import Space
from tilewright_model import policy
from tilewright_model.problem import Observation, Problem
from tilewright_model.search.settings import SearchSettings
from tilewright_model.transfer import across_shapes, projection, source_model

SIZES = [1, 2, 4, 8, 16, 32, 64, 128]
GRID = {"x": SIZES, "y": SIZES, "depth": range(1, 9), "order": ["ij", "ji", "z"]}
TILES = Space.of(GRID)
BEST = {"x": 32, "y": 8, "depth": 5, "order": "ji"}
_keys = count()


def ridge(config, depth=5):
    area, skew = math.log2(config["x"] * config["y"] / 256), math.log2(config["x"] / config["y"])
    slowdown = (1 + area**2 / 4) * (1 + abs(skew - 2) / 8) * (1 + abs(config["depth"] - depth) / 6)
    return 1000 * slowdown * (1 if config["order"] == "ji" else 1.4)


def unrelated(config):
    return config["depth"] * (1 + abs(math.log2(config["y"] / 64))) * config["x"] ** 0.3


def source(timer, size=None, space=TILES, **fields):
    rows = np.random.default_rng(0).permutation(sampling.pool(space).rows)[:size]
    configs = map(space.config, rows.tolist())
    return Source(
        f"memory-{next(_keys)}", tuple(Observation(c, timer(c)) for c in configs), **fields
    )


def single(config, time_ns=1.0, **fields):
    return Source(f"memory-{next(_keys)}", (Observation(config, time_ns),), **fields)


def noise():
    rng = np.random.default_rng(0)
    return source(lambda _: rng.lognormal())


def search(history, trials, seed=0, timer=ridge, space=TILES, **options):
    problem, proposals = Problem(space, seed=seed, history=tuple(history), **options), []
    while len(problem.observations) < trials:
        proposals.append(policy.propose(problem, 8))
        assert not proposals[-1].note
        seen = [Observation(pick.config, timer(pick.config)) for pick in proposals[-1].picks]
        problem = replace(problem, observations=(*problem.observations, *seen))
    configs = [seen.config for seen in problem.observations]
    assert all(map(space.allows, configs))
    assert len(set(map(space.row, configs))) == len(configs) == 8 * len(proposals)
    return problem, proposals


def score(history, trials, seeds=3):
    runs = (search(history, trials, seed)[0] for seed in range(seeds))
    return mean(1000 / min(seen.time_ns for seen in run.observations) for run in runs)


def recalled(*proposals):
    return [pick.config for p in proposals for pick in p.picks if pick.origin == "memory"]


def test_a_sample_from_a_similar_device_saves_most_of_the_search():
    assert score([source(lambda c: 3 * ridge(c, depth=4), 150)], 16) > 0.95
    assert score([], 16) < 0.8


def test_the_source_that_predicts_todays_results_is_followed():
    history = [source(unrelated), source(lambda c: 1 / ridge(c)), source(ridge, 200)]
    problem, proposals = search(history, 16)
    assert BEST in [seen.config for seen in problem.observations]
    assert median(map(ridge, recalled(proposals[1]))) < 1700


@pytest.mark.parametrize("timer", [lambda c: 1 / ridge(c), unrelated], ids=["reversed", "other"])
def test_misleading_history_is_overruled_and_the_search_recovers(timer):
    history = [source(timer)]
    runs = [search(history, 56, seed) for seed in range(3)]
    assert mean(1000 / min(seen.time_ns for seen in run.observations) for run, _ in runs) > 0.9
    early = [ridge(config) for _, proposals in runs for config in recalled(proposals[0])]
    late = [ridge(config) for _, proposals in runs for config in recalled(*proposals[3:])]
    assert sum(time_ns >= median(early) for time_ns in late) < 0.1 * 32 * len(runs)


def test_a_source_that_cannot_predict_itself_gives_only_its_winner():
    shuffled = noise()
    assert source_model.of(TILES, (), shuffled, SearchSettings()).trust < 0.05
    assert source_model.of(TILES, (), source(ridge, 100), SearchSettings()).trust > 0.9
    winner = min(shuffled.observations, key=lambda seen: seen.time_ns).config
    assert recalled(*search([shuffled], 24)[1]) == [winner]


def test_a_source_of_one_row_is_tried_first():
    _, (proposal,) = search([single(BEST)], 8)
    assert proposal.picks[0].config == BEST
    assert [pick.origin for pick in proposal.picks] == ["memory"] + ["initial"] * 7


@pytest.mark.parametrize(
    ("time_ns", "shape"), [(None, {}), (0.0, {}), (-1.0, {}), (math.nan, {}), (None, {"m": 4})]
)
def test_a_source_with_no_usable_time_suggests_nothing(time_ns, shape):
    history = [source(lambda _: time_ns, 20, shape=shape), Source("empty", ())]
    assert not recalled(*search(history, 16)[1])


def test_configs_that_failed_elsewhere_are_avoided():
    def fails(config):
        return config["x"] >= 32

    def tried(*history):
        return mean(map(fails, recalled(*search([source(ridge, 200), *history], 8)[1])))

    assert tried(source(lambda c: None if fails(c) else ridge(c), 300)) < tried()


@pytest.mark.parametrize(
    "grid",
    [
        {**GRID, "x": [3, 6, 12, 30, 60, 120, 500], "order": ["ji", "gone"]},
        {name: values for name, values in GRID.items() if name != "depth"},
        {**GRID, "removed": [0, 1]},
    ],
    ids=["off the grid", "lacks a parameter", "has another"],
)
def test_a_source_with_a_different_space_still_informs(grid):
    old = source(lambda c: ridge({"depth": 5, **c}) + c.get("removed", 0), 300, Space.of(grid))
    assert score([old], 16, seeds=2) > 0.95


def test_results_move_to_the_nearest_row_and_exact_ones_prevail():
    space = Space.of({"a": [1, 8, 64], "b": ["x", "y"], "new": [0, 1]})
    old = [(7, "x", 1.0), (8, "x", 5.0), (900, "gone", 2.0), (1, "x", None)]
    seen = [Observation({"a": a, "b": b, "dropped": 3}, ns) for a, b, ns in old]
    moved = projection.onto(space, {"a": 1, "b": "y", "new": 1}, seen)
    assert moved.rows.tolist() == [[2, 1, 1], [1, 0, 1], [0, 0, 1]]
    assert moved.time_ns.tolist() == [2.0, 5.0, math.inf]
    assert (moved.exact.tolist(), moved.unknown) == ([False, True, True], [2])


def test_other_shapes_give_the_first_round_their_predictions_and_valid_winners(monkeypatch):
    space = Space.of(GRID, ["x <= m"], {"m": 64})
    default, near = {**BEST, "x": 1}, {**BEST, "order": "z"}
    history = (single({**BEST, "x": 128}, shape={"m": 128}), single(near, shape={"m": 32}))
    calls = []

    def predictor(_space, _default, sources):
        assert tuple(sources) == history

        def predict(rows):
            calls.append(len(rows))
            return np.array([1000 / ridge(space.config(row)) for row in rows.tolist()])

        return predict

    monkeypatch.setattr(across_shapes, "predictor", predictor)
    seen = (Observation(default, ridge(default)),)
    proposal = policy.propose(Problem(space, seen, history=history, default=default), 4)
    assert len(calls) == 1
    # The first source's winner breaks today's constraint, and comes as its nearest valid config.
    assert recalled(proposal)[:3] == [{**BEST, "x": 64}, near, BEST]
    top = np.quantile([seen.time_ns for seen in source(ridge).observations], 0.05)
    assert [ridge(config) < top for config in recalled(proposal)[1:]] == [True] * 3
    assert 500 < proposal.picks[2].predicted_ns < ridge(default) / 5
    assert proposal.expected_gain > 0.5


def test_a_winner_is_found_in_a_space_too_large_to_list():
    space = Space.of({f"p{i}": range(1, 9) for i in range(13)}, ["p0 * p1 <= 32"])
    best = dict.fromkeys(space.names, 3)

    def slope(config):
        return 1 + sum(abs(value - 3) for value in config.values()) / 10

    old = source(slope, 100, space)
    old = replace(old, observations=(*old.observations, Observation(best, 1.0)))
    _, (proposal,) = search([old], 8, timer=slope, space=space)
    assert proposal.picks[0].config == best
    assert all(slope(config) < 2.5 for config in recalled(proposal))


def test_history_respects_allowed_and_pending_rows_to_the_last_one():
    rows = tuple(map(tuple, sampling.pool(TILES).rows[::97].tolist()))
    problem = Problem(TILES, allowed=rows, history=(source(ridge),))
    for expected in (6, 6, 4, 0):
        picks = policy.propose(problem, 6).picks
        assert len(picks) == expected
        problem = replace(problem, pending=(*problem.pending, *(pick.config for pick in picks)))
    assert sorted(map(TILES.row, problem.pending)) == sorted(rows)


def test_the_proposal_does_not_depend_on_what_is_cached():
    problem, _ = search([source(ridge, 100)], 8)
    first = policy.propose(problem, 8)
    source_model.of.cache_clear()
    assert policy.propose(problem, 8) == first


def test_other_strategies_ignore_history():
    problem = Problem(TILES, history=(single(BEST),))
    assert policy.propose(problem, 8, "random") == policy.propose(Problem(TILES), 8, "random")


def test_a_source_model_that_breaks_gives_random_picks_and_a_note(monkeypatch):
    monkeypatch.setattr(across_shapes, "predictor", lambda *_: lambda rows: rows[:, 0] * math.nan)
    proposal = policy.propose(Problem(TILES, history=(single(BEST, shape={"m": 1}),)), 8)
    assert [pick.origin for pick in proposal.picks] == ["random"] * 8
    assert "could not be fitted" in proposal.note


def test_a_nearby_winners_changes_are_made_to_todays_default():
    space = Space.of(GRID, shape={"m": 64})
    theirs, ours = {**BEST, "x": 1, "order": "z"}, {**BEST, "x": 128, "order": "z"}
    seen = (Observation(theirs, 100.0), Observation({**theirs, "order": "ji"}, 70.0))
    history = (Source("lender", seen, {"m": 32}, theirs),)
    problem = Problem(space, (Observation(ours, 500.0),), history=history, default=ours)
    assert recalled(policy.propose(problem, 2))[0] == {**ours, "order": "ji"}

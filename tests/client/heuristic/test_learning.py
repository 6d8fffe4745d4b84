import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from tilewright_core.answer import Answer
from tilewright_core.sweep import Sweep, Timed
from tilewright_core.trial import Status
from tilewright_model.heuristic import calibration, cases, chance, features, waves
from tilewright_model.heuristic.binning import Features
from tilewright_model.heuristic.evaluation import evaluate
from tilewright_model.heuristic.examples import Examples


def imported(*runs):
    results = [Timed({"c": i}, Status.OK, sorted(r)[len(r) // 2], r) for i, r in enumerate(runs)]
    return Sweep(
        Answer("k", "v", "d", "t", "imported", {"m": 1}, source="imported"), results=results
    )


def test_unstable_and_unrepeated_times_are_dropped():
    steady, wild, once = (10, 10.1, 10.2), (3, 4, 9), (2,)
    found = cases.stable_cases([imported(steady, wild, once, (8, 8, 8)), imported(steady, wild)])
    assert [case.configs for case in found.cases] == [({"c": 3}, {"c": 0})]
    assert (found.unstable, found.shapes_left_out) == (3, 1)
    assert cases.stable_cases([imported(once, (3,))]).cases[0].times_ns == (2, 3)


def test_each_shape_is_in_one_part_whatever_the_order():
    made = [cases.Case({"m": m}, (), ()) for m in range(50)]
    split = cases.split(made, 3)
    assert split == cases.split(made[::-1], 3)
    parts = [{c.shape["m"] for c in part} for part in (split.train, split.validation, split.test)]
    assert list(map(len, parts)) == [30, 10, 10] and len(set().union(*parts)) == 50


def test_the_definitions():
    made = [cases.Case({"m": m}, ("b", "a"), (1, t)) for m, t in enumerate((1.02, 1.5, 2))]
    first = SimpleNamespace(rank=lambda s, c: c, choose=lambda s, c: c[0] if s["m"] < 2 else None)
    found = evaluate(first, made)
    assert (found.right, found.wrong, found.unsure, found.exact) == (1, 1, 1, 0)
    assert found.mean_slowdown == pytest.approx((1.02 * 1.5) ** 0.5 - 1)
    assert found.forced_mean_slowdown == pytest.approx((1.02 * 3) ** (1 / 3) - 1)
    assert (found.worst_slowdown, found.forced_worst_slowdown) == (0.5, 1)


@pytest.mark.parametrize(("risk", "share"), [(0.01, 0.5), (0.05, 0.75)])
def test_the_threshold_keeps_its_promise_on_new_answers(risk, share):
    rng = np.random.default_rng(0)

    def draw(count):
        confidence = rng.uniform(0, 12, count)
        return confidence, rng.random(count) < 1 / (1 + np.exp(confidence - 1))

    confidence, wrong = draw(100_000)
    answered = [confidence >= calibration.threshold(*draw(3000), risk) for _ in range(20)]
    # The threshold comes from a sample, and so can be unlucky.
    assert sum(wrong[one].mean() > risk for one in answered) <= 1
    assert np.mean(answered, axis=1).min() > share
    assert calibration.threshold(confidence[:500], rng.random(500) < 0.3, risk) == math.inf


@pytest.mark.parametrize("units", [0, 108, 132])
def test_the_size_of_a_wave_is_found_only_if_there_is_one(units):
    rng, made = random.Random(0), []
    for m in (rng.randrange(500, 20_000) for _ in range(1500)):
        times = [t * (math.ceil(m / t / units) if units else m / t) for t in (32, 64)]
        noisy = sorted(
            (time * rng.gauss(1, 0.01), t) for time, t in zip(times, (32, 64), strict=True)
        )
        configs = tuple({"tile_m": t} for _, t in noisy)
        made.append(
            cases.Case({"m": m, "b": 1 + len(made) // 1400}, configs, tuple(t for t, _ in noisy))
        )
    examples = Examples(made)
    grid = ("product", ("tiles", ("key", "m"), ("parameter", "tile_m")), ("number", 1))
    found = waves.propose(
        [*features.propose(examples.shapes, examples.configs)[:3], grid], examples
    )
    assert found[:1] == ([("fill", grid, ("number", units))] if units else [])


def test_near_ties_are_safe_and_a_lead_is_not_where_times_are_erratic():
    rng = np.random.default_rng(0)
    erratic = np.arange(600) % 3 == 0
    lost = erratic & (rng.random(600) < 0.3)
    slowdown = np.where(erratic[:, None], [1, 1.1], [1.003, 1])
    slowdown[lost] = 1.1, 1
    leads = np.where(erratic[:, None], 4, 0.1) * [1, -1]
    rows = leads, np.repeat(erratic[:, None, None], 2, 1).astype(np.uint8), slowdown, leads > 0
    parts = zip(*(np.split(np.concatenate(one), 4) for one in rows), strict=True)
    folds = [chance.Contenders(*part) for part in parts]
    _, odds, wrong = chance.learn(folds, Features((("key", "m"),), (np.array([0.5]),)), 0)
    assert (wrong == lost).all() and odds[~erratic].min() > 4
    assert 1 / (1 + np.exp(odds[erratic].mean())) == pytest.approx(0.3, abs=0.08)

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from tilewright_core.answer import Answer
from tilewright_core.sweep import Sweep, Timed
from tilewright_core.trial import Status
from tilewright_model.heuristic import calibration, cases, features, trust, waves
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


def test_the_threshold_keeps_its_promise_on_new_answers():
    rng = np.random.default_rng(0)

    def draw(count):
        confidence = rng.uniform(0, 12, count)
        return confidence, rng.random(count) < 1 / (1 + np.exp(confidence - 1))

    confidence, wrong = draw(100_000)
    for _ in range(10):
        answered = confidence >= calibration.threshold(*draw(3000))
        assert wrong[answered].mean() < 0.01 and answered.mean() > 0.5
    assert calibration.threshold(confidence[:500], rng.random(500) < 0.3) == math.inf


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


def test_a_lead_counts_for_less_where_leads_have_misled():
    rng = np.random.default_rng(0)
    erratic, leads = rng.random(1200) < 0.3, np.full((1200, 3), 2.0)
    slowdown = np.where(erratic & (rng.random(1200) < 0.3), 1.1, 1.0)
    bins, folds = erratic[:, None].astype(np.uint8), np.arange(1200) % 4
    _, confidence = trust.learn(leads, bins, slowdown, folds, 0)
    assert confidence[erratic].max() < 2 < confidence[~erratic].min()
    assert trust.learn(leads, bins, np.ones(1200), folds, 0)[0] is None

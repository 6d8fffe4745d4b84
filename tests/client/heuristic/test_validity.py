"""Kernels whose space depends on the shape, and of which each shape has tried only a part."""

import random
from dataclasses import replace

import pytest

from tilewright._formats.heuristic import building
from tilewright_core import sampling
from tilewright_core.answer import Answer
from tilewright_core.kernel import default_for, space_for
from tilewright_core.space import Space
from tilewright_core.sweep import Sweep, Timed
from tilewright_core.target import Target
from tilewright_core.trial import Status
from tilewright_core.values import canonical
from tilewright_worker.kernels.smm import smm


def sweep(space, configs, time_ns, kernel="made_up"):
    timed = [Timed(c, Status.OK if time_ns(c) else Status.CRASH, time_ns(c)) for c in configs]
    timed.sort(key=lambda one: one.time_ns or 1e99)
    answer = Answer(kernel, "v1", "cpu", "gcc", "host", space.shape, measured_at="2")
    return Sweep(answer, space=space, results=tuple(timed))


def everything(space):
    return [space.config(row) for row in sampling.walk(space)]


def learn(sweeps):
    return building.load(building.build(sweeps, {}, "tree", False, 0, 0.01).text)


def test_smm_gets_only_configs_of_its_own_space():
    rng, target = random.Random(0), Target("cpu", arch="avx512")

    def space_of():
        shape = {key: rng.randint(2, 32) for key in "mnk"} | {"dtype": "float64"}
        return space_for(smm, shape, target)

    sweeps = []
    for space in (space_of() for _ in range(30)):
        default = default_for(smm, space.shape, target, space)
        near = [default | {p.name: value} for p in space.parameters for value in p.values]
        configs = {str(config): config for config in near if space.allows(config)}
        sweeps.append(sweep(space, configs.values(), lambda config: 1 + 9 / config["tile_m"]))
    module, spaces = learn(sweeps), [space_of() for _ in range(100)]
    ranked = [module.rank({key: space.shape[key] for key in "mnk"}) for space in spaces]
    assert all(ranked)
    assert all(space.allows(c) for space, own in zip(spaces, ranked, strict=True) for c in own)
    assert module.rank(spaces[0].shape | {"dtype": "float32"}) == []


def test_numbers_formatted_into_constraints_and_lists_of_divisors():
    def space_of(m):
        divisors = [d for d in (1, 2, 3, 4) if m % d == 0]
        return Space.of({"tile": [4, 16, 64], "split": divisors}, [f"tile <= {m}"], {"m": m})

    spaces = map(space_of, range(8, 100, 5))
    module = learn([sweep(s, everything(s), lambda c: 100 / c["tile"]) for s in spaces])
    for m in range(1, 130):
        ranked = module.rank({"m": m})
        assert sorted(map(canonical, ranked)) == sorted(map(canonical, everything(space_of(m))))
    big, small = {"tile": 64, "split": 1}, {"tile": 4, "split": 1}
    assert module.rank({"m": 20}, [big, small]) == [small, big]


def test_a_config_is_withheld_where_it_would_fail():
    def time_ns(k, config):
        return None if config["tile"] == 8 and k % 8 else 100 / config["tile"]

    spaces = [Space.of({"tile": [1, 2, 8]}, [], {"k": k}) for k in range(4, 200, 6)]
    module = learn(
        [sweep(s, everything(s), lambda c, s=s: time_ns(s.shape["k"], c)) for s in spaces]
    )
    assert {"tile": 8} in module.rank({"k": 48})
    assert module.rank({"k": 50}) == [{"tile": 2}, {"tile": 1}]


def whole_tiles(time_ns):
    """Each shape tried two of its configs, and `rows * copies` must be exactly its size."""
    listed, sweeps = {"rows": range(1, 31), "copies": [1, 2]}, []
    for m in range(2, 30, 2):
        space = Space.of(listed, ["rows * copies == m"], {"m": m})
        sweeps.append(sweep(space, everything(space), time_ns))
    return sweeps


def test_a_winner_is_moved_to_a_shape_that_no_stored_config_fits():
    module = learn(whole_tiles(lambda c: c["copies"]))
    for m in range(15, 30, 2):
        assert module.rank({"m": m}) == [{"rows": m, "copies": 1}]
        assert module.choose({"m": m}) is None
    assert module.rank({"m": 31}) == []


def test_nothing_untried_is_offered_for_a_kernel_whose_configs_can_fail():
    sweeps = whole_tiles(lambda c: None if c["rows"] == 28 else c["copies"])
    assert learn(sweeps).rank({"m": 27}) == []


def test_an_older_source_is_left_out():
    spaces = [Space.of({"tile": [1, 2]}, [], {"k": k}) for k in range(1, 15)]
    sweeps = [sweep(s, everything(s), lambda c: c["tile"]) for s in spaces]
    space = Space.of({"gone": [1, 2]}, [], {"k": 99})
    old = sweep(space, everything(space), lambda c: c["gone"])
    old = replace(old, answer=replace(old.answer, kernel_version="v0", measured_at="1"))
    built = building.build([old, *sweeps], {}, "boosted", False, 0, 0.01)
    assert "older version" in built.notes[0]
    assert building.load(built.text).rank({"k": 99}) == [{"tile": 1}, {"tile": 2}]


@pytest.mark.parametrize("model", ["boosted", "tree"])
def test_text_stays_text(model):
    odd = '\'"""\\\n1/0 # {é}'
    sweeps = []
    for size in range(1, 41):
        shape = {odd: size, "kind": odd * (1 + size % 2)}
        listed = {"mode": [odd, "plain", "never"], f"{odd}2": [1, 2]}
        space = Space.of(listed, [f"mode != 'never' or kind == {odd!r}"], shape)
        time_ns = lambda c, size=size: 1 + ((c["mode"] == odd) != size % 2) + c[f"{odd}2"] / 9  # noqa: E731
        sweeps.append(sweep(space, everything(space), time_ns, kernel=odd))
    module = building.load(building.build(sweeps, {}, model, False, 0, 0.01).text)
    assert odd == module.KERNEL
    ranked = module.rank({odd: 7, "kind": odd * 2})
    assert ranked[0] == {"mode": odd, f"{odd}2": 1} and len(ranked) == 4

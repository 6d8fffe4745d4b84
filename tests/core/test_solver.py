import math
import random
from itertools import combinations, pairwise, product

import numpy as np
import pytest

from tilewright_core import sampling, solver
from tilewright_core.errors import InputError
from tilewright_core.space import Space

LISTS = [
    [1, 2, 3, 4, 6],
    [0, 1, 2],
    [-3, -1, 0, 2],
    [8, 2, 4],
    [False, True],
    [0.1, 0.5, 3],
    [2**40, 3, 2**53 + 1],
    [2],
]


def number(rng, depth):
    if depth <= 0:
        return rng.choice([*"abcde" * 3, "m", "0", "1", "2", "12", "0.5", "(t is None)"])
    x, y = number(rng, depth - 1), number(rng, rng.randrange(depth))
    return rng.choice(
        [f"({x} {op} {y})" for op in (*"+++-***/%%", "//", "and", "or")]
        + [f"{name}({x}, {y})" for name in ("min", "max", "cdiv")]
        + [f"abs({x})", f"(-{x})", f"({x} if {verdict(rng, 0)} else {y})", f"({x} ** 2)"]
    )


def verdict(rng, depth):
    x, y = number(rng, depth), number(rng, rng.randrange(depth + 1))
    forms = [f"{x} {op} {y}" for op in ["==", "==", "!=", "<", "<=", ">", ">="]]
    forms += [f"{x} in [1, 4]", f"{x} < {y} <= e", f"({x}, t) != (1, 'x')", f"(t and {x}) != 0"]
    forms += ["((a > b) + (c > d) + m << 2 >> 1) in {12, 16}"]
    forms += [f"12 % (a * {x} * e) == 0", f"a * {x} * d == 12"]
    if depth:
        p, q = verdict(rng, depth - 1), verdict(rng, depth - 1)
        forms += [f"({p} or {q})", f"({p} and {q})", f"(not ({p}))"] * 2
    return rng.choice(forms)


def random_space(seed):
    rng = random.Random(seed)
    lists = {name: rng.choice(LISTS) for name in rng.sample("abcde", 5)} | {"t": [None, "x"]}
    return Space.of(lists, [verdict(rng, 2) for _ in range(rng.randint(1, 2))], {"m": 6})


def brute_force(space):
    grid = product(*(range(len(parameter.values)) for parameter in space.parameters))
    return [row for row in grid if not space.broken_by(space.config(row))]


def grid(count, most, *constraints, free=0):
    lists = {f"p{i}": range(1, most + 1) for i in range(count)}
    return Space.of(lists | {f"free{i}": range(4) for i in range(free)}, constraints)


def joined(count, joint):
    return joint.join(f"p{i}" for i in range(count))


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(solver, "_LOOK_AHEAD_FROM", 0)
    monkeypatch.setattr(solver, "_FEW", 0)


def test_random_spaces_are_solved_as_by_brute_force(as_if_large):
    sizes = set()
    for seed in range(120):
        space = random_space(seed)
        found = solver.solve(space, np.random.default_rng(0))
        expected = brute_force(space)
        assert found.exact and found.size == len(expected), space
        assert sorted(map(tuple, found.every().tolist())) == expected, space
        sizes.add(len(expected))
    assert 0 in sizes and len(sizes) > 40


def test_past_its_limits_the_solver_still_gives_only_valid_configs(as_if_large, monkeypatch):
    monkeypatch.setattr(solver, "_CHUNK", (3, 3))
    monkeypatch.setattr(solver, "_EXACT_EDGES", 4)
    monkeypatch.setattr(solver, "_SAMPLED_EDGES", (4,))
    inexact = 0
    for space in map(random_space, range(200, 230)):
        found = solver.solve(space, rng := np.random.default_rng(0))
        assert all(space.allows(space.config(row)) for row in found.sample(20, rng)), space
        inexact += not found.exact and found.size > 0
    assert inexact > 3


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (grid(8, 10, f"{joined(8, '+')} == 11"), 120),
        (grid(12, 10, f"{joined(12, '+')} == 15"), 364),
        (grid(12, 10, f"{joined(12, '*')} == 77"), 0),
        (grid(12, 10, f"{joined(12, '*')} == 35"), 132),
        (grid(3, 1000, "p0 + p1 + p2 == 2900"), math.comb(102, 2)),
        (grid(28, 30, joined(28, " < ")), math.comb(30, 2)),
        (grid(7, 7, *(f"p{i} != p{j}" for i, j in combinations(range(7), 2))), 5040),
        (grid(7, 64, *(f"p{j} % p{i} == 0 and p{i} < p{j}" for i, j in pairwise(range(7)))), 1),
    ],
)
def test_a_tight_space_is_listed_whole(space, count):
    pool = sampling.pool(space)
    assert pool.complete and pool.size == len(np.unique(pool.rows, axis=0)) == count
    assert sampling.valid(space, pool.rows).all()
    assert (pool.emptied_by is None) == bool(count)


def test_a_tight_space_among_free_parameters_is_counted_and_sampled_uniformly():
    pool = sampling.pool(grid(20, 10, f"{joined(20, '+')} == 29", free=10))
    assert pool.solved and not pool.complete and len(pool.rows) == sampling.SAMPLE_SIZE
    assert pool.size == pytest.approx(math.comb(28, 9) * 4**10)
    assert (pool.rows[:, :20].sum(axis=1) == 9).all()
    assert pool.rows.mean(axis=0) == pytest.approx([9 / 20] * 20 + [1.5] * 10, abs=0.03)


def test_a_draw_is_always_the_same_and_the_next_is_another():
    space = grid(9, 9, "p0 * p1 <= p2")
    first = sampling.pool(space).rows
    assert np.array_equal(sampling.pool.__wrapped__(space).rows, first)
    assert not np.array_equal(sampling.pool(space, 1).rows, first)


def test_a_constraint_that_cannot_be_evaluated_is_reported_in_a_large_space_too():
    space = Space.of({"a": range(300), "b": [*range(300), None]}, ["a + b < 9"])
    with pytest.raises(InputError, match="b='py:None'"):
        sampling.pool(space)

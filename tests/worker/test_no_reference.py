"""Kernels with no reference, whose results must agree with the default config's."""

import itertools

import numpy as np
import pytest
import torch

import tilewright as tw
from support.checked_kernels import refusal, verdicts, workload


def vector(shape, rng):
    return rng.standard_normal(512, np.float32)


def two(dtype="f4"):
    return lambda shape, rng: (vector(shape, rng), np.zeros(512, dtype))


def filling(stop=512, factor=100):
    def run(x, out):
        out[:stop] = factor * x[:stop]

    return run


@pytest.mark.system
def test_the_family_is_judged_against_one_of_its_right_kernels():
    found = list(verdicts(seed=0, by_default=True))
    assert len(found) > 700
    assert [v.name for v in found if v.right == bool(v.refusal)] == []


def test_a_returned_workspace_is_copied():
    space = np.empty(512, np.float32)
    work = workload(vector, None, default=lambda x: np.cumsum(x, out=space))
    assert refusal(work, lambda x: x.astype("f8").cumsum().astype("f4")) is None
    assert refusal(work, lambda x: np.cumsum(x * 1.01, out=space))


@pytest.mark.parametrize("role", ["outputs", "inplace"])
def test_written_arguments_and_what_is_returned_beside_them_are_compared(role):
    def run(x, out, factor=100, shift=0):
        filling(factor=factor)(x, out)
        return out[:], x + shift, "a compiled kernel"

    work = workload(two(), None, default=run, **{role: [1]})
    assert refusal(work, run) is None
    assert "Result 0" in refusal(work, lambda *args: run(*args, factor=101))
    assert "Result 1" in refusal(work, lambda *args: run(*args, shift=1))
    assert "1 result, not 2" in refusal(work, filling())


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_what_the_default_leaves_unwritten_stays_so(dtype):
    work = workload(two(dtype), None, default=filling(500), outputs=[1])
    assert refusal(work, filling(500)) is None
    assert "[490:500] is never written" in refusal(work, filling(490))
    assert "[500:512], which the default config leaves unwritten" in refusal(work, filling())


def drifting(x, out, calls=itertools.count()):  # noqa: B008
    return x + next(calls)


@pytest.mark.parametrize(
    ("default", "dtype", "options", "words"),
    [
        (filling(), "f4", {}, r"returns nothing.*outputs=\[1\]"),
        (lambda x, out: object(), "f4", {}, "must return a number"),
        (lambda x, out: x * np.nan, "f4", {}, "NaN or infinity"),
        (filling(0), "f4", {"outputs": [1]}, "never writes the result"),
        (filling(0), "i4", {"outputs": [1]}, "never writes the result"),
        (filling(0), "f4", {"inplace": [1]}, "as they were"),
        (lambda x, out: 1 / 0, "f4", {}, "default config, which failed: ZeroDivisionError"),
        (drifting, "f4", {}, "disagrees with itself"),
        (None, "f4", {}, "must return the callable"),
    ],
)
def test_a_default_that_can_check_nothing_is_refused(default, dtype, options, words):
    with pytest.raises(tw.InputError, match=words):
        workload(two(dtype), None, default=default, **options)


def test_global_generators_give_each_case_its_own_inputs_every_time():
    seen = []

    def inputs(shape, rng):
        seen.append((float(torch.randn(())), np.random.rand()))
        return vector(shape, rng)

    for _ in range(2):
        workload(inputs, np.sort)
    assert seen[:2] == seen[2:] and len({*seen[0], *seen[1]}) == 4

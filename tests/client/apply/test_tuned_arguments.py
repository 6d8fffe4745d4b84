from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import tilewright as tw
from tilewright._workflows import tuned_origin
from tilewright_core.target import Target
from tilewright_worker.frontends.cuda import launch

SOURCE = (
    "void scale(double by, float *x, float *y) { for (int i = 0; i < 6; i++) y[i] = by * x[i]; }"
)
X = np.arange(6, dtype="f4").reshape(2, 3)
WIDE = np.ones((2, 6), "f4")


@cache
def binary():
    return tw.compile_c(SOURCE)


@tw.kernel(space={"a": [1]}, default={"a": 1}, inputs=lambda *_: (0.5, X, X.copy()), outputs=[2])
def scale(shape, config):
    return tw.load_c(binary(), "scale")


def tuned(**changes):
    return tw.tuned(replace(scale, **changes), {"n": 6})


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ((2.0, np.asfortranarray(X)), r"1 of scale has float32 .* Fortran order, .* in C order"),
        ((2.0, WIDE[:, ::2]), r"strides of \(6, 2\) elements"),
        ((2.0, X.astype("f8")), "has float64 .* checked on float32"),
        ((2.0, X.astype(">f4")), "has >f4"),
        ((2.0, torch.ones(3, 2).T), "Fortran order"),
        ((2.0, X[:1]), r"shape \(1, 3\)"),
        ((2.0, X.T.copy()), r"shape \(3, 2\)"),
        ((2.0, WIDE[None]), r"shape \(1, 2, 6\)"),
        ((2.0, 1), "1 of scale has an int"),
        ((np.array(2.0), X), r"0 of scale has float64 of shape \(\)"),
        ((2, X), "0 of scale has an int, .* a float"),
        ((X,), "takes 3 arguments, not 2"),
    ],
)
def test_what_c_would_misread_is_refused(args, cause):
    for call in (function := tuned(), function.bind):
        with pytest.raises(tw.InputError, match=cause):
            call(*args, X.copy())


def test_in_fortran_order_it_is_the_columns_that_must_keep_their_length():
    function = tuned(inputs=lambda *_: (0.5, np.asfortranarray(X), X.copy()))
    function.bind(2.0, np.ones((2, 6), "f4", order="F"), X.copy())
    with pytest.raises(tw.InputError, match=r"shape \(4, 3\) in Fortran order"):
        function.bind(2.0, np.ones((4, 3), "f4", order="F"), X.copy())


@pytest.mark.parametrize("x", [X, X.ravel(), X[None], torch.from_numpy(X), np.vstack([X, X])])
def test_the_same_memory_is_taken_in_any_form(x):
    tuned()(np.float32(2), x, y := np.empty_like(X))
    assert (y == 2 * X).all()


@pytest.mark.parametrize("x", [np.asfortranarray(X), WIDE[:, ::2], X[::-1]])
def test_a_wrapper_gets_the_layout_that_it_declares(x):
    def build(shape, config):
        function = scale(shape, config)
        return lambda x, y: function(2.0, np.ascontiguousarray(x), y)

    function = tuned(build=build, inputs=lambda *_: (x, X))
    function(x, y=(y := np.empty_like(X)))
    assert (y == 2 * x).all()
    with pytest.raises(tw.InputError, match=r"Argument 0 .* in C order, but"):
        function(x=X, y=y)


def test_indices_may_make_arrays_shorter_but_small_integers_are_data():
    def reading(dtype):
        return tuned(inputs=lambda *_: (0.5, X.astype(dtype), X)).bind

    reading("i4")(2.0, X.astype("i4"), X[:1])
    for dtype, out in (("i1", X[:1]), ("i4", X.T.copy())):
        with pytest.raises(tw.InputError, match="Argument 2"):
            reading(dtype)(2.0, X.astype(dtype), out)


def test_no_other_thread_gets_its_random_numbers_twice():
    with ThreadPoolExecutor(1) as other:
        theirs = [other.submit(np.random.random).result()]

        def inputs(*_):
            theirs.append(other.submit(np.random.random).result())
            return 0.5, X, X

        tuned(inputs=inputs)(2.0, X, X.copy())
    assert len({*theirs, np.random.random()}) == 3


def test_inputs_runs_once_and_leaves_the_programs_random_numbers_alone(monkeypatch):
    monkeypatch.setattr("threading.active_count", lambda: 1)
    calls = []

    def inputs(shape, rng):
        calls.append(np.random.random())
        return 0.5, torch.randn(2, 3), X

    function, before = tuned(inputs=inputs), torch.get_rng_state()
    for _ in range(2):
        function(2.0, X, X.copy())
    assert calls == [np.random.random()]
    assert torch.equal(before, torch.get_rng_state())


def test_inputs_that_fail_here_are_told_of_and_stop_nothing(capsys):
    tuned(inputs=lambda *_: 1 / 0)(2.0, X, y := np.empty_like(X))
    assert (y == 2 * X).all()
    assert "not checked, since its inputs() failed: ZeroDivisionError" in capsys.readouterr().err


def test_a_cuda_kernel_is_held_to_what_the_gpu_was_given(monkeypatch):
    monkeypatch.setattr(tuned_origin.Declaration, "target", lambda _: Target("cuda"))
    monkeypatch.setattr(launch.CudaBinary, "from_bytes", bytes)
    monkeypatch.setattr(launch.CudaFunction, "bind", lambda *_: lambda: None)
    function = tuned(build=lambda *_: launch.load_cuda(b"", 1), inputs=lambda *_: (0.5, X[::-1], X))
    function(2, torch.ones(2, 3), None)
    with pytest.raises(tw.InputError, match="Fortran order"):
        function(2, torch.ones(3, 2).T, None)

"""The JAX backend, on the CPU."""

import os
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

import tilewright as tw
from support import kernel
from tilewright_worker.backends import open_backend
from tilewright_worker.child.candidate import Candidate
from tilewright_worker.child.checking.workload import Workload
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import open_timer, timing_mode

os.environ["JAX_PLATFORMS"] = "cpu"
jax = pytest.importorskip("jax")

from support.kernels import jax_cases, jax_pallas  # noqa: E402

CPU = tw.Target("cpu")


def check(declared, mode, **shape):
    workload = Workload(declared, shape, open_backend(declared, CPU))
    for case in (0, 1):
        workload.check(workload.bind(declared(shape, {"mode": mode}), case), case)


def sample(declared, config, **shape):
    """Checks and times a config as a worker's child does."""
    workload = Workload(declared, shape, open_backend(declared, CPU))
    timer = open_timer(timing_mode(declared, CPU))
    candidate = Candidate(lambda: declared(shape, config), workload, timer)
    candidate.qualify()
    time_ns = candidate.sample()
    candidate.check(0)
    return time_ns


def test_a_slow_asynchronous_second_output_is_awaited(cluster):
    [answer] = cluster.tune(kernel("jax_cases:late_output"), "n=1", device="cpu")
    assert not cluster.failed
    assert (answer.config, answer.timing) == ({"mode": "prompt"}, "wall-awaited")
    assert answer.speedup > 20


def test_that_output_really_is_asynchronous():
    x = jax.numpy.ones(256)
    jax_cases.laboriously(x).block_until_ready()
    assert not all(jax_cases.laboriously(x).is_ready() for _ in range(3))


def test_pytrees_are_placed_and_checked_leaf_by_leaf():
    assert sample(jax_cases.nested, {"mode": "right"}) > 0
    with pytest.raises(Fault, match=r"The result\['pair'\].high is wrong") as raised:
        check(jax_cases.nested, "small_leaf")
    assert raised.value.status == "wrong_result"


@pytest.mark.parametrize(
    ("mode", "parts"),
    [("missing", "['picked'] where"), ("extra", "['more']"), ("flat", "no parts")],
)
def test_a_result_of_another_structure_is_wrong(mode, parts):
    with pytest.raises(Fault, match="where the reference has") as raised:
        check(jax_cases.nested, mode)
    assert parts in raised.value.message


@pytest.mark.parametrize("mode", ["keeps", "donates", "bound"])
def test_donated_arguments_are_replaced_and_bind_is_honoured(mode):
    assert sample(jax_cases.donating, {"mode": mode}) > 0


def test_the_interpreter_is_never_timed():
    with pytest.raises(tw.InputError, match="interpreter"):
        sample(jax_pallas.interpreted, {"rows": 8}, m=16)


def test_donating_a_bound_argument_is_explained():
    with pytest.raises(tw.InputError, match="Leave out bind"):
        check(jax_cases.donating, "bound", greedy=1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_a_result_may_round_the_other_way_but_not_be_wrong(dtype):
    check(jax_cases.rounding, "some_next", dtype=dtype)
    if "float8" in dtype:  # There a step up in every element is a bias of 9% or more.
        with pytest.raises(Fault, match="bias"):
            check(jax_cases.rounding, "next", dtype=dtype)
    else:
        check(jax_cases.rounding, "next", dtype=dtype)
    with pytest.raises(Fault, match="is wrong in"):
        check(jax_cases.rounding, "halved", dtype=dtype)


def test_64_bits_are_kept_or_refused():
    with pytest.raises(tw.InputError, match=r"float64 array.*jax_enable_x64"):
        check(jax_cases.rounding, "exact", dtype="float64")
    backend = open_backend(jax_cases.rounding, CPU)
    with pytest.raises(tw.InputError, match="int64"):
        backend.place(np.array([2**40]))
    with jax.enable_x64(True):
        assert backend.place(np.ones(2)).dtype == np.float64
        check(jax_cases.rounding, "exact", dtype="float64")


def test_an_input_keeps_its_layout():
    from jax.experimental.layout import Format, Layout

    def by_columns(shape, rng):
        x = jax.numpy.asarray(rng.standard_normal((8, 16), np.float32))
        return jax.device_put(x, Format(Layout((1, 0)), x.sharding))

    declared = replace(jax_cases.rounding, inputs=by_columns)
    workload = Workload(declared, {}, open_backend(declared, CPU))
    assert workload.bind(lambda x: x.format.layout.major_to_minor, 0)() == (1, 0)


def test_a_list_of_one_result_is_checked_like_the_references():
    declared = replace(jax_cases.rounding, inputs=lambda _, rng: rng.random(4, np.float32))
    declared = replace(declared, reference=lambda x: [2 * x])
    workload = Workload(declared, {}, open_backend(declared, CPU))
    workload.check(workload.bind(lambda x: [x + x], 0), 0)
    with pytest.raises(Fault):
        workload.check(workload.bind(lambda x: [x], 0), 0)


def test_output_arguments_are_refused():
    with pytest.raises(tw.InputError, match="returns its results"):
        check(replace(jax_cases.rounding, inplace=(0,)), "exact")


@pytest.mark.skipif(find_spec("jax_plugins") is not None, reason="a GPU plugin is installed")
@pytest.mark.parametrize(
    ("kind", "command"), [("cuda", "'jax[cuda13]'"), ("hip", "'jax[rocm"), ("tpu", "'.[tpu]'")]
)
def test_a_missing_plugin_names_the_install_command(kind, command, monkeypatch):
    monkeypatch.delitem(sys.modules, "libtpu", raising=False)
    monkeypatch.setattr("tilewright_worker.extras.find_spec", lambda name: None)
    with pytest.raises(tw.InputError) as raised:
        open_backend(jax_cases.rounding, tw.Target(kind))
    assert f"pip install {command}" in str(raised.value)

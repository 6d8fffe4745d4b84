"""Compiling a JAX function in one process, and running it in another."""

import json
import os
import runpy

import numpy as np
import pytest

import tilewright as tw
from support import ROOT
from tilewright_worker.devices import accelerators

os.environ["JAX_PLATFORMS"] = "cpu"
jax = pytest.importorskip("jax")

from tilewright.jax import compile_for, load  # noqa: E402
from tilewright_worker.frontends.jax import ahead  # noqa: E402

CPU, GPU = tw.Target("cpu"), tw.Target("cuda", arch="90")
EXAMPLE = f"{ROOT}/examples/jax_attention.py:attention"
X = np.arange(6, dtype=np.float32)


def scaled(factor):
    return lambda tree, unused: {"y": tree["x"] * factor}


@pytest.fixture
def compiles(monkeypatch):
    """Every request that reaches XLA's compiler."""
    from jax._src import compiler

    seen, real = [], compiler.backend_compile_and_load
    monkeypatch.setattr(
        compiler, "backend_compile_and_load", lambda *a, **k: seen.append(1) or real(*a, **k)
    )
    return seen


@pytest.mark.filterwarnings("error")
def test_a_loaded_binary_is_not_compiled_again(compiles):
    binary = compile_for(CPU, scaled(3), {"x": X}, 1.0)
    assert len(compiles) == 1
    jax.clear_caches()
    run = load(binary, scaled(3))
    for x in (X, -X):
        assert (np.asarray(run({"x": x}, 1.0)["y"]) == 3 * x).all()
    assert len(compiles) == 1


def test_donation_survives_loading():
    def step():
        return jax.jit(lambda x: x + 1, donate_argnums=0)

    x = jax.numpy.arange(6.0)
    assert load(compile_for(CPU, step(), x), step())(x)[5] == 6
    assert x.is_deleted()


def test_a_binary_that_does_not_suit_is_never_run():
    binary = compile_for(CPU, scaled(3), {"x": X}, 1.0)
    cut = binary[: binary.index(b"\n") + 20]
    for given, factor, x in [(binary, 4, X), (binary, 3, X[:2]), (cut, 3, X), (b"junk", 3, X)]:
        with pytest.warns(UserWarning, match="compiled again"):
            assert (np.asarray(load(given, scaled(factor))({"x": x}, 1.0)["y"]) == factor * x).all()


@pytest.mark.filterwarnings("error")
def test_what_cannot_be_compiled_ahead_is_compiled_at_the_first_call():
    def calls_back(x):
        return jax.pure_callback(np.negative, x, x)

    assert compile_for(CPU, calls_back, X) == b""
    assert (np.asarray(load(b"", calls_back)(X)) == -X).all()


@pytest.mark.parametrize(("kind", "platform"), [("cuda", "cuda"), ("hip", "rocm")])
def test_for_a_gpu_the_builder_lowers_and_does_not_compile(kind, platform, compiles):
    label, _, module = compile_for(tw.Target(kind), scaled(3), {"x": X}, 1.0).partition(b"\n")
    assert json.loads(label)["device"] == platform
    assert b"StableHLO" in module[:32]
    assert not compiles
    with pytest.raises(TypeError, match="cannot reshape"):
        compile_for(tw.Target(kind), lambda x: x.reshape(4, 4), X)


def test_what_depends_on_the_gpu_is_left_to_the_process_that_has_it():
    for function in (
        lambda x: x * len(jax.devices("cuda")),
        lambda x: jax.pure_callback(np.negative, x, x),
        lambda x: jax.numpy.linalg.qr(x.reshape(2, 3)),
        jax.jit(abs, donate_argnums=0),
    ):
        assert compile_for(GPU, function, X) == b""


@pytest.mark.filterwarnings("error")
def test_a_lowered_binary_is_what_gets_compiled(monkeypatch):
    """The CPU stands in for a GPU, as a device that builders only lower for."""
    monkeypatch.setattr(ahead, "COMPILED_AHEAD", ())
    args = {"x": X}, 1.0
    label, _, thrice = compile_for(CPU, scaled(3), *args).partition(b"\n")
    twice = compile_for(CPU, scaled(2), *args).partition(b"\n")[2]
    for factor, module in ((3, thrice), (2, twice)):
        assert (np.asarray(load(label + b"\n" + module, scaled(3))(*args)["y"]) == factor * X).all()
    with pytest.warns(UserWarning, match="did not load"):
        assert (np.asarray(load(label + b"\njunk", scaled(3))(*args)["y"]) == 3 * X).all()


@pytest.mark.filterwarnings("error")
def test_the_example_runs_from_its_binary(compiles):
    attention = runpy.run_path(EXAMPLE.partition(":")[0])["attention"]
    shape, config = {"n": 64, "d": 16}, {"rows": 32}
    args = attention.inputs(shape, np.random.default_rng(0))
    binary = attention.compile(shape, config, CPU)
    got = attention(shape, config, binary)(*args)
    assert len(compiles) == 1
    np.testing.assert_allclose(got, jax.jit(attention.reference)(*args), atol=1e-5)


@pytest.mark.device
def test_the_example_tunes_on_an_accelerator(cli):
    if not (slots := accelerators.slots()):
        pytest.skip("needs a GPU or a TPU")
    [answer] = cli.json("tune", EXAMPLE, "--shape", "n=512,d=128", "--no-ray", "--workers", 1)
    assert answer["confirmed"] and answer["device"] == slots[0].target.device
    assert {row["status"] for row in cli.results()} == {"ok"}

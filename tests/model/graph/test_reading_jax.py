"""The readers against XLA itself: its text, its protos and its count of flops."""

import os

import numpy as np
import pytest

os.environ["JAX_PLATFORMS"] = "cpu"
jax = pytest.importorskip("jax")

from support.hlo_programs import PROGRAMS, ones  # noqa: E402
from tilewright import graph as public  # noqa: E402
from tilewright_core.errors import InputError  # noqa: E402
from tilewright_model.graph.reading import from_hlo  # noqa: E402


def assert_same_arrays(one, other):
    for name in ("opcodes", "features", "edges", "calls", "starts"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


@pytest.mark.parametrize("name", PROGRAMS)
def test_text_gives_the_graph_of_its_proto(name):
    function, *args = PROGRAMS[name]
    lowered = jax.jit(function).lower(*args)
    traced = lowered.compiler_ir("hlo").get_hlo_module()
    for module in (traced, lowered.compile().runtime_executable().hlo_modules()[0]):
        proto = from_hlo(module.as_serialized_hlo_module_proto())
        text = from_hlo(module.to_string().encode())
        assert_same_arrays(text, proto)
        assert text.instructions == proto.instructions
    assert_same_arrays(from_hlo(lowered.as_text("hlo").encode()), public.from_jax(function, *args))


def test_a_short_asynchronous_pair_is_spelt_out_as_xla_does():
    from jaxlib.xla_client import hlo

    source = """HloModule m
    ENTRY main {
      x = f32[8,2]{1,0} parameter(0)
      start = ((f32[8,2]{1,0}), f32[4,2]{1,0}, s32[]) slice-start(x), slice={[0:8:2], [0:2]}
      ROOT done = f32[4,2]{1,0} slice-done(start)
    }"""
    proto = hlo.hlo_module_from_text(source).as_serialized_hlo_module_proto()
    assert_same_arrays(from_hlo(source.encode()), from_hlo(proto))


@pytest.mark.parametrize("name", ["attention", "convolution"])
def test_flops_are_near_those_that_xla_counts(name):
    function, *args = PROGRAMS[name]
    cost = jax.jit(function).lower(*args).cost_analysis()
    ours = sum(one.flops for one in public.from_jax(function, *args).instructions)
    assert ours == pytest.approx(cost["flops"] + cost.get("transcendentals", 0), rel=1e-3)


@pytest.mark.parametrize("optimized", [False, True])
def test_a_scan_has_its_length_as_trips(optimized):
    graph = public.from_jax(*PROGRAMS["loops"], optimized=optimized)
    assert [one.trips for one in graph.instructions if one.opcode == "while"] == [7, None]
    assert any(one.opcode == "fusion" for one in graph.instructions) == optimized


def test_stablehlo_goes_through_jax():
    source = jax.jit(jax.nn.softmax).lower(ones(4, 8)).as_text()
    assert_same_arrays(from_hlo(source.encode()), public.from_jax(jax.nn.softmax, ones(4, 8)))
    for bad in (source[:-40], "module attributes {a = " + "[" * 500_000):
        with pytest.raises(InputError, match="JAX cannot read it as StableHLO"):
            from_hlo(bad.encode())

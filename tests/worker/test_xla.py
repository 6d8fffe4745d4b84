"""Layout spaces, the check that layouts hold, HLO files, and exports, all in this process."""

import importlib.util
import os
import runpy
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import tilewright as tw
from support import KERNELS, ROOT
from tilewright import xla
from tilewright._formats.jax_layouts import render
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.kernel import space_for
from tilewright_worker.sandbox.binaries import Binary

os.environ["JAX_PLATFORMS"] = "cpu"
jax = pytest.importorskip("jax")

from tilewright_worker.frontends.xla import program  # noqa: E402
from tilewright_worker.frontends.xla.fingerprint import fingerprint  # noqa: E402
from tilewright_worker.frontends.xla.sites import Site  # noqa: E402
from tilewright_worker.frontends.xla.tuned import Tuned  # noqa: E402

CPU = tw.Target("cpu")
SAMPLES = ROOT.parent / "shared" / "data" / "hlo"
PROGRAMS = runpy.run_path(str(KERNELS / "xla_programs.py"))
SMALL, MIXED = PROGRAMS["small"], PROGRAMS["mixed"]
ARGS = SMALL.inputs({}, np.random.default_rng(0))
CHOSEN = {
    "in0": "0-2-3-1",
    "in2": "1-0",
    "out0": "1-0",
    "conv0_kernel": "2-3-1-0",
    "reshape0_input": "3-2-1-0",
    "dot0_lhs": "1-0",
    "dot1_lhs": "1-0",
    "option_xla_cpu_enable_fast_math": True,
}
PRODUCT = """HloModule product
ENTRY main {
  a = f32[4,6]{1,0} parameter(0)
  b = f32[6,8]{1,0} parameter(1)
  root = f32[4,6]{1,0} sqrt(a)
  ROOT c = f32[4,8]{1,0} dot(root, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}
"""


def space_of(kernel, target=CPU):
    return {p.name: p.values for p in space_for(kernel, {}, target).parameters}


def assert_close(got, want):
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert np.isfinite(other).all()
        np.testing.assert_allclose(one, other, atol=1e-4)


def sample(name):
    if not (SAMPLES / name).exists():
        pytest.skip("the HLO samples are not here")
    return SAMPLES / name


def answer(config, **fields):
    return replace(tw.Answer("k", "v", "host", "jax", "wall-awaited", {}, config), **fields)


def exported(folder, *answers):
    (folder / "layouts.py").write_text(render(answers))
    spec = importlib.util.spec_from_file_location("layouts", folder / "layouts.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def test_the_space_reaches_nested_jits_and_loops_and_starts_at_the_default():
    space = space_of(SMALL)
    assert list(space) == [
        *["in0", "in1", "in2", "in3", "out0", "conv0_input", "conv0_kernel", "reshape0_input"],
        *["dot0_lhs", "dot0_rhs", "dot1_lhs", "dot1_rhs", "option_xla_cpu_enable_fast_math"],
    ]
    assert {values[0] for values in space.values()} == {"default"}
    assert set(SMALL.default({}, CPU).values()) == {"default"}
    assert space["in2"] == ("default", "1-0")
    assert (
        space["dot0_rhs"] == space_of(SMALL, tw.Target("tpu"))["in2"] == ("default", "0-1", "1-0")
    )


def test_only_orders_that_differ_in_memory_are_choices():
    assert Site("in0", (1, 9)).orders() == Site("in0", (0, 4, 4)).orders() == []
    assert Site("in0", (3, 1, 4)).orders() == [(1, 0, 2), (1, 2, 0)]
    assert len(set(Site("in0", (2,) * 8).orders())) == 56


def test_a_program_with_too_many_choices_keeps_its_largest_arrays():
    arrays = [np.ones((2, 2 + i), np.float32) for i in range(260)]
    space = space_of(xla.from_function(lambda *a: a[0].sum(), name="f", inputs=lambda *_: arrays))
    assert list(space) == [f"in{i}" for i in range(4, 260)]


def test_layouts_reach_the_compiled_program_and_leave_the_numbers_alone():
    assert_close(SMALL({}, {}, SMALL.compile({}, CHOSEN, CPU))(*ARGS), MIXED(*ARGS))
    tuned, plain = (Tuned(MIXED, config).compiled(*ARGS).as_text() for config in (CHOSEN, {}))
    for array in ("[2,3,5,6]{1,3,2,0}", "[4,3,3,3]{0,1,3,2}", "[2,4,5,6]{0,1,2,3}", "[8,30]{0,1}"):
        assert array in tuned
        assert array not in plain


def test_an_operand_that_the_compiler_removes_is_invalid_wherever_it_is_compiled():
    dropped, config = PROGRAMS["dropped"], {"dot0_lhs": "1-0"}
    with pytest.raises(tw.InvalidConfig, match="did not keep dot0_lhs=1-0"):
        dropped.compile({}, config, CPU)
    for_a_gpu = dropped.compile({}, config, tw.Target("cuda", arch="90"))
    with pytest.raises(tw.InvalidConfig, match="did not keep dot0_lhs=1-0"):
        dropped({}, {}, for_a_gpu)(np.ones(5, np.float32))


@pytest.mark.parametrize("name", ["in2", "out0", "dot0_lhs", "dot1_lhs"])
def test_a_layout_that_is_silently_ignored_is_invalid(name, monkeypatch):
    constrain, layout = program._constrain, program.Layout
    monkeypatch.setattr(program, "_constrain", lambda op, site, _: constrain(op, site, (0, 1)))
    monkeypatch.setattr(program, "Layout", lambda _: layout((0, 1)))
    with pytest.raises(tw.InvalidConfig, match=f"{name}=1-0: .* has the order 0-1"):
        SMALL.compile({}, {name: "1-0"}, CPU)


def test_configs_share_an_identity_only_if_they_are_one_program():
    def identity(config):
        return Binary(SMALL.compile({}, config, CPU), 0.0).hash

    assert identity({"dot0_rhs": "0-1", "in2": "default"}) == identity({})
    others = [{}, {"in2": "1-0"}, {"dot0_lhs": "1-0"}, {"option_xla_cpu_enable_fast_math": True}]
    assert len(set(map(identity, others))) == 4


def test_programs_that_differ_only_in_a_large_constant_are_told_apart():
    def of(last):
        constant = np.append(np.arange(99), last).astype(np.float32)
        return fingerprint(jax.jit(lambda x: x * constant).lower(constant).compile())

    assert of(1) == of(1) != of(2)


def test_a_binary_that_does_not_load_is_compiled_with_its_layouts():
    binary = SMALL.compile({}, {"out0": "1-0"}, CPU)
    with pytest.warns(UserWarning, match="compiled again"):
        got = SMALL({}, {}, binary.replace(b"cores of", b"cores on", 1))(*ARGS)
    assert got[0].format.layout.major_to_minor == (1, 0)
    assert_close(got, MIXED(*ARGS))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (partial(xla.from_function, MIXED, options={"xla_no_such": [1]}), "xla_no_such=1"),
        (partial(xla.from_function, MIXED, options={"xla_flag": True}), "list of values"),
        (partial(xla.from_function, MIXED, options=["xla_flag"]), "is a dict"),
        (partial(xla.from_function, "mixed"), "must be a function"),
    ],
)
def test_a_wrong_declaration_is_explained(declare, message):
    with pytest.raises(tw.InputError, match=message):
        space_of(declare(inputs=SMALL.inputs))


def test_a_program_without_choices_says_so():
    with pytest.raises(tw.InputError, match="no layout to choose"):
        space_of(xla.from_function(jax.numpy.tanh, inputs=lambda *_: np.ones((1, 8), np.float32)))


@pytest.mark.parametrize("name", ["programl_a.hlo.pb", "xla-rs_fn_hlo.pb", "xla-rs_fn_hlo.txt"])
def test_real_hlo_files_run_with_other_layouts(name):
    kernel = xla.from_hlo(sample(name))
    args = kernel.inputs({}, np.random.default_rng(0))
    got = kernel({}, {"in0": "1-0", "dot0_rhs": "1-0"})(*args)
    assert_close(got, kernel.reference(*args))
    if name.startswith("xla-rs"):
        assert_close(got, args[0] @ args[1] / 2)


@pytest.mark.parametrize("name", ["xprof_tpu_1_jit__psum.hlo.pb", "xprof_tpu_3_jit_f.hlo.pb"])
def test_compiled_hlo_is_refused(name):
    with pytest.raises(tw.InputError, match="already compiled"):
        space_of(xla.from_hlo(sample(name)))


@pytest.mark.parametrize("form", ["hlo", "proto", "stablehlo"])
def test_what_jax_dumps_can_be_read_whole_but_not_cut_off(form, tmp_path):
    lowered = jax.jit(MIXED).lower(*ARGS)
    content = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
    if form != "proto":
        content = lowered.as_text(form).encode()
    (tmp_path / "dump").write_bytes(content)
    kernel = xla.from_hlo(tmp_path / "dump")
    assert_close(kernel({}, CHOSEN)(*map(np.float32, jax.tree.leaves(ARGS))), MIXED(*ARGS))
    for size in (12, len(content) // 2, len(content) * 9 // 10):
        (tmp_path / "dump").write_bytes(content[:size])
        with pytest.raises(tw.InputError, match=r"dump is n"):
            space_of(xla.from_hlo(tmp_path / "dump"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"Shopping list\n", "neither HLO text"),
        (np.random.default_rng(0).bytes(500), "neither HLO text"),
        (b"HloModule \xff", "not a whole HLO program"),
        (b"HloModule m\nENTRY e { ROOT t = token[] parameter(0) }", "not a plain array"),
        (b"HloModule m\nENTRY e { ROOT p = f32[999999,999999] parameter(0) }", "GiB"),
        (b"HloModule m\nENTRY e { ROOT c = f32[9,9] constant({...}) }", "large constants"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_tuned_is_explained(content, message, tmp_path):
    (tmp_path / "bad.hlo").write_bytes(content)
    with pytest.raises(tw.InputError, match=message):
        space_of(xla.from_hlo(tmp_path / "bad.hlo"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_hlo_text_reads_as_editors_save_it(encoding, tmp_path):
    (tmp_path / "saved.hlo").write_text(f"// größe\n{PRODUCT}", encoding, newline="\r\n")
    assert "dot0_lhs" in space_of(xla.from_hlo(tmp_path / "saved.hlo"))


def test_an_hlo_file_travels_with_the_file_that_names_it(tmp_path):
    (tmp_path / "dumps").mkdir()
    (tmp_path / "dumps" / "step.hlo.txt").write_text(PRODUCT)
    file = tmp_path / "mine.py"
    file.write_text("from tilewright import xla\nstep = xla.from_hlo('dumps/step.hlo.txt')\n")
    source = KernelSource.of(f"{file}:step")
    assert [one.path for one in source.bundle.files] == ["mine.py", "dumps/step.hlo.txt"]
    assert source.default_shapes == ({},)
    file.write_text("from tilewright import xla\nstep = xla.from_hlo(input())\n")
    with pytest.raises(tw.InputError, match="line 2: give from_hlo its path as a literal"):
        KernelSource.of(f"{file}:step")
    with pytest.raises(tw.InputError, match="cannot be read"):
        KernelSource.of(str(tmp_path / "absent.hlo"))


@pytest.mark.parametrize("name", ["class.hlo", "0001.before.txt", 'it\'s\n"x".pb', "xla.hlo"])
def test_any_file_name_makes_a_kernel(name, tmp_path):
    (tmp_path / name).write_text(PRODUCT)
    source = KernelSource.of(str(tmp_path / name))
    kernel = runpy.run_path(str(source.bundle.unpack(tmp_path / "bundle")))[source.entry]
    assert list(space_of(kernel)) == ["in0", "in1", "out0", "dot0_lhs", "dot0_rhs"]
    assert np.isfinite(kernel.reference(*kernel.inputs({}, np.random.default_rng(0)))).all()


def test_an_export_applies_its_winners(tmp_path):
    text = "'''\"\"\"\nraise SystemExit #\\"
    default = answer(SMALL.default({}, CPU), shape={"n": 1}, is_default=True)
    module = exported(
        tmp_path, default, answer(CHOSEN, shape={"n": text}, kernel=text, device=text)
    )
    assert [winner["config"] for winner in module["WINNERS"]] == [{}, CHOSEN]
    fast = module["wrap"](MIXED, n=text)
    placed = fast.place(*ARGS)
    assert placed[0].format.layout.major_to_minor == (0, 2, 3, 1)
    assert fast.place(*placed)[0] is placed[0]
    assert fast(*placed)["rows"].format.layout.major_to_minor == (1, 0)
    assert "[8,30]{0,1}" in fast.compiled(*ARGS).as_text()
    plain = module["wrap"](MIXED, n=1)
    for result in (fast(*ARGS), fast(*placed), plain(*placed)):
        assert_close(result, MIXED(*ARGS))
    with pytest.raises(LookupError, match="2 winners match"):
        module["wrap"](MIXED)
    with pytest.raises(LookupError, match="No winner matches"):
        module["wrap"](MIXED, n=2)
    with pytest.raises(ValueError, match=r"not the one tuned|no order"):
        module["wrap"](jax.numpy.tanh, n=text)(ARGS[0])
    with pytest.raises(TypeError, match="outermost"):
        jax.jit(fast)(*ARGS)


@pytest.mark.system
def test_an_export_runs_hlo_without_tilewright(tmp_path):
    (tmp_path / "product.hlo").write_text(PRODUCT)
    (tmp_path / "layouts.py").write_text(render([answer({"in1": "1-0", "dot0_lhs": "1-0"})]))
    script = """
import sys, numpy as np, layouts
a, b = np.arange(24, dtype="f").reshape(4, 6), np.arange(48, dtype="f").reshape(6, 8)
np.testing.assert_allclose(layouts.wrap("product.hlo")(a, b)[0], np.sqrt(a) @ b, rtol=1e-5)
assert not [name for name in sys.modules if name.startswith("tilewright")]
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("config", [{"rows": 16}, {"in0": 4}, {"in0": "1-0", "order": "C"}])
def test_other_kernels_have_no_jax_export(config):
    with pytest.raises(tw.InputError, match="does not tune XLA layouts"):
        render([answer(config)])

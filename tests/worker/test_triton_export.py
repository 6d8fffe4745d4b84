"""Winners as `triton.Config` objects, and as a module that stands alone."""

import runpy
from dataclasses import replace

import pytest

import tilewright as tw
from tilewright import triton as twt
from tilewright._formats.triton_table import render

triton = pytest.importorskip("triton")

SHAPE = {"m": 8, "dtype": "float16"}
ANSWER = tw.Answer("k", "v", "H100", "t", "events", SHAPE, {"BLOCK": 16, "num_warps": 2})


@pytest.fixture
def table(tmp_path):
    def load(*answers):
        (path := tmp_path / "table.py").write_text(render(answers))
        assert "import tilewright" not in path.read_text()
        return runpy.run_path(str(path))

    return load


def test_winners_become_distinct_configs():
    other = replace(ANSWER, config={"BLOCK": 32, "num_stages": 4, "maxnreg": 0, "kpack": 2})
    made = twt.configs([ANSWER, other, ANSWER, replace(ANSWER, config=None)], pre_hook=print)
    assert [config.all_kwargs() for config in made] == [
        {"BLOCK": 16, "num_warps": 2, "num_ctas": 1},
        {"BLOCK": 32, "kpack": 2, "num_stages": 4, "num_ctas": 1},
    ]
    assert made[0].pre_hook is print and len(twt.configs(ANSWER)) == 1
    for bad in ([], "triton-matmul", None):
        with pytest.raises(tw.InputError):
            twt.configs(bad)


def test_only_a_tuned_shape_on_a_tuned_device_has_a_config(table):
    module = table(ANSWER, replace(ANSWER, device="A100", config={"BLOCK": 64}))
    lookup = module["lookup"]
    assert all(isinstance(config, triton.Config) for config in module["CONFIGS"])
    assert lookup(SHAPE, "H100").kwargs == {"BLOCK": 16}
    assert lookup(SHAPE | {"dtype": "torch.float16"}, "A100").kwargs == {"BLOCK": 64}
    assert lookup(SHAPE | {"m": 2048}, "H100") is None
    assert lookup(SHAPE | {"m": 9}, "H100", default="mine") == "mine"
    with pytest.warns(UserWarning, match="not on 'B200'"):
        assert lookup(SHAPE, "B200") is None
    with pytest.warns(UserWarning, match="keys"):
        assert lookup({"m": 8}, "H100") is None


def test_the_newest_answer_wins(table):
    new = replace(ANSWER, config={"BLOCK": 64}, measured_at="2026-02-01")
    module = table(new, replace(ANSWER, measured_at="2026-01-01"))
    assert [config.kwargs for config in module["CONFIGS"]] == [{"BLOCK": 64}]


def test_what_is_surely_not_triton_is_refused():
    gpu = replace(ANSWER, timing="events-cold-l2", toolchain="driver 580, triton 3.6.0 [0a]")
    assert "triton.Config(kwargs={'BLOCK': 16}" in render([gpu])
    for changes, reason in [
        ({"timing": "wall"}, "ran on a CPU"),
        ({"timing": "wall-awaited"}, "JAX"),
        ({"toolchain": "driver 580, torch 2.11.0 [0a]"}, "had no Triton"),
        ({"kernel": "smm", "config": {"algorithm": "tiny"}}, "CUDA C"),
    ]:
        with pytest.raises(tw.InputError, match=reason):
            render([replace(gpu, **changes)])
    with pytest.raises(tw.InputError, match="--device"):
        render([gpu, replace(gpu, device="Xeon", timing="wall")])


def test_text_stays_text(table):
    text = 'é\'"""\n{x}\\\nraise SystemExit #'
    module = table(tw.Answer(text, text, text, text, text, {text: text}, {text: text}))
    assert module["KERNEL"] == text and module["lookup"]({text: text}, text).kwargs == {text: text}

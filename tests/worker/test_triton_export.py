"""Winners as `triton.Config` objects, and as a module that stands alone."""

import os
import runpy
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

import tilewright as tw
from support.readers import rows_of, saved
from tilewright import triton as twt
from tilewright._formats.base.writing import Export
from tilewright._formats.triton import writer
from tilewright._workflows.writing import write
from tilewright_core.answer import Found, Query
from tilewright_core.imported import Origin, Row, to_json
from tilewright_core.record import Records
from tilewright_core.sweep import Sweeps
from tilewright_db.engine.database import Database
from tilewright_db.store import SqlStore

triton = pytest.importorskip("triton")

SHAPE = {"m": 8, "dtype": "float16"}
ANSWER = tw.Answer("k", "v", "H100", "t", "events", SHAPE, {"BLOCK": 16, "num_warps": 2})
ANSWER = replace(ANSWER, confirmed=True)
EMPTY = SimpleNamespace(records=lambda _: Records(), sweeps=lambda _: Sweeps())
COLUMNS = {"shape_columns": ("n",), "config_columns": ("BLOCK",), "time_column": "t", "unit": "us"}
TAIL = """
import time

import tilewright as tw


def declare(name, constraints=()):
    @tw.kernel(
        space={"BLOCK": [8, 64]},
        default={"BLOCK": 8},
        constraints=constraints,
        inputs=lambda shape, rng: rng.standard_normal(shape["n"]),
        reference=lambda x: x + 1,
        name=name,
    )
    def build(shape, config):
        def run(x):
            if config["BLOCK"] != 64:
                time.sleep(0.002)
            out = x + 1
            out[len(x) - len(x) % config["BLOCK"] :] = 0
            return out

        return run

    return build


wrong = declare("wrong")
constrained = declare("constrained", ["n % BLOCK == 0"])
"""
AUTOTUNED = """
import torch, triton, triton.language as tl
import tuned

def fewest_programs(call, quantiles):
    call()
    return [float(grids[-1])] * 3

def grid(meta):
    grids.append(200 // meta["BLOCK"])
    return (grids[-1],)

@triton.jit
def add_one(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + 1)

for configs in (tuned.CONFIGS, [tuned.lookup({"n": n}) for n in (128, 200)]):
    x, out, grids = torch.ones(200), torch.zeros(200), []
    tuner = triton.autotune(configs, key=["n"], do_bench=fewest_programs, reset_to_zero=["out"])
    tuner(add_one)[grid](x, out, 200)
    print(bool((out == 2).all()))
"""


@pytest.fixture(autouse=True)
def no_default_store(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_DB", str(tmp_path / "none.db"))


def render(answers, out=None, store=EMPTY):
    return writer.export(Export(store, Query(), Found(tuple(answers)), out=out))


def test_a_module_never_holds_one_devices_winners_from_two_modes(tmp_path):
    out, graph = tmp_path / "tuned.py", replace(ANSWER, timing="graph-warm")
    write(out, render([ANSWER]))
    with pytest.raises(tw.InputError, match="events timing beside those of graph timing"):
        render([replace(graph, shape={"m": 9})], out)
    write(out, render([replace(graph, device="A100")], out))
    assert runpy.run_path(str(out))["TIMINGS"] == {"A100": "graph-warm", "H100": "events"}
    assert "events" not in render([graph], out)


def blocks(configs):
    return [config.kwargs["BLOCK"] for config in configs]


def imported(tmp_path, text):
    rows, _ = rows_of(saved(tmp_path, f"n,BLOCK,t,status\n{text}", "tail.csv"), **COLUMNS)
    with closing(SqlStore(Database(tmp_path / "a.db"))) as store:
        store.import_rows([rows])
        write(tmp_path / "tuned.py", render(store.find(Query("tail")).answers, store=store))
    return runpy.run_path(str(tmp_path / "tuned.py"))


@pytest.fixture
def table(tmp_path):
    def load(*answers):
        (path := tmp_path / "table.py").write_text(render(answers))
        assert "import tilewright" not in path.read_text()
        return runpy.run_path(str(path))

    return load


def test_winners_become_distinct_configs():
    config = {"BLOCK": 32, "num_stages": 4, "maxnreg": 0, "kpack": 2}
    other, again = replace(ANSWER, shape={"m": 1}, config=config), replace(ANSWER, shape={"m": 2})
    with pytest.warns(UserWarning, match="does not hold these answers"):
        made = twt.configs([ANSWER, other, again, replace(ANSWER, config=None)], pre_hook=print)
        assert len(twt.configs(ANSWER)) == 1
    assert [config.all_kwargs() for config in made] == [
        {"BLOCK": 16, "num_warps": 2, "num_ctas": 1},
        {"BLOCK": 32, "kpack": 2, "num_stages": 4, "num_ctas": 1},
    ]
    assert made[0].pre_hook is print
    for bad in ([], "triton-matmul", None):
        with pytest.raises(tw.InputError):
            twt.configs(bad)


@pytest.mark.filterwarnings("ignore")
def test_only_confirmed_winners_are_listed(table):
    others = [
        replace(ANSWER, shape={"m": i}, config={"BLOCK": i}, confirmed=False, source=source)
        for i, source in enumerate(["measured", "predicted", "imported"])
    ]
    assert blocks(twt.configs([ANSWER, *others])) == [16]
    assert blocks(table(ANSWER, *others)["CONFIGS"]) == [16]
    for unsure in (others, others[1:2]):
        with pytest.raises(tw.InputError, match="not confirmed"):
            twt.configs(unsure)


@pytest.mark.parametrize(
    ("kernel", "why"), [("wrong", "wrong_result"), ("constrained", "outside the space")]
)
def test_a_winner_that_fails_on_another_shape_is_not_listed(cluster, tmp_path, kernel, why):
    answers = cluster.tune(f"{saved(tmp_path, TAIL, 'tail.py')}:{kernel}", "n=128/200")
    assert [answer.config for answer in answers] == [{"BLOCK": 64}, {"BLOCK": 8}]
    for given in (answers, tw.best(kernel, db=cluster.db), tw.best(kernel, server=cluster.address)):
        with pytest.warns(UserWarning, match=f"BLOCK=64 is {why} at n=200"):
            assert blocks(twt.configs(given)) == [8]
    with pytest.raises(tw.InputError, match="No winner is safe"):
        twt.configs(tw.best(kernel, "n=128", db=cluster.db))


@pytest.mark.parametrize("status", ["incorrect", "invalid", "compile_error", "crash"])
def test_an_imported_winner_that_fails_on_another_shape_is_only_looked_up(tmp_path, status):
    module = imported(tmp_path, f"128,8,9,ok\n128,64,3,ok\n200,8,4,ok\n200,64,1,{status}\n")
    assert blocks(module["CONFIGS"]) == [8]
    assert blocks([module["lookup"]({"n": n}) for n in (128, 200)]) == [64, 8]


def test_with_no_safe_winner_there_is_no_list_to_give_triton(tmp_path):
    module = imported(tmp_path, "1,8,1,ok\n1,64,1,wrong\n2,8,1,wrong\n2,64,1,ok\n")
    assert "CONFIGS" not in module and blocks([module["lookup"]({"n": 2})]) == [64]
    with pytest.raises(AttributeError, match="BLOCK=8 is wrong_result at n=2"):
        module["__getattr__"]("CONFIGS")


@pytest.mark.system
def test_tritons_autotuner_is_right_with_the_list_and_wrong_with_all_winners(tmp_path):
    imported(tmp_path, "128,8,9,ok\n128,64,3,ok\n200,8,4,ok\n200,64,1,wrong\n")
    done = subprocess.run(
        [sys.executable, saved(tmp_path, AUTOTUNED, "run.py")],
        env=os.environ | {"TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["True", "False"], done.stderr


def test_an_existing_module_keeps_its_other_entries_unless_they_now_fail(tmp_path):
    out, shapes = tmp_path / "tuned.py", [{"m": m} for m in range(3)]
    write(out, render([replace(ANSWER, shape=shape) for shape in shapes]))
    wrong = Row(Origin("k", "H100", "table"), to_json(shapes[1]), to_json({"BLOCK": 16}))
    with closing(SqlStore(Database(tmp_path / "a.db"))) as store:
        store.import_rows([[wrong._replace(status="wrong_result")]])
        write(out, render([replace(ANSWER, shape=shapes[2], config={"BLOCK": 64})], out, store))
    kept, failed, replaced = map(runpy.run_path(str(out))["lookup"], shapes)
    assert (blocks([kept, replaced]), kept.num_warps, failed) == ([16, 64], 2, None)
    with pytest.raises(tw.InputError, match="the winners of 'k', not of other"):
        render([replace(ANSWER, kernel="other")], out)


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
    module = table(tw.Answer(text, text, text, text, text, {text: text}, {text: text}, False, True))
    assert module["KERNEL"] == text and module["lookup"]({text: text}, text).kwargs == {text: text}

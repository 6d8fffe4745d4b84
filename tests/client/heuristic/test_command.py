from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

import tilewright as tw
from tilewright._cli import progress
from tilewright._formats.heuristic import building
from tilewright._workflows import heuristic_data
from tilewright._workflows.connect import connect
from tilewright_core.errors import InputError
from tilewright_core.sweep import Sweeps


def test_the_evaluation_covers_test_shapes_and_named_files(toy):
    report, test = toy.report, toy.report["test"]
    assert report["size_bytes"] == toy.path.stat().st_size
    assert report["training_shapes"] + report["validation_shapes"] + test["shapes"] == 400
    assert test["right"] + test["wrong"] + test["unsure"] == test["shapes"] == 80
    assert test["right"] >= 60 and test["wrong"] <= 1
    more = report["further"]["more.txt"]
    assert more["shapes"] == 30 and more["right"] >= 20


def test_a_named_kernel_is_scored_and_its_overlap_is_noted(toy, run, monkeypatch):
    monkeypatch.setattr(progress, "_LINE_EVERY_S", -1)
    done = run(
        toy.path.parent,
        "heuristic",
        "toy_mm",
        "--out",
        "t.py",
        "--model",
        "tree",
        "--evaluate",
        "toy_mm",
    )
    assert [line.split()[:2] for line in done.stdout.splitlines()][-3:-1] == [
        ["test", "80"],
        ["toy_mm", "400"],
    ]
    assert "320 of its 400 shapes were learnt from" in done.stderr
    assert "30%: Growing trees\n95%: Scoring the module" in done.stderr
    assert toy.path.with_name("t.py").read_text() == toy.tree.text


@pytest.mark.system
def test_a_misspelt_model_leaves_the_old_file(toy):
    before = toy.path.read_bytes()
    done = toy.cli("heuristic", "toy_mm", "--out", "toy.py", "--model", "tre", status=2)
    assert "Did you mean 'tree'" in done.stderr
    assert toy.path.read_bytes() == before


def test_python_writes_the_same_module_and_returns_the_evaluation(toy, tmp_path):
    out, more = tmp_path / "tree.py", toy.path.with_name("more.txt")
    with pytest.warns(UserWarning, match="validation shapes"):
        done = tw.heuristic("toy_mm", out=out, model="tree", evaluate=more, db=toy.cli.db)
    assert out.read_text() == toy.tree.text and done["files"] == [str(out)]
    assert done.keys() == toy.report.keys() and done["further"][str(more)]["shapes"] == 30


def test_the_risk_sets_how_often_it_answers(toy, tmp_path):
    options = {"out": tmp_path / "tree.py", "model": "tree", "db": toy.cli.db}
    with pytest.warns(UserWarning, match="under 0.01%.*higher --risk"):
        strict = tw.heuristic("toy_mm", risk=1e-4, **options)
    assert (strict["risk"], strict["test"]["unsure"]) == (1e-4, 80) and toy.tree.report.test.right
    for risk in (0, 5, float("nan"), "1%"):
        with pytest.raises(InputError, match=r"--risk is a share.*0\.05"):
            tw.heuristic("toy_mm", risk=risk, **options)


def test_the_seed_changes_the_split(toy):
    assert building.build(toy.sweeps, {}, "tree", False, 1, 0.01).text != toy.tree.text


def test_too_few_shapes(toy):
    with pytest.raises(InputError, match=r"at least 10 shapes .* there are 9"):
        building.build(toy.sweeps[:9], {}, "boosted", False, 0, 0.01)


def test_several_devices_need_a_choice(toy):
    one, other = (
        replace(s, answer=replace(s.answer, device=d))
        for s, d in zip(toy.sweeps, "AB", strict=False)
    )
    store = SimpleNamespace(sweeps=lambda query: Sweeps((one, other)))
    with pytest.raises(InputError, match="--device: A; B"):
        heuristic_data.stored(store, "toy_mm", "", "")
    assert heuristic_data.stored(store, "toy_mm", "B", "") == [other]


def test_another_kernel_is_scored_in_the_heuristics_own_mode(toy):
    first = toy.sweeps[0]
    warm, cold, graph = (
        replace(first, answer=replace(first.answer, timing=mode))
        for mode in ("events-warm", "events-cold-l2", "graph-warm")
    )
    store = SimpleNamespace(sweeps=lambda query: Sweeps((warm, cold)))
    assert heuristic_data.named(store, "other", [cold.answer]) == [cold]
    with pytest.raises(InputError, match="cold, warm"):
        heuristic_data.named(store, "other", [graph.answer])


def test_a_data_set_that_is_missing_or_of_another_kernel(toy):
    with (
        closing(connect(toy.cli.db, None)) as store,
        pytest.raises(InputError, match=r"(?i)no such file"),
    ):
        heuristic_data.named(store, "absent.txt", [toy.sweeps[0].answer])
    other = [replace(s, answer=replace(s.answer, shape={"rows": 1})) for s in toy.sweeps[:2]]
    with pytest.raises(InputError, match="lacks 'm'"):
        building.build(toy.sweeps[:40], {"other": other}, "tree", False, 0, 0.01)

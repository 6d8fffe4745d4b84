import json
import subprocess
import sys

import numpy as np
import pytest

from tilewright._formats.autoheuristic import config_of
from tilewright._formats.heuristic import building, expressions
from tilewright._runtime.heuristic import chooser as runtime
from tilewright_model.heuristic import features

SHAPE = {"m": 40, "n": 1000, "dtype": "torch.float16", "contiguous": True}


@pytest.fixture(params=["boosted", "tree"])
def module(request, toy):
    return toy.module if request.param == "boosted" else building.load(toy.tree.text)


def test_it_finds_the_best_of_unseen_shapes(toy, module):
    assert sum(module.rank(s)[0]["choice"] == toy.best(s) for s in toy.unseen) >= 95
    assert sum(module.rank(s, toy.labels)[0] == toy.best(s) for s in toy.unseen) >= 95


def test_it_needs_only_the_standard_library(toy):
    code = f"import json, sys; sys.path += '.'; import toy; print(json.dumps(toy.choose({SHAPE})))"
    command = [sys.executable, "-I", "-S", "-B", "-c", code]
    done = subprocess.run(command, cwd=toy.path.parent, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == config_of(toy.label(64))


def test_values_as_a_caller_has_them(module):
    class Dtype:
        def __str__(self):
            return "torch.float32"

    for dtype in (Dtype(), "torch.float32", "float32", np.float32):
        for no, yes in ((False, True), ("False", "True"), (np.False_, np.True_)):
            shape = {"m": np.int64(40), "n": "1000", "dtype": dtype, "more": object()}
            assert module.rank(shape | {"contiguous": no})[0] == {"choice": "extern_mm"}
            assert module.rank(shape | {"contiguous": yes})[0]["BLOCK_M"] == 64


def test_candidates_come_back_as_given(toy, module):
    new, best = toy.label(128), config_of(toy.label(64))
    given = ["mystery", new, "extern_mm", best, {"other": 1}]
    ranked = module.rank(SHAPE, iter(given))
    assert ranked[-2:] == ["mystery", {"other": 1}]
    assert ranked.index(new) < ranked.index("extern_mm") and any(one is best for one in ranked)
    assert module.choose(SHAPE, [new]) is None
    assert module.rank(SHAPE, []) == [] and module.choose(SHAPE, []) is None


def test_a_crowd_of_candidates_does_not_hide_the_best(toy):
    crowd = [
        toy.label(tile).replace("warps=4", f"warps={i}") for i in range(5, 90) for tile in (16, 256)
    ]
    ranked = toy.module.rank(SHAPE, [*crowd, toy.label(64)])
    assert ranked[0] == toy.label(64) and sorted(ranked[1:]) == sorted(crowd)


@pytest.mark.parametrize("change", [{"m": 10**6}, {"n": 1}, {"m": 0}, {"dtype": "torch.int8"}])
def test_it_is_unsure_far_from_its_training(toy, change):
    assert toy.module.choose(SHAPE, toy.labels) == toy.label(64)
    assert toy.module.choose(SHAPE | change, toy.labels) is None
    assert sorted(toy.module.rank(SHAPE | change, toy.labels)) == sorted(toy.labels)


@pytest.mark.parametrize(
    ("shape", "message"),
    [({"m": 4}, "lacks 'n'"), (SHAPE | {"m": float("nan")}, "'m' must be a finite"), (4, "a dict")],
)
def test_a_bad_shape_is_named(toy, shape, message):
    with pytest.raises(ValueError, match=message):
        toy.module.choose(shape)


def test_the_tree_can_be_read(toy):
    assert "def _predict(shape, config):" in toy.tree.text
    assert "config['BLOCK_M']" in toy.tree.text
    assert set(toy.tree.report.settings) == {"depth", "leaf_size"}


def test_the_module_and_the_trainer_work_out_the_same_features():
    shapes = [{"m": m, "n": 3 * m + 1, "k": 96 * m, "t": t} for m, t in ((7, "a"), (96, "True"))]
    configs = [{"tile_m": 8, "tile_n": 3, "u": 2}, {"tile_m": 5, "tile_n": 64, "u": 4}, {"x": "y"}]
    formulas = features.propose(shapes, configs)
    assert {f[0] for f in formulas} >= {"twos", "harmonic", "fill", "tiles", "ratio", "product"}
    shape_of, config_of = np.divmod(np.arange(6), 3)
    table = features.FeatureRows(shapes, configs, shape_of, config_of).table(formulas)
    for row, i, j in zip(table, shape_of, config_of, strict=True):
        scope = {"shape": runtime._Numbers(shapes[i]), "config": runtime._Numbers(configs[j])}
        assert [eval(expressions.formula(f), vars(runtime), scope) for f in formulas] == list(row)


def test_a_truth_value_may_be_spelt_as_a_log_or_json_does(toy):
    shape = {"m": 50, "n": 1000, "dtype": "torch.float32"}
    for spellings, library_wins in (("True true 1", False), ("False false 0", True)):
        for text in spellings.split():
            first = toy.module.rank(shape | {"contiguous": text}, toy.labels)[0]
            assert (first == "extern_mm") == library_wins
    with pytest.raises(ValueError, match="as a list"):
        toy.module.rank(shape | {"contiguous": True}, 3)


def test_it_shows_a_shape_that_it_takes(module):
    assert module.EXAMPLE_SHAPE and module.rank(module.EXAMPLE_SHAPE)

"""`graph train`, `graph rank` and `graph evaluate`, on graphs with planted costs."""

import csv
import json
import shutil
import signal

import numpy as np
import pytest
from typer.testing import CliRunner

from support import wait_for
from support.ranked_graphs import layout_file, tile_file
from support.readers import DATA, real
from tilewright._cli.main import app
from tilewright_core.errors import InputError
from tilewright_model.graph import model_file, reading
from tilewright_model.graph.ranking import fitting, seen
from tilewright_model.graph.ranking.ranker import Ranker


def run(*arguments):
    return CliRunner().invoke(app, ["graph", *map(str, arguments)], catch_exceptions=False)


def run_json(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("npz")
    for seed, split in enumerate(["train"] * 4 + ["valid", "test"]):
        tile_file(root / f"tile/xla/{split}/t{seed}.npz", seed)
        path = root / f"layout/xla/random/{split}/l{seed}.npz"
        layout_file(path, seed, dots=3 + seed, timed=split != "test")
    return root


@pytest.fixture(scope="module")
def trained(tree, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m"
    return path, run_json("train", tree, "--out", path, "--steps", 80)


@pytest.fixture(scope="module")
def model(trained):
    return trained[0]


def test_what_is_learned_carries_over_to_new_graphs(trained, tree):
    model, report = trained
    assert [path.name for path in model.parent.iterdir()] == ["m"]
    assert [(report[k]["graphs"], report[k]["valid_graphs"]) for k in ("tile", "layout")] == [
        (4, 1),
        (4, 1),
    ]
    layout, tile = report["groups"]
    assert (layout["collection"], layout["data"]) == ("layout:xla:random", "new graphs")
    for group in (layout, tile):
        ours, theirs = group["methods"]["model"], group["methods"]["trees"]
        assert ours["tau"] > max(0.7, theirs["tau"] + 0.1)
        assert ours["top_1"] < group["methods"]["random"]["top_1"] / 4
    again = run_json("evaluate", tree, "--model", model, "--split", "valid")
    assert again["groups"] == report["groups"]


def test_rank_gives_every_index_of_the_file_with_repeats_together(model, tmp_path):
    path = layout_file(tmp_path / "new.npz", 9, count=100, dots=3)
    order = run_json("rank", path, "--model", model)["order"]
    [graph] = reading.read(path)
    assert sorted(order) == list(range(100))
    assert np.count_nonzero(np.diff(graph.configs.rows[order])) == len(graph.configs.features) - 1
    times = np.load(path)["config_runtime"]
    assert times[order[0]] < 1.01 * times.min() < times[order[-1]]
    assert run("rank", path, "--model", model).stdout.splitlines()[3].split()[1] == str(order[0])


def test_a_score_does_not_depend_on_the_other_configs(model, tree):
    for kind, name in (
        ("tile", "tile/xla/test/t5.npz"),
        ("layout", "layout/xla/random/test/l5.npz"),
    ):
        [graph], ranker = reading.read(tree / name), Ranker.load(model, kind)
        alone = ranker.scores(seen.only(graph, np.array([3])))
        assert alone == pytest.approx(ranker.scores(graph)[3], abs=1e-3)


def test_the_submission_has_the_test_graphs_in_the_competitions_format(model, tree, tmp_path):
    out = tmp_path / "submission.csv"
    run("rank", tree, "--model", model, "--csv", out)
    header, layout, tile = csv.reader(out.read_text().splitlines())
    assert (header, layout[0], tile[0]) == (
        ["ID", "TopConfigs"],
        "layout:xla:random:l5",
        "tile:xla:t5",
    )
    assert sorted(map(int, layout[1].split(";"))) == list(range(60))
    order = run_json("rank", tree / "tile/xla/test/t5.npz", "--model", model)["order"]
    assert tile[1] == ";".join(map(str, order[:5]))

    loose, before = layout_file(tmp_path / 'a,"b.npz', 1), out.read_text()
    with pytest.raises(InputError, match="--collection"):
        run("rank", loose, "--model", model, "--csv", out)
    assert out.read_text() == before
    run("rank", loose, "--model", model, "--csv", out, "--collection", "layout:nlp:default")
    assert list(csv.reader(out.read_text().splitlines()))[1][0] == 'layout:nlp:default:a,"b'


def test_evaluate_tells_what_was_trained_on_even_under_another_name(model, tree, tmp_path):
    copy = shutil.copy(tree / "tile/xla/train/t0.npz", tmp_path / "renamed.npz")
    [group] = run_json("evaluate", copy, "--model", model)["groups"]
    assert group["data"] == "trained on" and "trees" not in group["methods"]
    assert "tile, trained on: 1 graph" in run("evaluate", copy, "--model", model).stdout


def test_held_out_times_do_not_reach_the_network_or_the_trees(tmp_path):
    path, options = tile_file(tmp_path / "t.npz", 0), ["--hold-out", 0.3, "--steps", 5]
    report = run_json("train", path, "--out", tmp_path / "a", *options)
    [graph], [group] = reading.read(path), report["groups"]
    held = ~Ranker.load(tmp_path / "a", "tile").seen.lines(graph)
    assert (group["data"], group["configs"]) == ("held-out configs", held.sum())
    arrays = dict(np.load(path))
    arrays["config_runtime"][held[graph.configs.rows]] *= 7
    np.savez(path, **arrays)
    run("train", path, "--out", tmp_path / "b", *options)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_validation_chooses_the_step_and_teaches_nothing(tmp_path):
    tile_file(tmp_path / "d/train/a.npz", 0)
    run("train", tmp_path / "d", "--out", tmp_path / "alone", "--steps", 30)
    tile_file(tmp_path / "d/valid/a.npz", 0, sign=-1)
    tile_file(tmp_path / "d/test/b.npz", 1, sign=-1)
    report = run_json("train", tmp_path / "d", "--out", tmp_path / "m", "--steps", 30)["tile"]
    assert report["valid_tau"] < 0 and report["kept_step"] < report["steps"] == 30
    tile_file(tmp_path / "d/valid/a.npz", 0)
    report = run_json("train", tmp_path / "d", "--out", tmp_path / "m", "--steps", 1)["tile"]
    run("train", tmp_path / "d/train", "--out", tmp_path / "alone", "--steps", 1)
    np.testing.assert_equal(
        *(dict(model_file.read(tmp_path / name).part("tile").arrays) for name in ("m", "alone"))
    )


def test_an_interrupted_run_resumes_to_the_same_model_without_reading_again(tmp_path, monkeypatch):
    layout_file(tmp_path / "l.npz", 0)
    command = ["train", tmp_path, "--steps", 20, "--out"]
    run(*command, tmp_path / "whole")
    step = fitting.RankingFit._step

    def interrupted(fit):
        if fit.state.step == 13:
            raise KeyboardInterrupt
        step(fit)

    with monkeypatch.context() as patch:
        patch.setattr(fitting.RankingFit, "_step", interrupted)
        assert run(*command, tmp_path / "m").exit_code == 130
    assert not (tmp_path / "m").exists()
    monkeypatch.delattr(reading, "read")
    assert "at step 12" in run(*command, tmp_path / "m").output
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_killed_run_resumes_and_a_second_one_is_kept_out(cli, tmp_path):
    command = ["train", tile_file(tmp_path / "t.npz", 0), "--out", tmp_path / "m"]
    process = cli.start("graph", *command, "--steps", 10**6, "--time", "5s")
    wait_for(lambda: list(tmp_path.glob("m.training-*/*.checkpoint")))
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(InputError, match="Another command"):
        run(*command)
    process.kill()
    process.wait()
    assert "Resuming the tile network" in run(*command, "--steps", 10**6, "--time", "0.8s").output
    assert Ranker.load(tmp_path / "m", "tile") and not list(tmp_path.glob("m.training-*"))


def test_bad_requests_name_their_cause_and_leave_nothing(model, tree, tmp_path):
    data, out = tile_file(tmp_path / "t.npz", 0), tmp_path / "m"
    before, test = data.read_bytes(), tree / "layout/xla/random/test"
    for arguments, why in [
        (["train", data, "--out", data], "would be lost"),
        (["train", data, "--out", tmp_path / "no/m"], "a folder that exists"),
        (["train", data, "--out", out, "--hold-out", 30], "such as 0.3"),
        (["train", test, "--out", out], "nothing to learn.*copy it"),
        (["train", shutil.copy(test / "l5.npz", tree.parent), "--out", out], "left in .*l5.npz"),
        (["estimate", tmp_path, "--model", model], "is a folder"),
        (["estimate", model, "--model", data], "is a graph model. Give it as --model"),
        (["evaluate", test, "--model", model], "withheld"),
        (["rank", data, "--model", data], "not a graph model"),
        (["rank", data, "--model", model, "--csv", model], "would be lost"),
        (["rank", data, "--model", model, "--split", "valid"], "folder named valid"),
    ]:
        with pytest.raises(InputError, match=why):
            run(*arguments)
    assert list(tmp_path.iterdir()) == [data] and data.read_bytes() == before


def test_a_network_that_does_not_fit_is_refused(model):
    part = model_file.read(model).part("tile")
    for change, why in [({"revision": 99}, "Upgrade Tilewright"), ({"width": 8}, "do not fit")]:
        changed = model_file.Part({**part.settings, **change}, part.arrays)
        with pytest.raises(InputError, match=why):
            Ranker.load(model_file.to_bytes({"tile": changed}), "tile")


@real
def test_real_files_are_ranked(model):
    tuning = DATA / "tpugraphs/pb/op_tuning_data.pb"
    orders = [graph["order"] for graph in run_json("rank", tuning, "--model", model)["graphs"]]
    assert len(orders) == 15 and all(sorted(o) == list(range(len(o))) for o in orders)
    unet = DATA / "tpugraphs/npz/layout/xla/default/train/unet3d.npz"
    assert sorted(run_json("rank", unet, "--model", model)["order"]) == list(range(1159))


def test_validation_graphs_alone_are_trained_on_and_scored_as_such(tree, tmp_path):
    done = run("train", tree / "tile/xla/valid", "--out", tmp_path / "m", "--steps", 5)
    assert "trained on" in done.stdout and "nothing validates" in done.stderr

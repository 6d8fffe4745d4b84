"""What the commands make of timing modes, baselines, bytes, and kernels with no reference."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

import tilewright as tw
from support import kernel
from support.simulated import Simulated
from tilewright._report import answers, compare, failures
from tilewright._report.setup import arrange
from tilewright._workflows.results import gather
from tilewright_core.answer import Query
from tilewright_core.job import JobRequest
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """x=1 wins warm and x=2 cold. The baseline wins at m=1, loses at m=2 and fails at m=3."""
    worker = Simulated(
        lambda _, config: [400, 100, 300][config["x"]],
        {"x": range(3)},
        cold_ns=lambda _, config: [900, 800, 700][config["x"]],
        baseline_ns=lambda shape: {1: 80, 2: 1400, 3: None}[shape["m"]],
        checked_against="default",
        amounts={"bytes": 2500},
    )
    request = JobRequest("fake", ({"m": 1}, {"m": 2}, {"m": 3}), strategy="exhaustive")
    path = tmp_path_factory.mktemp("modes") / "results.db"
    with closing(Coordinator(Database(path))) as coordinator:
        worker.run(coordinator, request)
        worker.run(coordinator, replace(request, shapes=request.shapes[:2], timing="cold"))
    return path


def test_best_shows_each_mode_and_the_baseline_beside_the_winner(inline, db):
    both = inline("best", "fake", "--db", db)
    warm, cold = both.stdout.split("fake on Test CPU, ")[1:]
    assert warm.startswith("warm timing") and cold.startswith("cold timing")
    assert "only against the default" in warm and "--timing: cold, warm" in both.stderr
    first, second, _ = warm.splitlines()[-3:]
    assert "80 ns" in first and "0.80x, the baseline wins" in first
    assert "14.00x" in second and "wins" not in second
    [answer] = inline.json("best", "fake", "--shape", "m=1", "--timing", "cold", "--db", db)
    assert (answer["config"], answer["checked_against"]) == ({"x": 2}, "default")
    shown = inline("jobs", "show", 1, "--db", db).stdout
    assert "GB/s" in shown and "25.0" in shown and "GFlop/s" not in shown and "0 failed" in shown


def test_a_prediction_stays_within_its_mode(db):
    with pytest.warns(UserWarning, match="2 timing modes"):
        found = tw.best("fake", "m=3", predict=True, db=db)
    assert [(one.timing, one.source, one.config, one.checked_against) for one in found] == [
        ("wall", "measured", {"x": 1}, "default"),
        ("wall-cold", "predicted", {"x": 2}, None),
    ]


def test_an_export_or_a_heuristic_takes_one_mode(inline, db, tmp_path):
    for command in (["export", "fake", "--format", "markdown"], ["heuristic", "fake"]):
        refused = inline(*command, "--out", "out", "--db", db, status=2)
        assert "--timing: cold, warm" in refused.stderr and not (tmp_path / "out").exists()
    options = ["--out", "out", "--timing", "cold", "--db", db]
    said = inline("export", "fake", "--format", "markdown", *options).stderr
    assert "1 of its shapes" in said and "no reference" in said
    text = (tmp_path / "out").read_text()
    assert "x=1" not in text and "| 80 ns | 0.11x, the baseline wins | 3 | `x=2` |" in text
    assert "at least 10 shapes" in inline("heuristic", "fake", *options, status=2).stderr
    rows = tw.results("fake", timing="cold", db=db)
    assert {(row["timing"], row["checked_against"]) for row in rows} == {("wall-cold", "default")}


def test_a_report_keeps_modes_apart_and_the_baseline_out_of_the_configs(db):
    cold, warm = setups = arrange(gather(Query(), db, None).records)
    assert (cold.variant, warm.variant) == ("cold timing", "warm timing")
    assert not compare.pairs(setups, None)
    assert compare.pairs(setups, ("warm", "cold")) == [(warm, cold)]
    assert "different modes" in compare.section(warm, cold).blocks[0].text
    assert [len(times) for times in warm.times] == [3] * 3 and failures.table(warm) is None
    headlines, table, unchecked, failed = answers.blocks(warm, 10_000, plots=False)
    assert {("1 of 2", "won by the baseline"), ("25", "GB/s at most")} <= set(headlines.items)
    assert table.rows[0][-4] == "80 ns" and table.rows[0][-3].endswith("the baseline wins")
    assert "no reference" in unchecked.text and "m=3 (crash: It crashed.)" in failed.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--timing", "colt"], "Did you mean 'cold'"), (["--try", "x"], "name=value")],
)
def test_a_bad_option_is_refused_before_anything_starts(inline, options, cause):
    assert cause in inline("tune", "smm", "--shape", "4x4x4", *options, status=2).stderr
    assert not inline.db.exists()


def test_real_jobs_in_two_modes_with_a_seed_and_a_baseline(cluster, inline):
    source, server = kernel("rivalled"), ("--server", cluster.address)
    warm, odd = cluster.tune(source, "m=4/13", trials=2, try_configs="x=7")
    assert [row["config"]["x"] for row in cluster.searched if "13" in row["shape"]] == [0, 7]
    assert warm.baseline_ns and odd.baseline_ns is None and warm.checked_against == "default"
    for part in ("m=4: --try x=7 was left out", "no odd sizes", "no reference"):
        assert part in " ".join(cluster.notes)
    pasted = json.dumps([warm.to_dict()])
    options = ["--shape", "m=4", "--trials", 1, *server]
    [cold] = inline.json("tune", source, "--timing", "cold", "--try", pasted, *options)
    assert (warm.timing, cold["timing"]) == ("wall", "wall-cold")
    assert (
        "Choose warm or cold"
        in inline("tune", source, "--timing", "graph", *options, status=2).stderr
    )
    with pytest.warns(UserWarning, match="With (cold|warm) timing"):
        again = tw.recheck("rivalled", "m=4", server=cluster.address)
    assert [one.timing for one in again] == ["wall-cold", "wall"]
    assert all(one.verdict and one.baseline_ns for one in again)

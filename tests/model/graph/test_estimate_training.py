"""Which programs `graph train` learns run times from."""

import json

import pytest
from typer.testing import CliRunner

from support.graph_files import tuning_file
from support.timed_programs import chain, drawn, timed
from tilewright._cli.main import app
from tilewright_core.errors import InputError


def run(*arguments):
    return CliRunner().invoke(app, ["graph", *map(str, arguments)], catch_exceptions=False)


def train(*arguments):
    return run("train", *arguments, "--out", "m", "--steps", 1, "--json")


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["file,time_ns,group"]
    for i, program in enumerate(drawn(12, 0)):
        (tmp_path / f"{i}.hlo").write_text(chain(*program))
        rows.append(f"{i}.hlo,{timed(*program).time_ns},group{i // 3}")
    (tmp_path / "times.csv").write_text("\n".join(rows) + "\n")


def test_times_from_an_unknown_device_are_not_mixed_with_a_manifest(tmp_path):
    done = train("times.csv", tuning_file(tmp_path / "tiles.pb"))
    report = json.loads(done.stdout)
    assert (report["estimators"]["programs"], report["tile"]["graphs"]) == (12, 1)
    assert "manifests alone" in done.stderr
    assert "too few programs (12)" in run("estimate", "0.hlo", "--model", "m").stderr


def test_hold_out_keeps_whole_groups_from_training():
    done = train("times.csv", "--hold-out", 0.5)
    report = json.loads(done.stdout)["estimators"]
    assert report["held_out"] in (3, 6, 9) and report["programs"] == 12 - report["held_out"]
    assert "both trained on and held out" not in done.stderr
    with pytest.raises(InputError, match="--hold-out"):
        run("evaluate", "times.csv", "--model", "m")


def test_the_folder_of_a_manifest_asks_for_the_manifest(tmp_path):
    (tmp_path / "0.xplane.pb").write_bytes(b"\n\x7f\x01")
    with pytest.raises(InputError, match="give a manifest"):
        train(tmp_path)

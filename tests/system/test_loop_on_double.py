"""Capture, tune, export and run, of an unchanged script on the GPU's double."""

import json
import sys

import pytest

from support import ROOT
from support.gpu.nvml import uuid

pytest.importorskip("triton")
PROGRAM = "--", sys.executable, ROOT / "tests" / "support" / "replayed" / "loop.py"


def test_the_program_runs_with_the_winners_of_its_capture(inline, cli, gpu, tmp_path):
    shown = {"CUDA_VISIBLE_DEVICES": uuid(), "TRITON_CACHE_DIR": str(tmp_path / "triton")}
    before = json.loads(cli("capture", "--out", "work", *PROGRAM, env=shown).stdout)
    assert before["configs"]["grow"]["BLOCK"] == 64

    options = "--trials", 3, "--timing", "graph", "--builders", 1, "--no-ray"
    answers = {answer["kernel"]: answer for answer in inline.json("tune", "work", *options)}
    assert {row["status"] for row in inline.results()} == {"ok"}
    assert all(answer["confirmed"] for answer in answers.values())
    assert answers["pick"]["speedup"] > 1.05  # In the double's model, one warp is the slowest.
    inline("export", "work", "--format", "winners", "--out", "winners.json")

    done = cli("run", "--winners", "winners.json", *PROGRAM, env=shown)
    after = json.loads(done.stdout)
    assert after["sum"] == before["sum"] and "2 hits, 0 misses" in done.stderr
    assert after["configs"]["pick"] != before["configs"]["pick"]
    for name, config in after["configs"].items():
        assert all(
            answers[name]["config"].get(key, value) == value for key, value in config.items()
        )

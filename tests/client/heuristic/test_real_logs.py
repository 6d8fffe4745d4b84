import io
import itertools
import json
import zipfile

import pytest

from support import ROOT

LOG = ROOT.parent / "shared" / "data" / "autoheuristic" / "pad_mm_a100_data.zip"


@pytest.mark.skipif(not LOG.exists(), reason="AutoHeuristic's logs are not in ../shared")
@pytest.mark.system
def test_a_part_of_the_pad_mm_log(run, tmp_path):
    with zipfile.ZipFile(LOG) as archive, archive.open("pad_mm_a100_data.txt") as log:
        part = "".join(itertools.islice(io.TextIOWrapper(log), 9002))
    (tmp_path / "log.txt").write_text(part)
    run(tmp_path, "import", "log.txt", "--format", "autoheuristic")
    test = json.loads(run(tmp_path, "heuristic", "pad_mm", "--out", "pad.py", "--json").stdout)[
        "test"
    ]
    assert test["shapes"] > 280
    # So few answers cannot resolve 1%: benchmarks/heuristics.py has the whole log.
    assert test["right"] >= 0.5 * test["shapes"] and test["wrong"] <= 0.03 * test["right"]
    assert test["forced_mean_slowdown"] < 0.02

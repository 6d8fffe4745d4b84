"""benchmarks/device.py: over made-up steps, and with a real one on the GPU's double."""

import json
import runpy
import subprocess
import sys

import psutil
import pytest

from support import ROOT, wait_for
from tilewright_core.target import Target
from tilewright_worker.devices import accelerators
from tilewright_worker.devices.slot import Slot

SCRIPT = ROOT / "benchmarks" / "device.py"


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["device.py", "--out", str(tmp_path / "out.json")])
    monkeypatch.setattr(sys, "path", [str(SCRIPT.parent), *sys.path])
    return runpy.run_path(str(SCRIPT))["main"].__globals__


def test_without_a_device_earlier_figures_are_kept(script, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(accelerators, "slots", list)
    (tmp_path / "out.json").write_text("earlier")
    script["TOOLS"] = ["pytest", "no-such-tool"]
    script["main"](tmp_path)
    missing, rest = capsys.readouterr().out.splitlines()
    assert "no-such-tool" in missing and "pytest" not in missing and "No GPU or TPU" in rest
    assert (tmp_path / "out.json").read_text() == "earlier"


def test_it_goes_on_past_a_failure_and_a_hang(script, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(accelerators, "slots", lambda: [Slot("gpu0", Target("cuda", "Made up"))])
    figure = {"name": "speed", "value": 0.5, "target": "at least 1", "met": False}
    found = json.dumps({"figures": [figure], "details": []})
    steps = {
        "fails": (30, f"import sys; open(sys.argv[-1], 'w').write({found!r}); sys.exit('why')"),
        "hangs": (0.1, "import time; time.sleep(60)"),
        "works": (30, "print('said')"),
    }
    script.update(HERE=tmp_path, STEPS={})
    for name, (seconds, code) in steps.items():
        (tmp_path / f"{name}.py").write_text(code)
        script["STEPS"][name] = ("cuda",), seconds, f"{name}.py"
    assert script["main"](tmp_path) == 1
    fails, hangs, works = json.loads((tmp_path / "out.json").read_text())["steps"].values()
    assert (fails["status"], fails["output"], fails["figures"]) == ("failed", "why\n", [figure])
    assert (hangs["status"], works["status"], works["output"]) == ("timeout", "ok", "said\n")
    printed = capsys.readouterr().out
    assert "| speed | 0.500 | at least 1 | MISSED |" in printed
    assert "| the step hangs | timeout | ok | MISSED |" in printed


def test_a_step_leaves_no_process_behind(script, tmp_path):
    def gone():
        try:
            return psutil.Process(int(step["output"])).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    code = "import subprocess; print(subprocess.Popen(['sleep', '60']).pid)"
    step = script["run"](["-c", code], 30, tmp_path / "log")
    assert step["status"] == "ok"
    wait_for(gone, 5)


@pytest.mark.system
def test_a_rehearsal_says_that_its_figures_are_modelled(tmp_path):
    pytest.importorskip("triton")
    command = [sys.executable, SCRIPT, "--double", "--only", "modes"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "no device's" in done.stdout, done.stderr
    [path] = (tmp_path / "build").iterdir()
    found = json.loads(path.read_text())
    step = found["steps"]["modes"]
    assert (path.name, found["modelled"], step["status"]) == ("double.json", True, "ok"), step
    assert len(step["figures"]) == 4
    for figure in step["figures"]:
        assert figure["name"].startswith("modelled: ") and 0.8 < figure["value"] < 1.25

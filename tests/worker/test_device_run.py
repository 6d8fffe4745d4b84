"""benchmarks/device.py, over a made-up GPU and made-up steps."""

import json
import runpy
import sys

import psutil
import pytest

from support import ROOT, wait_for
from tilewright_core.target import Target
from tilewright_worker.devices import accelerators
from tilewright_worker.devices.slot import Slot


@pytest.fixture
def device(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["device.py", "--out", str(tmp_path / "out.json")])
    monkeypatch.setattr(sys, "path", list(sys.path))
    return runpy.run_path(str(ROOT / "benchmarks" / "device.py"))["main"].__globals__


def test_without_a_device_earlier_figures_are_kept(device, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(accelerators, "slots", list)
    (tmp_path / "out.json").write_text("earlier")
    device["main"]()
    assert "No GPU or TPU" in capsys.readouterr().out
    assert (tmp_path / "out.json").read_text() == "earlier"


def test_a_failed_step_is_recorded_and_the_rest_still_run(device, tmp_path, monkeypatch):
    monkeypatch.setattr(accelerators, "slots", lambda: [Slot("gpu0", Target("cuda", "H100"))])
    device.update(HERE=tmp_path, TEST_TOOLS={"no_such_module": "a-tool"})
    (tmp_path / "triton_peers.py").write_text("raise SystemExit(3)")
    (tmp_path / "smm_cuda_peers.py").write_text("import sys; open(sys.argv[-1], 'w').write('[1]')")
    with pytest.raises(SystemExit) as stop:
        device["main"]()
    steps = json.loads((tmp_path / "out.json").read_text())["steps"]
    assert stop.value.code and "a-tool" in steps.pop("tests")["status"]
    assert [(step["status"], step["figures"]) for step in steps.values()] == [(3, None), (0, [1])]


def test_a_step_leaves_no_process_behind(device, tmp_path):
    def gone():
        try:
            return psutil.Process(int(note.read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    note = tmp_path / "pid"
    code = f"import subprocess as s; open('{note}', 'w').write(str(s.Popen(['sleep', '60']).pid))"
    assert device["run"](["-c", code], 30)["status"] == 0
    wait_for(gone, 5)
    assert device["run"](["-c", "import time; time.sleep(60)"], 0.1)["status"] == "timeout"

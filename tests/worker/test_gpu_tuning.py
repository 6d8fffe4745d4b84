"""`tune`, through the real discovery, backend and timers, on the GPU's double."""

import threading

import pynvml
import pytest

from support import gpu as double
from support import kernel
from support.gpu import nvml
from support.gpu.model import THROTTLED


def test_the_command_finds_the_winner_for_a_cold_cache(inline, gpu):
    [answer] = inline.json("tune", kernel("on_gpu"), "--shape", "n=4096", "--no-ray")
    assert (answer["device"], answer["timing"]) == (double.NAME, "events-cold-l2")
    assert answer["config"] == {"way": "streamed"}


def test_a_graph_has_another_winner_and_what_it_cannot_hold_harms_nothing(gpu_cluster):
    [answer] = gpu_cluster.tune(kernel("on_gpu:awkward"), "n=4096")
    assert (answer.timing, answer.config) == ("graph-warm", {"way": "cached"})
    assert answer.confirmed and answer.baseline_ns is None
    failed = {row["config"].get("way", "baseline"): row for row in gpu_cluster.failed}
    assert {way: row["status"] for way, row in failed.items()} == {
        "waits": "invalid",
        "baseline": "invalid",
    }
    assert "not permitted when stream is capturing" in failed["waits"]["message"]
    assert "on_gpu.py, line" in failed["waits"]["message"]


def test_no_sample_is_kept_from_a_throttled_gpu(gpu_cluster, tmp_path):
    """The kernel's file throttles the GPU in the middle of a sample."""
    done, asked = threading.Event(), tmp_path / "asked"

    def throttle_when_asked():
        while not asked.exists() and not done.wait(0.01):
            pass
        nvml.throttle(gpu_cluster.nvml, pynvml.nvmlClocksEventReasonHwThermalSlowdown)
        asked.unlink(missing_ok=True)
        done.wait(1)
        nvml.throttle(gpu_cluster.nvml, 0)

    (thread := threading.Thread(target=throttle_when_asked)).start()
    try:
        shape = {"n": 4096, "asked": str(asked)}
        [answer] = gpu_cluster.tune(kernel("on_gpu:heating"), shape, timing="graph-cold")
    finally:
        done.set()
        thread.join()
    assert (answer.timing, answer.config) == ("graph-cold", {"way": "streamed"})
    assert not gpu_cluster.failed and (tmp_path / "asked.once").exists()
    assert answer.baseline_ns == pytest.approx(7_600, rel=0.1)
    streamed = [row for row in gpu_cluster.rows if row["config"] == answer.config]
    assert max(row["median_ns"] for row in streamed) < 10_600 * (1 + THROTTLED) / 2

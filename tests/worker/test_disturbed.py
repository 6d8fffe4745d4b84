"""Jobs on the GPU's double, while it is throttled or another process uses it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tilewright as tw
from support import kernel, query, wait_for
from support.fleet import given_back
from support.gpu import nvml
from support.serving import serving
from tilewright_worker.agent import disturbances, loop
from tilewright_worker.child import stopping
from tilewright_worker.devices import accelerators, monitor

pytestmark = pytest.mark.system


def assert_undisturbed(db):
    """The double runs much slower while it is disturbed."""
    rows = query(db, "SELECT config, status, median_ns FROM results")
    assert {row["status"] for row in rows} == {"ok"}
    best = [row["median_ns"] for row in rows if "best" in row["config"]]
    assert best and max(best) < 25_000


def test_a_disturbed_gpu_leaves_service_and_comes_back(gpu, inline, monkeypatch):
    monkeypatch.setattr(monitor, "_PATIENCE_S", 0.05)
    monkeypatch.setattr(disturbances, "_DISTURBED_S", 0.0)
    monkeypatch.setattr(loop, "_PROBE_S", 0.1)
    monkeypatch.setattr(loop, "_WAIT_S", 0.1)
    with ThreadPoolExecutor() as pool, serving(inline.db, accelerators.slots(), [{}]) as server:
        shape, at = {"by": "process", "patience_ms": 50}, server.address
        job = pool.submit(tw.tune, kernel("disturbed"), shape, server=at, strategy="exhaustive")
        cause = "Another process (pid 5000000) is using the GPU"
        wait_for(lambda: cause in str(query(inline.db, "SELECT message FROM jobs")))
        [listed] = inline.json("workers", "--list", "--server", at)
        assert cause in listed["trouble"] and len(given_back(inline.db)) == 1
        nvml.processes(gpu, {})
        [answer] = job.result(60)
    assert answer.config == {"way": "best"} and answer.confirmed
    assert_undisturbed(inline.db)


def test_tune_says_why_it_waits_and_blames_no_config_for_a_hog(gpu, cli):
    shape = "by=hog,patience_ms=50"
    command = cli.start("tune", kernel("disturbed"), "--shape", shape, "--no-ray", "--workers", 1)
    said = next(line for line in command.stderr if "Waiting for that to end" in line)
    assert "(pid 5000000) is using the GPU" in said
    nvml.processes(gpu, {})
    assert "best" in cli.finish(command).stdout
    assert_undisturbed(cli.db)


def test_bench_waits_as_a_worker_does(gpu, caplog):
    with ThreadPoolExecutor() as pool:
        job = pool.submit(tw.bench, kernel("disturbed"), "by=process,patience_ms=50", "way=best")
        wait_for(lambda: job.done() or "Waiting for that to end" in caplog.text)
        nvml.processes(gpu, {})
        best, default = job.result(60)
    assert "(pid 5000000)" in caplog.text and best.median_ns < 25_000 and default.status == "ok"


def test_a_wait_for_a_hot_gpu_counts_towards_no_timeout(gpu, tmp_path, caplog):
    db, shape = tmp_path / "a.db", {"by": "heat", "patience_ms": 60_000}
    with ThreadPoolExecutor() as pool, serving(db, accelerators.slots(), [{}]) as server:
        job = pool.submit(tw.tune, kernel("disturbed"), shape, server=server.address, timeout=2)
        wait_for((gpu / "disturbed").exists)
        time.sleep(3)
        nvml.throttle(gpu, 0)
        [answer] = job.result(60)
    assert answer.config == {"way": "best"} and "Waiting for that" not in caplog.text
    rows = query(db, "SELECT samples_ns FROM results WHERE phase = 'search'")
    assert all(len(json.loads(row["samples_ns"])) >= stopping.MIN_TURNS for row in rows)
    assert_undisturbed(db)

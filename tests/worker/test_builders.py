"""The compile stage, and devices that fail."""

import json
import os
import pickle
import threading
from dataclasses import replace
from unittest import mock

import pytest

import tilewright as tw
from support import kernel, query, wait_for
from support.cores import own_slot
from support.serving import serving
from tilewright_core.target import Target
from tilewright_core.trial import Lease, TrialKind
from tilewright_worker.agent import loop
from tilewright_worker.agent.device_queue import DeviceQueue
from tilewright_worker.child.watched_config import WatchedConfig
from tilewright_worker.devices import discovery, lock
from tilewright_worker.sandbox.binaries import Binary, BinaryCache
from tilewright_worker.sandbox.faults import Abandoned

# Stands in for a device that has stopped working, for as long as a file exists.
BROKEN_DEVICE = """
import os
from tilewright_worker.backends.cpu import Cpu
def self_test(self):
    assert not os.path.exists(os.environ["BROKEN"]), "uncorrectable ECC error"
Cpu.self_test = self_test
"""


def entries(log, stage):
    return [e for e in map(json.loads, log.read_text().splitlines()) if e["stage"] == stage]


@pytest.mark.parametrize("flags", [["--no-ray"], []], ids=["processes", "ray"])
def test_builders_compile_together_and_apart_from_the_timing_process(cli, tmp_path, flags):
    log = tmp_path / "log"
    (tmp_path / "s.json").write_text(json.dumps({"log": str(log), "build_s": 0.6, "faults": True}))
    shape = ("--shapes", "s.json", "--strategy", "exhaustive", "--builders", 3)
    [answer] = cli.json("tune", kernel("staged"), *shape, *flags)
    compiles, runs = entries(log, "compile"), entries(log, "run")
    assert answer["config"]["x"] == 2
    assert sorted(e["x"] for e in compiles if e["x"] != 4) == [x for x in range(12) if x != 4]
    assert not {e["pid"] for e in compiles} & {e["pid"] for e in runs}
    assert max(sum(o["from"] <= e["from"] < o["to"] for o in compiles) for e in compiles) >= 2
    assert {e["sees"] for e in compiles} == {""}
    assert not {3, 4} & {e["x"] for e in runs}
    failed = {json.loads(r["config"])["x"]: r for r in cli.results("status != 'ok'")}
    assert {x: row["status"] for x, row in failed.items()} == {3: "invalid", 4: "crash"}
    assert "shared memory" in failed[3]["message"] and not cli.processes()


def test_identical_binaries_cost_one_trial_for_each_way_of_launching_them(cluster):
    [answer] = cluster.tune(kernel("doubled"), {}, trials=3)
    timed = [row["config"] for row in cluster.searched if row["samples_ns"] != "[]"]
    assert [(config["tile"], config["grid"]) for config in timed] == [(2, 1), (2, 2), (4, 1)]
    assert (answer.trials, len(cluster.searched)) == (3, 5)
    assert "same kernel as grid=2,tile=2,unused=0" in cluster.searched[3]["message"]
    assert all(row["config"] in timed for row in cluster.rows if row["phase"] == "confirm")


@pytest.mark.parametrize(
    "use",
    [dict, lambda c: {**c}, lambda c: dict(**c), json.dumps, str, pickle.dumps, lambda c: c | {}],
)
def test_any_look_at_the_whole_config_counts_as_reading_all_of_it(use):
    config = WatchedConfig({"a": 1, "b": 2}, reads := set())
    assert (config["a"], config.get("c"), reads) == (1, None, {"a"})
    use(config)
    assert reads == {"a", "b"}


def test_the_cache_drops_what_was_used_longest_ago():
    cache, lease = BinaryCache(35_000), Lease(0, 0, TrialKind.SEARCH, "k", "", ({},), 1, 1)
    for x in range(5):
        cache.put(lease, {"x": x}, Binary(bytes(10_000), 0))
        cache.get(lease, {"x": 0})
    assert [x for x in range(5) if cache.get(lease, {"x": x})] == [0, 3, 4]


def test_compile_reports_each_config_and_runs_none(cli, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps({"log": str(tmp_path / "log"), "faults": True}))
    found = cli.json(
        "compile", kernel("staged"), "--target", "cpu", "--shapes", "s.json", "--trials", 99
    )
    failed = {one["config"]["x"]: one["status"] for one in found if one["status"] != "ok"}
    assert len(found) == 12 and found[0]["config"]["x"] == 0
    assert failed == {3: "invalid", 4: "crash"}
    assert not entries(tmp_path / "log", "run") and not cli.db.exists()


@pytest.mark.parametrize(
    ("name", "target", "words"),
    [
        ("sleepy", "cpu", "declares no compile="),
        ("sleepy", "cuda:90", "runs on cpu, not on cuda"),
        ("sleepy", "cuda", "is not a target"),
    ],
)
@pytest.mark.system
def test_compile_explains_what_it_cannot_do(inline, name, target, words):
    done = inline("compile", kernel(name), "--target", target, "--shape", "n=4", status=2)
    assert words in done.stderr


def test_a_failed_device_is_taken_out_of_service_until_it_recovers(
    cli, inline, tmp_path, monkeypatch
):
    monkeypatch.setattr(loop, "_PROBE_S", 0.0)
    monkeypatch.setattr(loop, "_WAIT_S", 0.2)
    (tmp_path / "sitecustomize.py").write_text(BROKEN_DEVICE)
    broken = tmp_path / "broken"
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = {"PYTHONPATH": paths, "BROKEN": str(broken)}
    (tmp_path / "s.json").write_text(
        json.dumps({"log": str(tmp_path / "log"), "kills": str(broken)})
    )
    with serving(cli.db, [own_slot()], [environment]) as server:
        at = ("--server", server.address)
        client = cli.start(
            "tune", kernel("staged"), "--shapes", "s.json", "--strategy", "exhaustive", *at
        )
        wait_for(lambda: server.coordinator.workers()[0].trouble)
        listed = inline("workers", "--list", *at).stdout
        assert "out of service" in listed and "It failed a known-good kernel" in listed
        wait_for(lambda: "ECC error" in inline.json("jobs", "show", 1, *at)["message"])
        assert len(cli.results()) == 6
        broken.unlink()
        cli.finish(client)
    assert [row["config"] for row in cli.results("status != 'ok'")] == ['{"x": 5}']
    assert len(cli.results()) == 12


@pytest.mark.system
def test_a_mixed_fleet_serves_one_model_or_each(tmp_path):
    slot = own_slot()
    slots = [replace(slot, target=replace(slot.target, device=name)) for name in ("Alpha", "Beta")]
    options = {"trials": 3, "strategy": "exhaustive"}
    with serving(tmp_path / "a.db", slots, [{}, {}]) as server:
        [one] = tw.tune(kernel("sleepy"), "n=9", device="bet", server=server.address, **options)
        each = tw.tune(kernel("sleepy"), "n=9", device="each", server=server.address, **options)
    assert one.device == "Beta" and one in each
    assert sorted(answer.device for answer in each) == ["Alpha", "Beta"]
    rows = query(tmp_path / "a.db", "SELECT device FROM results WHERE phase = 'search'")
    assert [row["device"] for row in rows] == ["Beta"] * 3 + ["Alpha"] * 3


def test_a_tpu_stays_locked_for_as_long_as_its_child_lives(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_FOLDER", tmp_path)
    slot = replace(discovery.cpu_slots()[0], target=Target("tpu"), lock="tpu0")
    events = []
    owner = DeviceQueue(slot, lambda: events.append("child ended"))
    with owner.turn("shape"):
        pass

    def rival():
        with lock.holding(slot.locks):
            events.append("rival got it")

    (thread := threading.Thread(target=rival)).start()
    thread.join(0.3)
    owner.rest(0)
    thread.join()
    assert events == ["child ended", "rival got it"]


def test_a_wait_for_a_device_can_be_abandoned_and_leaves_it_free(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_FOLDER", tmp_path)
    abandoned = threading.Event()
    with lock.holding(["gpu0"]):
        threading.Timer(0.2, abandoned.set).start()
        with pytest.raises(Abandoned), lock.holding(["gpu0"], abandoned=abandoned):
            pytest.fail("two holders at once")
    with lock.holding(["gpu0"], abandoned=threading.Event()):
        pass


@pytest.mark.parametrize("is_own", [False, True])
def test_a_long_wait_for_another_process_is_said_once(tmp_path, monkeypatch, caplog, is_own):
    for name, value in {"_FOLDER": tmp_path, "_LONG_WAIT_S": 0.0, "_said_at": {}}.items():
        monkeypatch.setattr(lock, name, value)
    abandoned = mock.Mock(**{"is_set.side_effect": [False, False, True]})
    with lock.holding(["gpu0"]):
        if not is_own:
            monkeypatch.setattr(lock, "_held", [])
        with pytest.raises(Abandoned), lock.holding(["gpu0"], abandoned=abandoned):
            pytest.fail("two holders at once")
    assert caplog.text.count("Waiting for gpu0, which another") == (not is_own)

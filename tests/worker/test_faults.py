"""Bad kernels, through a real server, worker and child."""

import os
from contextlib import nullcontext, suppress
from functools import partial

import psutil
import pytest

import tilewright as tw
from support import kernel
from tilewright_worker.backends.cpu import Cpu
from tilewright_worker.child.blame import explain
from tilewright_worker.child.comparison import Comparison
from tilewright_worker.child.placement import MovableWorkload
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers.wall import WallTimer

AT_ONCE = {
    "build": ("compile_error", "cannot build this (faulty.py, line"),
    "bad_c": ("compile_error", "nonsense"),
    "invalid": ("invalid", "too many registers"),
    "segfault": ("crash", "SIGSEGV"),
    "exit": ("crash", "status 3"),
    "sys_exit": ("crash", "Exited"),
    "raise": ("crash", "[bold]no? luck'; DROP TABLE jobs; --"),
    "flood": ("crash", "Flooded"),
    "no_callable": ("compile_error", "must return the callable"),
    "wrong": ("wrong_result", "1 of 64 elements"),
    "nan": ("wrong_result", "NaN"),
    "stale": ("wrong_result", "64 of 64 elements"),
    "empty": ("wrong_result", "elements"),
    "nothing": ("wrong_result", "Returned nothing"),
    "short": ("wrong_result", "shape (63,)"),
}
"""The faults that show at the first calls and leave nothing behind, so that one job holds all."""


@pytest.fixture(scope="module")
def one_job(cluster):
    [answer] = cluster.tune(kernel("faulty:each_fault"), {"faults": " ".join(AT_ONCE)})
    return answer, cluster.searched, cluster.failed


@pytest.mark.parametrize("fault", AT_ONCE)
def test_a_bad_config_costs_one_trial_and_never_wins(one_job, fault):
    answer, searched, failures = one_job
    [failed] = [row for row in failures if row["config"]["fault"] == fault]
    status, words = AT_ONCE[fault]
    assert (failed["config"]["x"], failed["status"], failed["median_ns"]) == (7, status, None)
    assert words in failed["message"]
    assert sorted(r["config"]["x"] for r in searched if r["config"]["fault"] == fault) == [1, 7]
    assert answer.confirmed and answer.config["x"] != 7


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("leak", "crash", "Leaks memory"),
        ("poison", "crash", "Broke its process"),
        ("poison_late", "crash", "Broke its process"),
        ("slow_leak", "crash", "Leaks memory"),
        ("poison_builds", "crash", "Broke its process"),
        ("wrong_later", "wrong_result", "1 of 64 elements"),
    ],
)
def test_nor_does_one_that_fails_late_or_harms_its_process(cluster, fault, status, words):
    [answer] = cluster.tune(kernel("faulty"), {"fault": fault})
    [failed] = cluster.failed
    assert (failed["config"], failed["status"], failed["median_ns"]) == ({"x": 7}, status, None)
    assert words in failed["message"]
    assert sorted(row["config"]["x"] for row in cluster.searched) == list(range(1, 11))
    assert answer.confirmed and answer.config != {"x": 7}


def test_the_same_config_wins_when_it_behaves(cluster):
    [answer] = cluster.tune(kernel("faulty"), {"fault": "none"})
    assert answer.config == {"x": 7} and not cluster.failed
    assert 1 < answer.speedup_low <= answer.speedup <= answer.speedup_high


@pytest.mark.parametrize("detach", [False, True])
def test_a_hung_config_is_killed_with_its_own_child(cluster, tmp_path, detach):
    shape = {"fault": "hang", "detach": detach, "log": str(tmp_path / "pids")}
    cluster.tune(kernel("faulty"), shape, timeout=2)
    assert [(row["config"], row["status"]) for row in cluster.failed] == [({"x": 7}, "timeout")]
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 2 and not any(psutil.pid_exists(int(pid)) for pid in pids)

    cluster.tune(kernel("faulty"), shape, timeout=2)
    assert not cluster.rows
    cluster.tune(kernel("faulty"), shape, timeout=2.1)
    assert [row["config"] for row in cluster.searched] == [{"x": 7}]


def test_memory_stays_bounded_when_every_build_leaks(cluster, tmp_path):
    shape = {"fault": "hoard_at_build", "guilty": "all", "log": str(tmp_path / "held")}
    [answer] = cluster.tune(kernel("faulty"), shape, trials=2)
    assert answer.confirmed
    [answer] = cluster.tune(kernel("faulty"), shape, trials=3)
    held = list(map(int, (tmp_path / "held").read_text().split()))
    assert answer.confirmed and not cluster.failed
    assert len(held) > 12 and max(held) <= 8


def test_a_leak_in_every_call_blames_no_config(cluster):
    [answer] = cluster.tune(kernel("faulty"), {"fault": "leak", "guilty": "all"}, trials=3)
    assert answer.confirmed and not cluster.failed
    assert all("Leaks memory" in row["message"] for row in cluster.searched)


def test_a_failing_default_leaves_a_winner_without_a_speedup(cluster):
    [answer] = cluster.tune(kernel("faulty"), {"fault": "segfault", "guilty": 1})
    assert answer.confirmed and answer.median_ns and not answer.is_default
    assert (answer.default_ns, answer.speedup) == (None, None)
    [note] = cluster.notes
    assert "The default failed" in note and "SIGSEGV" in note


def test_rounds_go_on_when_every_config_fails(cluster):
    [answer] = cluster.tune(
        kernel("faulty"), {"fault": "invalid", "guilty": "all"}, strategy="model"
    )
    assert answer.config is None and answer.trials == 10
    [note] = cluster.notes
    assert "All 10 configs failed (10 invalid)" in note


def test_a_skipped_tail_is_wrong_and_the_message_has_its_size(cluster):
    cluster.tune(kernel("sums"), {"k": 384})
    by_config = {(r["config"]["tile"], r["config"]["skip"]): r for r in cluster.searched}
    assert by_config[128, 0]["status"] == "ok"
    assert by_config[256, 0]["status"] == "wrong_result"
    assert "relative error" in by_config[256, 0]["message"]


def test_one_shape_in_two_layouts_has_two_answers(cluster):
    answers = cluster.tune(kernel("sums"), "k=256,layout=C/F", trials=1)
    assert [answer.shape["layout"] for answer in answers] == ["C", "F"]
    assert all(answer.confirmed for answer in answers) and len(cluster.searched) == 2


def test_a_process_that_has_lost_its_parent_is_killed_too(cluster, tmp_path):
    cluster.tune(kernel("faulty"), {"fault": "stray", "log": str(tmp_path / "pids")})
    pids = (tmp_path / "pids").read_text().split()
    assert pids
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            assert psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("guilty", ["7", "all"])
def test_a_failure_of_the_machine_is_not_held_against_a_config_for_ever(cluster, tmp_path, guilty):
    shape = {"fault": "unless_fixed", "guilty": guilty, "log": str(tmp_path / "fixed")}
    cluster.tune(kernel("faulty"), shape, trials=7)
    (tmp_path / "fixed").touch()
    if guilty == "7":
        cluster.tune(kernel("faulty"), shape, trials=7)
        assert not cluster.rows
    [answer] = cluster.tune(kernel("faulty"), shape, trials=7, retry_failed=guilty == "7")
    assert answer.confirmed and {"x": 7} in [row["config"] for row in cluster.searched]
    assert cluster.tune(kernel("faulty"), shape, trials=7) == [answer] and not cluster.rows


def test_a_winner_lost_to_a_short_timeout_comes_back_under_a_longer(cluster, tmp_path):
    shape = {"fault": "slow_build", "log": str(tmp_path / "slow")}
    assert cluster.tune(kernel("faulty"), shape, trials=7)[0].config == {"x": 7}
    (tmp_path / "slow").touch()
    assert cluster.tune(kernel("faulty"), shape, timeout=0.25)[0].config != {"x": 7}
    assert cluster.tune(kernel("faulty"), shape)[0].config == {"x": 7}


def leaky_comparison(monkeypatch, grown_by):
    """Each call of config x grows a made-up process by `grown_by[x]`."""
    resident, target = [0], tw.Target("cpu")
    monkeypatch.setattr("tilewright_worker.child.candidate._resident_bytes", lambda: resident[0])
    monkeypatch.setattr(WallTimer, "most_repeats", 1)
    monkeypatch.setattr(os, "pwrite", lambda *_: None)

    @tw.kernel(
        space={"x": [0, 1]}, default={"x": 0}, inputs=lambda shape, rng: rng.random(), reference=abs
    )
    def leaky(shape, config):
        def run(value):
            resident[0] += grown_by[config["x"]]
            return value

        return run

    workload = MovableWorkload(leaky, {}, Cpu(target))
    comparison = Comparison(leaky, {}, target, workload, WallTimer(), 0, False)
    for config in PAIR:
        comparison.add(config, partial(leaky.build, {}, config), set())
        comparison.check(config)
    return comparison


PAIR = [{"x": 1}, {"x": 0}]


@pytest.mark.parametrize("step", ["time_paired", "compare"])
@pytest.mark.parametrize("shared", [True, False])
def test_a_leak_is_shared_though_one_config_has_had_more_samples(monkeypatch, step, shared):
    """Retakes on a busy core bring one config to the threshold long before its rival."""
    comparison = leaky_comparison(monkeypatch, [shared * 2**22, 2**22])
    comparison.block(PAIR[:1], 4, [1])
    last = {"budget_s": 10} if step == "time_paired" else {"leaks": True}
    with nullcontext() if shared else pytest.raises(Fault, match="Leaks memory"):
        getattr(comparison, step)(PAIR, **last)


@pytest.mark.parametrize(
    "advice",
    [
        "Search for `cudaErrorIllegalAddress' in https://example.com for more information.\nMore.",
        "HIP kernel errors might be asynchronously reported at some other API call.\nMore.",
    ],
)
def test_an_error_from_a_gpu_comes_without_torchs_advice_on_debugging(advice):
    error = RuntimeError(f"CUDA error: an illegal\naccess\n{advice}\n")
    assert explain(error) == "RuntimeError: CUDA error: an illegal access"

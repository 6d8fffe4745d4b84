"""The choice of a backend and a timing mode, and the timers that need no GPU."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

import tilewright as tw
from support.kernels.sleepy import sleepy
from tilewright_core.timing_modes import MODES
from tilewright_worker.backends import BACKENDS
from tilewright_worker.child.usage import Usage
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import TIMERS, open_timer, timing_mode, wall_cold


def test_every_mode_has_a_timer_and_every_backend_a_mode():
    assert set(TIMERS) == set(MODES)
    assert set(BACKENDS) == {mode.backend for mode in MODES.values()}


@pytest.mark.parametrize(
    ("backend", "kind", "stored"),
    [
        ("", "cpu", "wall"),
        ("", "cuda", "events-cold-l2"),
        ("", "hip", "events-cold-l2"),
        ("jax", "cuda", "wall-awaited"),
        ("jax", "tpu", "wall-awaited"),
    ],
)
def test_modes_keep_the_names_that_results_are_stored_under(backend, kind, stored):
    assert timing_mode(replace(sleepy, backend=backend), tw.Target(kind)) == stored


@pytest.mark.parametrize("backend", ["torch", "gpu", ["jax"]])
def test_an_unknown_backend_is_refused_with_those_that_there_are(backend):
    with pytest.raises(tw.InputError, match="is not known; give 'jax', or leave it out"):
        timing_mode(replace(sleepy, backend=backend), tw.Target("cpu"))


def test_the_eviction_follows_the_cores_caches_and_is_bounded(tmp_path):
    for core, sizes in enumerate([(48, 1024, 8192), (48, 2048, 491520)]):
        for index, size in enumerate(sizes):
            (folder := tmp_path / f"cpu{core}/cache/index{index}").mkdir(parents=True)
            (folder / "size").write_text(f"{size}K\n")
    found = [wall_cold.eviction_bytes(core, tmp_path) for core in range(3)]
    assert found == [2 * 9264 * 1024, 256 * 2**20, 64 * 2**20]


def test_a_cold_call_is_judged_by_its_own_preemptions_and_not_the_evictions(monkeypatch):
    monkeypatch.setattr(wall_cold, "eviction_bytes", lambda core: 4096)
    timer, switches, log = open_timer("wall-cold"), [0], []

    def lose_core():
        switches[0] += 1

    def now():  # Each loss of the core takes a second.
        return Usage(float(switches[0]), 0.0, 0.0, switches[0])

    monkeypatch.setattr(Usage, "now", now)
    timer._lines = SimpleNamespace(sum=lambda: (lose_core(), log.append("evict")))
    timer.time_ns(lambda: log.append("call"), 2, lambda: log.append("reset"))
    assert log == ["evict", "call", "reset"] * 2 and not timer.usage.preempted
    timer.time_ns(lose_core, 3, None)
    assert timer.usage.preempted
    calls = iter([lose_core, int, lose_core])
    timer.time_ns(lambda: next(calls)(), 3, None)
    assert not timer.usage.preempted


def trace(planes):
    def line(name, spans):
        events = [SimpleNamespace(start_ns=start, end_ns=end) for start, end in spans]
        return SimpleNamespace(name=name, events=events)

    return SimpleNamespace(
        planes=[
            SimpleNamespace(name=name, lines=[line(*item) for item in lines.items()])
            for name, lines in planes.items()
        ]
    )


def test_a_devices_work_counts_once_and_the_hosts_not_at_all():
    from tilewright_worker.timers.profiler import busy_ns

    host = {"/host:CPU": {"python": [(0, 1000)]}}
    streams = {"Stream #7(Compute)": [(10, 20), (50, 60)], "Stream #8(MemcpyD2D)": [(15, 25)]}
    gpu = {"/device:GPU:0": streams | {"XLA Modules": [(10, 60)], "CUPTI overhead": [(70, 90)]}}
    tpu = {"/device:TPU:0": {"XLA Modules": [(0, 40)], "XLA Ops": [(5, 30)], "Steps": [(0, 99)]}}
    assert busy_ns(trace(host | gpu), "gpu") == 25
    assert busy_ns(trace(host | tpu), "tpu") == 40
    assert busy_ns(trace(host), "gpu") == 0


def test_the_profiler_reads_jaxs_work_and_not_the_hosts():
    import jax

    timer, x = open_timer("profiler"), jax.numpy.ones((64, 64))
    square = jax.jit(lambda a: a @ a)
    square(x)

    def call():
        time.sleep(0.05)
        return square(x)

    started = time.perf_counter_ns()
    time_ns = timer.time_ns(call, 1, None)
    assert 0 < time_ns < time.perf_counter_ns() - started - 50e6
    with pytest.raises(Fault, match="saw no work"):
        timer.time_ns(lambda: x, 1, lambda: jax.block_until_ready(square(x)))

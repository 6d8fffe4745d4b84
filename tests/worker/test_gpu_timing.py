"""The GPU's timers, on the double's modelled clock."""

import itertools
import os
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch

import tilewright as tw
from support import gpu
from support.gpu import model
from support.gpu.confirming import TARGET, OneProcess, race
from support.kernels.on_gpu import elsewhere, waits
from tilewright_core.trial import Status
from tilewright_worker.backends import open_backend
from tilewright_worker.child.baseline import Baseline
from tilewright_worker.child.candidate import Candidate
from tilewright_worker.child.placement import MovableWorkload
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import events, open_timer, timing_mode
from tilewright_worker.timers.events_cold_l2 import ColdEventTimer

MODES = ["cold", "warm", "graph", "graph-cold"]
GRAPHS = MODES[2:]
AROUND_US = model.GAP_US + model.EVENT_US
"""What two events read around a kernel that takes no time."""

pytestmark = pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")


def qualified(timing, function, n=512, **declared):
    options = {
        "inputs": lambda shape, rng: rng.standard_normal(n, "float32"),
        "reference": lambda x: x * 2,
    }
    kernel = tw.kernel(space={"x": [0]}, default={"x": 0}, device="gpu", **options | declared)(
        lambda shape, config: function
    )
    workload = MovableWorkload(kernel, {}, open_backend(kernel, TARGET))
    timer = open_timer(timing_mode(kernel, TARGET, timing))
    make = (lambda: Baseline(kernel)) if kernel.baseline else (lambda: function)
    candidate = Candidate(make, workload, timer, TARGET, judged=not kernel.baseline)
    candidate.qualify()
    return candidate


def doubling(us, **costs):
    def run(x):
        out = torch.empty_like(x)
        gpu.spend(us, x, run=lambda: torch.mul(x, 2, out=out), **costs)
        return out

    return run


@pytest.mark.parametrize("timing", MODES)
@pytest.mark.parametrize("launch_us", [6, 300])
def test_a_mode_reads_its_state_of_the_cache_and_not_the_launch(device, timing, launch_us):
    candidate = qualified(timing, doubling(40, cold_us=80, launch_us=launch_us))
    wanted_us = 80 if "cold" in timing else 40
    assert [candidate.sample() / 1e3 for _ in range(3)] == pytest.approx([wanted_us] * 3, rel=0.12)


@pytest.mark.parametrize("timing", MODES)
def test_changed_inputs_are_restored_outside_the_timing(device, timing):
    seen = set()

    def run(x):
        memory = gpu.memory(x)
        gpu.spend(40, x, cold_us=80, run=lambda: (seen.add(float(memory[0])), x.mul_(2)))

    candidate = qualified(timing, run, inplace=[0])
    seen.clear()
    wanted_us = 80 if "cold" in timing else 40
    assert [candidate.sample() / 1e3 for _ in range(2)] == pytest.approx([wanted_us] * 2, rel=0.12)
    candidate.check_replay()
    candidate.renew()
    candidate.sample()
    assert len({value for value in seen if value == value}) == 1


@pytest.mark.parametrize("timing", MODES)
def test_the_devices_time_sizes_a_batch(device, timing):
    candidate, before = qualified(timing, doubling(50, launch_us=2000)), device.launches
    candidate.sample()
    assert 9 <= candidate._repeats <= 10 and device.launches - before < 60


def test_readings_do_not_lock_to_the_clocks_phase(monkeypatch):
    monkeypatch.setattr(model, "GAP_JITTER_US", 0)
    monkeypatch.setattr(model.Device, "_speed", lambda *_: 1)
    monkeypatch.setattr(events, "_EASING", 1)
    with gpu.installed(noise=0):
        clock = events.EventClock()
        # The step before each call makes the loop last a whole number of the clock's ticks.
        rest_us = 5.5 + 3 * model.GAP_US + 2 * model.EVENT_US + clock._lead / model.CLOCK_MHZ
        step = partial(gpu.spend, 500 * model.TICK_US - rest_us)
        read_us = clock.mean_ns(lambda: gpu.spend(5.5), 400, step) / 1e3
    assert read_us == pytest.approx(5.5 + AROUND_US, abs=0.08)


@pytest.mark.parametrize("l2_bytes", [2**18, 2**23])
def test_the_flush_follows_the_devices_cache(l2_bytes):
    with gpu.installed(l2_bytes=l2_bytes) as device:
        assert qualified("cold", doubling(40, cold_us=80)).sample() > 72_000
        assert device.peak_bytes < 2.5 * l2_bytes


@pytest.mark.parametrize("us", [30, 50_000])
def test_a_call_that_waits_for_the_gpu_is_timed_at_a_bounded_cost(device, us):
    timer, calls = ColdEventTimer(), []

    def call():
        calls.append(gpu.spend(us))
        torch.cuda.synchronize()

    for _ in range(3):
        assert timer.time_ns(call, 2, None) / 1e3 == pytest.approx(us, rel=0.1, abs=25)
    assert len(calls) <= (6 if us > 1000 else 15)
    started_us = device.host_us
    timer.time_ns(lambda: gpu.spend(30), 10, None)
    assert device.host_us - started_us < 3000


def test_copies_keep_strides_and_aliases_and_their_memory_is_bounded():
    def inputs(shape, rng):
        whole = torch.from_numpy(rng.standard_normal((128, 256), "float32"))
        return whole.T, whole[1:, ::2]

    met = {}

    def run(a, b):
        met[a.data_ptr()] = a.stride(), b.stride(), b.data_ptr() - a.data_ptr()
        return a * 2

    with gpu.installed(l2_bytes=2**15):
        qualified("graph-cold", run, inputs=inputs, reference=lambda a, b: a * 2)
    assert set(met.values()) == {((1, 256), (256, 2), 1024)}
    assert 2 < len(met) <= 32 * 2**15 // 2**17


@pytest.mark.parametrize("timing", GRAPHS)
def test_broadcast_arguments_and_results_are_captured(device, timing):
    candidate = qualified(
        timing,
        lambda x: doubling(40)(x[0]).expand(4, 512),
        inputs=lambda shape, rng: torch.randn(512, device="cuda").expand(4, 512),
    )
    assert candidate.sample() > 35_000


@pytest.mark.parametrize("timing", GRAPHS)
def test_a_call_that_cannot_be_captured_says_why(device, timing):
    with pytest.raises(Fault, match=r"--timing cold.*when stream is capturing") as caught:
        qualified(timing, waits)
    assert caught.value.status is Status.INVALID and not caught.value.harmless
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert qualified(timing, doubling(40)).sample() > 35_000


def half_elsewhere(x):
    return elsewhere(x) + 0


def constant_elsewhere(x):
    with torch.cuda.stream(torch.cuda.default_stream()):
        return torch.ones_like(x)


@pytest.mark.parametrize("timing", GRAPHS)
@pytest.mark.parametrize(
    ("function", "declared"),
    [
        (elsewhere, {}),
        (half_elsewhere, {}),
        (constant_elsewhere, {"reference": torch.ones_like}),
        (lambda x: elsewhere(x, x), {"inplace": [0]}),
        (doubling(5), {"baseline": elsewhere}),
        (doubling(5), {"baseline": lambda x: elsewhere(x, x)}),
    ],
)
def test_work_that_escapes_the_capture_is_never_timed(device, timing, function, declared):
    with pytest.raises(Fault, match="current_stream") as caught:
        qualified(timing, function, **declared)
    assert caught.value.status is Status.WRONG_RESULT


def test_a_graph_keeps_its_cublas_workspace_when_another_graph_ends(device):
    def like_cublas(x):
        space = device.workspaces.setdefault(device.queue, device.capture or object())
        private = space is device.capture

        def use():
            assert private or space in device.workspaces.values(), "illegal memory access"

        gpu.spend(1, run=use)
        return doubling(40)(x)

    timer, x = open_timer("graph-warm"), torch.ones(8, device="cuda")
    replays = []
    for call in [partial(like_cublas, x)] * 2:
        timer.warm_up(call)
        replays.append(timer.capture([call]))
    del replays[1]
    assert timer.time_ns(replays[0], 1, None) > 35_000


@pytest.mark.parametrize(("us", "checked"), [(30, True), (80, False)])
def test_only_a_clear_loser_is_spared_the_check_after_timing(device, us, checked):
    calls = itertools.count()

    @tw.kernel(
        space={"tires": [False, True]},
        default={"tires": False},
        device="gpu",
        inputs=lambda shape, rng: rng.standard_normal(512, "float32"),
        reference=lambda x: x * 2,
    )
    def tiring(shape, config):
        if config["tires"]:
            return lambda x: doubling(us)(x if next(calls) < 5 else -x)
        return doubling(40)

    configs = [{"tires": True}, {"tires": False}]
    with open(os.devnull, "w") as marker:
        process = OneProcess(tiring, "warm", marker.fileno(), 0)
        for config in configs:
            process.build_and_check(None, None, config)
        with pytest.raises(Fault, match="wrong") if checked else nullcontext():
            process.call("time_paired", 0, "", configs=configs, budget_s=10)


@pytest.mark.parametrize("declared", [{}, {"inplace": [0]}])
@pytest.mark.parametrize(("forks", "joins"), list(itertools.product([True, False], repeat=2)))
def test_a_finalists_own_stream_must_be_in_the_current_ones_order(device, forks, joins, declared):
    """The double computes at each launch, so this kernel acts out when it would really run."""
    side, main = torch.cuda.Stream(), torch.cuda.current_stream()
    given, settled, unfinished = [], [], []

    def when_the_host_waits():
        settled[:] = [x.copy() for x in given[-1:]]
        while unfinished:
            np.copyto(*unfinished.pop())

    def run(x):
        out = x if declared else torch.zeros_like(x)
        given.append(gpu.memory(x))
        for other in [main] if forks else [torch.cuda.Stream()] * 8:
            side.wait_stream(other)
        gpu.spend(40, stream=side)
        is_early = side.queue.free_us < main.queue.free_us
        unfinished.append((gpu.memory(out), 2 * (settled if is_early else given)[-1]))
        if joins:
            main.wait_stream(side)
            np.copyto(*unfinished.pop())
        return out

    device.slowed = when_the_host_waits
    candidate = qualified("cold", run, **declared)
    with nullcontext() if forks and joins else pytest.raises(Fault, match="current_stream"):
        candidate.check_streams()


@pytest.mark.parametrize("joins", [True, False])
def test_a_short_kernel_on_another_stream_cannot_outrun_the_check(device, joins):
    """Its result is there as soon as its stream has got as far as the current one is."""
    side, main, unfinished = torch.cuda.Stream(), torch.cuda.current_stream(), []

    def finish():
        while unfinished:
            np.copyto(*unfinished.pop())

    def run(x):
        out = torch.zeros_like(x)
        side.wait_stream(main)
        gpu.spend(2, stream=side)
        unfinished.append((gpu.memory(out), 2 * gpu.memory(x)))
        if joins:
            main.wait_stream(side)
        if side.queue.free_us < max(main.queue.free_us, device.host_us) + 100:
            finish()
        return out

    device.slowed = finish
    candidate = qualified("cold", run)
    with nullcontext() if joins else pytest.raises(Fault, match="current_stream"):
        candidate.check_streams()


def test_a_stream_that_is_joined_is_captured(device):
    side = torch.cuda.Stream()

    def forked(x):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            out = doubling(40)(x)
        torch.cuda.current_stream().wait_stream(side)
        return out

    assert qualified("graph", forked).sample() > 35_000


@pytest.mark.parametrize("timing", MODES)
def test_a_baseline_is_given_the_inputs_and_may_return_anything(device, timing):
    candidate = qualified(
        timing,
        None,
        inputs=lambda shape, rng: (torch.empty(512), rng.standard_normal(512, "float32")),
        outputs=[0],
        baseline=lambda x: {"other": doubling(40)(x), "name": "text"},
    )
    assert candidate.sample() == pytest.approx(40_000, rel=0.12)


@pytest.mark.system
@pytest.mark.parametrize("timing", MODES)
def test_two_per_cent_at_five_microseconds_is_confirmed_and_nothing_is_not(timing):
    assert [race(timing, 5.1, 5.0, seed).winner for seed in range(2)] == [1, 1]
    assert [race(timing, 5.0, 5.0, seed).winner for seed in range(2)] == [0, 0]

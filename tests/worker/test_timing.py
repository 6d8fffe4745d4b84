"""How configs are run and timed: in which process, on which buffers, cores and settings."""

import os
import subprocess
from contextlib import closing
from dataclasses import replace
from itertools import cycle, groupby, islice, repeat
from unittest.mock import Mock

import pytest

import tilewright as tw
from support import KERNELS, kernel
from support.cores import own_slot
from support.kernels import picky
from tilewright_core import stats
from tilewright_core.bundle import gather
from tilewright_core.target import Target
from tilewright_core.trial import Lease, Status, TrialKind
from tilewright_worker.agent.confirmation import starts_afresh
from tilewright_worker.agent.runner import Runner
from tilewright_worker.backends.cpu import Cpu
from tilewright_worker.child import loading
from tilewright_worker.child.candidate import SAMPLE_S, Candidate
from tilewright_worker.child.checking.workload import Workload
from tilewright_worker.child.usage import Usage
from tilewright_worker.devices import discovery
from tilewright_worker.timers import Timer

CPU = Target("cpu", arch="avx2")
PICKY = gather(KERNELS / "picky.py")


def run(entry, kind, shape, configs, cores=None):
    lease = Lease(1, 1, kind, entry, PICKY.key, (shape,), 60, 1, configs=tuple(configs))
    with closing(Runner(own_slot(cores), os.environ, lambda key: PICKY)) as runner:
        return runner.run(lease)


@pytest.mark.system
def test_each_block_of_evidence_has_a_fresh_process_and_each_block_fresh_buffers(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("tilewright_worker.agent.confirmation._STARTS_S", 1000)
    report = run("logged", TrialKind.CONFIRM, {"log": str(tmp_path / "log")}, [{"x": 0}, {"x": 1}])
    assert {len(one.samples_ns) % stats.BLOCKS for one in report.measurements} == {0}
    calls = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    _, pids, imports, addresses = zip(*calls, strict=True)
    assert len(set(pids)) == len(set(imports)) == 1 + stats.EVIDENCE_BLOCKS
    # Both configs meet every placement, which changes with each block, even within a page.
    met = [[key for key, _ in groupby(c[1:] for c in calls if c[0] == x)] for x in "01"]
    assert met[0] == met[1] and len(met[0]) > stats.BLOCKS
    assert len({int(address) % 4096 for address in addresses}) > 4


@pytest.mark.system
def test_a_job_is_described_in_a_child_that_has_served_no_other(tmp_path):
    (path := tmp_path / "k.py").write_text(
        "import os, tilewright as tw\n"
        "@tw.kernel(space={'x': [0]}, default={'x': 0}, inputs=lambda *_: 1.0, reference=abs,\n"
        "           name=str(os.getpid()))\n"
        "def k(shape, config): return abs\n"
    )
    bundle = gather(path)
    lease = Lease(1, 1, TrialKind.DESCRIBE, "k", bundle.key, ({"n": 1},), 60, 1)
    with closing(Runner(own_slot(), os.environ, lambda key: bundle)) as runner:
        first, again, other = (runner.run(replace(lease, job=job)).description for job in (1, 1, 2))
    assert first.name == again.name != other.name


@pytest.mark.parametrize(
    ("start_s", "blocks"),
    [(0.1, list(range(6, 14))), (0.5, [6, 8, 10, 12]), (1, [10]), (60, [10])],
)
def test_dear_processes_are_fewer_but_never_one(start_s, blocks):
    assert [b for b in range(stats.BLOCKS) if starts_afresh(b, start_s, 3.0)] == blocks


@pytest.mark.parametrize("build_ms", [0, 4, 30])
def test_a_config_runs_under_its_own_setting_however_long_it_builds(cluster, build_ms):
    [answer] = cluster.tune(kernel("picky:setting"), {"build_ms": build_ms})
    assert not cluster.failed and answer.config == {"threads": 4}


def test_a_config_may_not_change_an_input_that_the_default_leaves_alone(cluster):
    [answer] = cluster.tune(kernel("picky:median"), {"always": False})
    [failed] = cluster.failed
    assert (failed["config"], failed["status"]) == ({"sorts": True}, "wrong_result")
    assert "Changed argument 0" in failed["message"] and answer.is_default

    [answer] = cluster.tune(kernel("picky:median"), {"always": True})
    assert answer.config == {"sorts": True} and not cluster.failed


@pytest.mark.system
def test_nor_may_a_finalist():
    configs = [{"sorts": True}, {"sorts": False}]
    report = run("median", TrialKind.CONFIRM, {"always": False}, configs)
    statuses = {one.config["sorts"]: one.status for one in report.measurements}
    assert statuses == {True: Status.WRONG_RESULT, False: Status.OK}


def test_the_kernel_and_its_compile_are_given_the_members_that_the_space_lists(cluster):
    [answer] = cluster.tune(kernel("picky:members"), {"n": 1})
    assert not cluster.failed and answer.config == {"mode": 1, "order": "rows", "size": 0}


def test_so_is_a_kernel_that_is_called_with_an_answers_config():
    echo = replace(picky.members, build=lambda shape, config, *binary: config)
    plain = {"mode": 1, "order": "rows", "size": 0, "other": 1}
    listed = replace(echo, space={"mode": list(picky.Mode), "order": [picky.Order.ROWS]})
    for given in (echo({}, plain, b""), echo({}, config=plain), listed(config=plain, shape={})):
        assert given == plain and list(map(type, given.values())) == [
            picky.Mode,
            picky.Order,
            int,
            int,
        ]
    assert replace(echo, space=lambda shape, target: 1 / 0)({}, plain) is plain
    assert echo(None, plain) is plain and echo({}, None) is None


@pytest.mark.skipif(
    len(discovery.cpu_slots()) < 2, reason="one core is all that a kernel could use"
)
@pytest.mark.parametrize(
    ("how", "cores", "refused"),
    [
        ("pool", None, True),
        ("openmp", None, True),
        ("pool", 1, False),
        ("openmp", 2, False),
        ("numpy", None, False),
        ("stray", None, False),
    ],
)
@pytest.mark.system
def test_a_kernel_that_starts_threads_needs_to_be_told_its_cores(how, cores, refused):
    report = run("threaded", TrialKind.SEARCH, {"how": how}, [{"x": 0}], cores)
    assert ("--cores N" in report.error) == refused
    assert [one.status for one in report.measurements] == ([] if refused else [Status.OK])


class Scripted(Timer):
    """Its clock reads the given times, and it loses its core during any above 100."""

    def __init__(self, times):
        self.times, self.calls, self.preempted = iter(times), 0, False

    def time_ns(self, call, repeats, reset):
        self.calls, time_ns = self.calls + 1, next(self.times)
        self.preempted = time_ns > 100
        return time_ns


def sample(monkeypatch, times, count, target=CPU):
    timer = Scripted(times)
    monkeypatch.setattr(Usage, "preempted", property(lambda _: timer.preempted))
    workload = Workload(declared(), {"n": 4}, Cpu(tw.Target("cpu")))
    candidate = Candidate(lambda: abs, workload, timer, target)
    return [candidate.sample() for _ in range(count)], timer.calls


def test_preempted_samples_are_taken_again(monkeypatch):
    assert sample(monkeypatch, cycle([500, 900, 10]), 20) == ([10] * 20, 60)
    assert sample(monkeypatch, [500, 10], 2, target=Target("tpu")) == ([500, 10], 2)


def test_a_kernel_that_is_always_preempted_still_gets_its_samples(monkeypatch):
    samples, calls = sample(monkeypatch, [900, 200, *repeat(500, 100)], 20)
    assert samples == [200] + [500] * 19 and calls < 30


def batches_of(monkeypatch, first_s, batch_s):
    """The sizes of the batches that three samples come from, on a clock that only they move."""
    clock = [0.0]

    class WithOverhead(Timer):
        def time_ns(self, call, repeats, reset):
            clock[0] += 2e-5 + batch_s(repeats)
            return repeats

    monkeypatch.setattr(
        "tilewright_worker.child.candidate.time", Mock(perf_counter=lambda: clock[0])
    )
    monkeypatch.setattr(Usage, "now", lambda: Usage(clock[0], clock[0], 0.0, 0))
    workload = Workload(declared(), {"n": 4}, Cpu(CPU))
    monkeypatch.setattr(workload, "check", lambda *_: (first_s, set()))
    candidate = Candidate(lambda: abs, workload, WithOverhead())
    candidate.qualify()
    return [candidate.sample() for _ in range(3)]


@pytest.mark.parametrize("call_s", [2e-7, 8e-7, 7e-6])
@pytest.mark.parametrize("first_s", [2e-5, 6e-4, 0.3])
def test_a_batch_fills_a_sample_however_slow_the_first_calls_are(monkeypatch, call_s, first_s):
    """Or a sample's fixed cost would weigh more on the config that a process builds first."""
    for size in batches_of(monkeypatch, first_s, lambda calls: calls * call_s):
        assert 0.75 * SAMPLE_S < size * call_s <= SAMPLE_S


def test_one_quick_call_among_slow_ones_makes_no_endless_batch(monkeypatch):
    assert batches_of(monkeypatch, 0.1, lambda calls: 0.1 * (calls - 1)) == [8] * 3


@pytest.mark.parametrize(("call_s", "plain"), [(1e-5, True), (1e-3, True), (0.02, False)])
@pytest.mark.parametrize("stalled", range(8))
def test_one_stall_does_not_lengthen_what_a_sample_is_expected_to_take(
    monkeypatch, call_s, plain, stalled
):
    """Or a confirmation would make too few calls to meet a fault that comes late."""
    lengths = [call_s + 0.05 * (call == stalled) for call in range(8)]
    calls, clock = iter(lengths), [0.0]

    class Stalling(Timer):
        def time_ns(self, call, repeats, reset):
            clock[0] += sum(islice(calls, repeats))
            return call_s * 1e9

    Stalling.plain = plain

    monkeypatch.setattr(
        "tilewright_worker.child.candidate.time", Mock(perf_counter=lambda: clock[0])
    )
    workload = Workload(declared(), {"n": 4}, Cpu(CPU))
    monkeypatch.setattr(workload, "check", lambda *_: (next(calls), set()))
    expected_s = Candidate(lambda: abs, workload, Stalling()).qualify()
    assert expected_s == pytest.approx(max(call_s, SAMPLE_S), rel=0.1)


def test_losing_the_core_to_another_process_is_noticed():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(allowed)])
    try:
        with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as rival:
            before = Usage.now()
            while before.since().own_s < 0.1:
                pass
            usage = before.since()
            rival.kill()
    finally:
        os.sched_setaffinity(0, allowed)
    assert usage.preempted
    assert not Usage(1.0, 0.0, 0.0, 0).preempted and not Usage(1.0, 0.9999, 0.0, 3).preempted


def declared(inputs=lambda shape, rng: rng.standard_normal(shape["n"])):
    options = {"space": {"x": [0]}, "default": {"x": 0}, "inputs": inputs, "reference": abs}
    return tw.kernel(**options)(lambda shape, config: abs)


def spelt(declaration, *shapes):
    return [one.space.shape for one in loading.describe_shapes(declaration, shapes, CPU)]


def test_smm_takes_keys_in_any_letter_case():
    smm, _ = loading.load_built_in("smm")
    shapes = {"M": 8, "N": 8, "K": 8}, {"m": 8, "N": 8, "k": 8, "DType": "float64"}
    assert spelt(smm, *shapes) == [{"m": 8, "n": 8, "k": 8, "dtype": "float64"}] * 2
    with pytest.raises(tw.InputError, match="no shape key 'Q'"):
        spelt(smm, {"Q": 8})


@pytest.mark.parametrize(
    ("size", "given", "wanted"),
    [
        (lambda shape: shape["nRows"], {"NROWS": 2}, {"nRows": 2}),
        (lambda shape: shape.get("N", 1), {"n": 2}, {"N": 2}),
        (lambda shape: (lambda M: M)(**shape), {"m": 2}, {"M": 2}),
        (lambda shape: shape["N"] * shape.get("n", 1), {"N": 2}, {"N": 2}),
        (lambda shape: shape["N"] * shape["n"], {"N": 2, "n": 3}, {"N": 2, "n": 3}),
    ],
)
def test_so_does_any_kernel(size, given, wanted):
    assert spelt(declared(lambda shape, rng: rng.random(size(shape))), given) == [wanted]


def test_a_bad_value_is_not_got_round_by_respelling_its_key():
    with pytest.raises(tw.InputError, match="negative"):
        spelt(declared(lambda shape, rng: rng.random(shape.get("N", 1))), {"N": -1})

"""A kernel's `baseline=` takes its turn in a confirmation, and never harms a finalist."""

import os
from contextlib import closing

import numpy as np
import pytest

import tilewright as tw
from support import KERNELS
from support.cores import own_slot
from tilewright_core import stats
from tilewright_core.bundle import gather
from tilewright_core.trial import Lease, Phase, Status, TrialKind
from tilewright_worker.agent.runner import Runner
from tilewright_worker.backends import open_backend
from tilewright_worker.child.baseline import Baseline
from tilewright_worker.child.candidate import Candidate
from tilewright_worker.child.checking.workload import Workload
from tilewright_worker.timers import open_timer

BUNDLE = gather(KERNELS / "with_baseline.py")


def confirm(monkeypatch, timeout_s=60, **shape):
    monkeypatch.setattr("tilewright_worker.agent.confirmation._STARTS_S", 0)
    monkeypatch.setattr("tilewright_worker.agent.confirmation._SOAK_TURNS", 1)
    configs = ({"x": 0}, {"x": 1})
    lease = Lease(
        1, 1, TrialKind.CONFIRM, "with_baseline", BUNDLE.key, (shape,), timeout_s, 1, "", configs
    )
    with closing(Runner(own_slot(), os.environ, lambda key: BUNDLE)) as runner:
        report = runner.run(lease)
    assert not report.error and not report.trouble
    finalists = [one for one in report.measurements if one.phase is Phase.CONFIRM]
    assert [one.status for one in finalists] == [Status.OK] * 2
    [baseline] = [one for one in report.measurements if one.phase is Phase.BASELINE]
    return finalists, baseline


@pytest.mark.system
@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("raises", Status.CRASH, "no such routine"),
        ("refuses", Status.CRASH, "not for this shape"),
        ("missing", Status.LOST, "no_such_library"),
        ("segfaults_later", Status.CRASH, "SIGSEGV"),
        ("poisons", Status.CRASH, "Broke its process"),
        ("hangs", Status.TIMEOUT, "--timeout"),
    ],
)
def test_one_that_fails_drops_out_alone(monkeypatch, fault, status, words):
    _, baseline = confirm(monkeypatch, 3 if fault == "hangs" else 60, fault=fault)
    assert baseline.status is status and words in baseline.message


@pytest.mark.system
def test_a_slow_one_takes_no_samples_from_the_finalists(monkeypatch, tmp_path):
    finalists, baseline = confirm(monkeypatch, fault="slow", log=str(tmp_path / "log"))
    assert {len(one.samples_ns) for one in (*finalists, baseline)} == {5 * stats.BLOCKS}
    assert len(set(baseline.samples_ns)) == stats.BLOCKS
    assert len((tmp_path / "log").read_text()) < 5 * stats.BLOCKS


@pytest.mark.parametrize("mode", ["wall-awaited", "profiler"])
def test_one_that_donates_leaves_jaxs_inputs_to_the_configs(mode):
    import jax

    double = jax.jit(lambda a: 2 * a)

    @tw.kernel(
        space={"x": [0]},
        default={"x": 0},
        backend="jax",
        inputs=lambda shape, rng: rng.standard_normal(512, np.float32),
        reference=double,
        baseline=jax.jit(lambda a: 3 * a, donate_argnums=0),
    )
    def kernel(shape, config):
        return double

    workload = Workload(kernel, {}, open_backend(kernel, tw.Target("cpu")))
    timer = open_timer(mode)
    baseline = Candidate(lambda: Baseline(kernel), workload, timer, judged=False)
    config = Candidate(lambda: double, workload, timer)
    for candidate in (baseline, config, baseline, config):
        candidate.qualify()
        assert candidate.sample() > 0

"""A script's own Triton kernels: captured with no GPU, and replayed on the GPU's double."""

import runpy
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

from support import ROOT, Cli
from support.gpu.triton_side import modelled_us
from tilewright_core.capture import private, reading, source
from tilewright_core.errors import InputError
from tilewright_core.target import Target
from tilewright_worker.backends.torch_gpu import Gpu
from tilewright_worker.child.parts import PartsCandidate, workload_for
from tilewright_worker.sandbox.faults import Fault
from tilewright_worker.timers import open_timer

pytest.importorskip("triton")
from tilewright_worker.frontends.triton.replay import finding, weights

pytestmark = pytest.mark.system
SCRIPT = ROOT / "tests" / "support" / "replayed" / "own_kernels.py"
TARGET = Target("cuda", arch="90")


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    with closing(Cli(folder := tmp_path_factory.mktemp("replayed"))) as cli:
        cli("capture", "--out", "work", "--target", "cuda:90", "--", sys.executable, SCRIPT)
    return reading.read(folder / "work")


def named(capture, name):
    [kernel] = [kernel for kernel in capture.kernels if kernel.name == name]
    return kernel


@pytest.fixture
def replayed(capture, device, tmp_path):
    def prepare(name):
        captured = named(capture, name)
        entry, bundle = source.bundle(captured)
        bundle = bundle.with_private(private.private_files(capture, captured))
        kernel = runpy.run_path(str(bundle.unpack(tmp_path / "files")))[entry]
        [key] = captured.keys

        def maker(**changes):
            return partial(kernel.build, key.shape, key.choices.default | changes)

        parts = workload_for(kernel, key.shape, Gpu(TARGET), maker())

        def candidate(timing="events-warm", **changes):
            made = PartsCandidate(maker(**changes), parts, open_timer(timing), TARGET)
            made.qualify()
            return made

        return SimpleNamespace(kernel=kernel, key=key, parts=parts, candidate=candidate)

    return prepare


def test_a_config_must_be_right_on_launches_that_are_not_timed(replayed):
    rows = replayed("rows")
    assert len(rows.key.launches) == 6 and len(rows.parts.timed) <= weights.MOST_TIMED
    assert not any("n=40" in part.name for part, _ in rows.parts.timed)
    made = rows.candidate(BLOCK=128)
    assert 0 < made.sample() / 1e3 - modelled_us(4, 4, 3) < 2  # That of one launch, and its gap.
    with pytest.raises(Fault) as caught:
        rows.candidate(BLOCK=32)
    assert "n=40: out is wrong in 32 of 160 elements" in caught.value.message
    for _, workload in rows.parts.timed:
        _, x, out, *_ = workload._arguments[0].given
        assert (x.stride(), x.data_ptr() % 16, out.data_ptr() % 16) == ((64, 1), 4, 0)


def test_a_config_may_write_only_what_the_original_does(replayed):
    faulty = replayed("faulty")
    faulty.candidate(FAULT="order")
    for fault, words in {
        "scratch": "Wrote outside the bounds of counts",
        "input": "Wrote to x, which the original leaves alone",
        "neighbour": "Wrote to the memory around beside",
        "idle": "counts is wrong",
    }.items():
        with pytest.raises(Fault, match=words):
            faulty.candidate(FAULT=fault)
        faulty.parts.move()  # A worker would replace the process, whose fence is broken.


@pytest.mark.parametrize(
    ("name", "config"), [("split_sum", {"PARTS": 4}), ("described", {"ROWS": 16})]
)
def test_a_config_gets_its_own_grid_and_hook(replayed, name, config):
    made = replayed(name).candidate("graph-warm", **config)
    assert made.sample() > 0
    made.check(0)


def test_a_kernel_that_works_in_place_is_timed_on_values_that_behave(replayed):
    decay = replayed("decay")
    made, [(_, workload)] = decay.candidate(), decay.parts.timed
    _, state, log_gate, picks = workload._arguments[1].given
    made.sample()
    before = state.clone()
    made.sample()
    assert state.equal(before) and 0.1 < state.abs().max() < 8
    assert log_gate.max() <= 0 and picks.tolist() == list(range(0, 992, 31))


@pytest.mark.parametrize(
    ("name", "why"), [("gather", "values of picks"), ("indirect", "pointers of integers")]
)
def test_made_up_indices_and_addresses_are_never_run(replayed, device, name, why):
    with pytest.raises(InputError, match=why):
        replayed(name)


def test_an_installed_kernel_must_be_the_captured_one(tmp_path, monkeypatch):
    (packages := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(packages)
    text = SCRIPT.with_name("helpers.py").read_text()

    def install(text):
        (packages / "a_library.py").write_text(text)
        sys.modules.pop("a_library", None)
        finding.jitted.cache_clear()

    install(text)
    captured = source.JitSource(**source.describe(__import__("a_library").shifted))
    install(f"# Moved down a line.\n{text}")
    assert finding.jitted(captured) is sys.modules["a_library"].shifted
    install(text.replace("1.0", "1.25"))
    with pytest.raises(InputError, match=r"shifted in .*a_library.py is not the kernel"):
        finding.jitted(captured)
    install("raise ImportError('It needs a GPU.')")
    assert source.describe(finding.jitted(captured))["text"] == captured.text
    with pytest.raises(InputError, match=r"no copy of it that runs: why\..*It needs a GPU"):
        finding.jitted(replace(captured, problem="why"))


def test_the_weighted_time_is_that_of_the_mean_call(capture):
    launch = named(capture, "rows").keys[0].launches[0]

    def sized(megabytes, calls):
        return replace(
            launch, buffers=(replace(launch.buffers[0], size=megabytes << 20),), calls=calls
        )

    def us(launch):
        return 3 + 0.5 * (launch.buffers[0].size >> 20)

    # Nearly all calls are decoding's, and most of the time is prefill's.
    mixed = [sized(n, 1000) for n in range(1, 9)] + [sized(100 * n, 30) for n in range(1, 11)]
    for launches, error in ((mixed[6:10], 1e-9), (mixed, 0.15)):
        found = weights.weights(launches)
        mean = sum(us(one) * one.calls for one in launches) / sum(one.calls for one in launches)
        assert sum(map(bool, found)) <= weights.MOST_TIMED
        assert sum(w * us(one) for w, one in zip(found, launches, strict=True)) == pytest.approx(
            mean, rel=error
        )

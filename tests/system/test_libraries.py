"""Kernels of the published fla and Liger, with no declaration, no patch and no GPU."""

import json
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from support import ROOT, Cli, need
from tilewright._runtime.apply import winners
from tilewright._workflows import export_capture
from tilewright_core.capture import reading

pytestmark = [pytest.mark.system, pytest.mark.timeout(600)]
PROGRAMS = ROOT / "tests" / "support" / "replayed"
INTERPRETED = sys.executable, PROGRAMS / "interpreted.py"


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    need(find_spec("fla") and find_spec("liger_kernel"), "fla-core or liger-kernel")
    with closing(Cli(tmp_path_factory.mktemp("libraries"))) as cli:
        program = sys.executable, PROGRAMS / "libraries.py", "cuda", "--all"
        cli("capture", "--out", "work", "--target", "cuda:90", "--", *program)
        yield cli


@pytest.fixture(scope="module")
def capture(commands):
    return reading.read(commands.folder / "work")


def printed(text):
    """The layers' sums by name, and what interpreted.py saw."""
    *layers, seen = map(json.loads, text.splitlines())
    return SimpleNamespace(sums=dict(layers), **seen)


@pytest.fixture(scope="module")
def original(commands, capture):
    done = subprocess.run([*INTERPRETED, capture.folder], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return printed(done.stdout)


def test_their_kernels_compile_for_hopper(commands, capture):
    rows = commands.json("compile", "work", "--target", "cuda:90", "--trials", 1, "--builders", 1)
    assert [row for row in rows if row["status"] != "ok" or not row["registers"]] == []
    assert {row["kernel"] for row in rows} == {kernel.name for kernel in capture.kernels}
    kinds = defaultdict(int)
    for kernel in capture.kernels:
        backward = "bwd" in kernel.name or "backward" in kernel.name
        kinds[kernel.origin.module.partition(".")[0], backward] += 1
    assert len(kinds) == 4 and min(kinds.values()) >= 6, kinds


def test_a_replay_leaves_every_tensor_as_the_programs_launch_did(original):
    assert len({launch["kernel"] for launch in original.launches}) >= 20
    assert [launch["kernel"] for launch in original.launches if not launch["replays"]] == []


def another_config(key):
    """The last of an autotuner's list, or a plain launch with other warps."""
    default = key.choices.default
    warps = next(n for n in key.choices.parameters["num_warps"] if n != default["num_warps"])
    listed = [config for config in key.choices.rivals if config != default]
    return listed[-1] if listed else default | {"num_warps": warps}


def test_winners_reach_every_launch_and_leave_the_results(commands, capture, original):
    found, configs = [], defaultdict(list)
    where = {"device": original.device, "toolchain": capture.compiler, "speedup": 1.5}
    for kernel in capture.kernels:
        answers = [
            SimpleNamespace(shape=key.shape, config=another_config(key), **where)
            for key in kernel.keys
        ]
        configs[kernel.name] += [answer.config for answer in answers]
        store = SimpleNamespace(sweeps=lambda query: SimpleNamespace(sweeps=()))
        query = SimpleNamespace(kernel=kernel.name, version="")
        found += export_capture._of_triton(kernel, answers, store, query)
    (commands.folder / "winners.json").write_text(winners.text_of(found))

    done = commands("run", "--winners", "winners.json", "--", *INTERPRETED)
    applied = printed(done.stdout)
    assert " 0 misses" in done.stderr
    for before, after in zip(original.launches, applied.launches, strict=True):
        assert after["given"] != before["given"]
        assert any(
            all(after["given"].get(name) == value for name, value in config.items() if value)
            for config in configs[after["kernel"]]
        ), after
    assert applied.sums.keys() == original.sums.keys()
    for name, sums in original.sums.items():
        assert applied.sums[name] == pytest.approx(sums, rel=1e-5) and all(sums), name

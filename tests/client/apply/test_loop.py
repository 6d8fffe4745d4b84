"""Capture, tune, export and run, on real programs."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest

from support import ROOT
from tilewright._runtime import machine
from tilewright._workflows import export_capture
from tilewright_core.answer import Answer, Found
from tilewright_core.capture.reading import read
from tilewright_core.sweep import Sweep, Sweeps, Timed
from tilewright_core.trial import Status

pytestmark = pytest.mark.system

TRITON = """
import sys, torch, triton, triton.language as tl

@triton.jit
def fill(out, n, k, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, BLOCK, at < n)

@triton.jit
def plain(out, n, k, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 7, at < n)

configs = [triton.Config({"BLOCK": block}) for block in (16, 32)]
tuned = triton.autotune(configs, ["k"], do_bench=lambda call, quantiles: [1, 1, 1])(fill)

def launch(kernel, n, **own):
    out = torch.zeros(n, dtype=torch.int32)
    kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](out, n, 1, **own)
    print(out.unique().tolist(), end="")

for n in map(int, sys.argv[1:]):
    launch(tuned, n)
    launch(plain, n, BLOCK=16)
"""


def tutorial():
    """The words of each of the page's commands, in order."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/start/tutorial.md").read_text(), re.S)
    return (shlex.split(line) for block in blocks for line in block.splitlines())


def test_the_tutorial_goes_from_a_program_to_its_winners(cluster, cli, inline):
    shutil.copytree(ROOT / "examples", cli.folder / "examples")
    for one in (cli, inline):
        del one.env["TILEWRIGHT_DB"]
        one.env["TILEWRIGHT_SERVER"] = cluster.address
    steps, winners = tutorial(), cli.folder / "winners.json"

    def follow(runner, name, *shorter):
        """Runs the page's next command, with options that cut it short."""
        words = [sys.executable if word == "python" else word for word in next(steps)]
        assert words[:2] == ["tilewright", name]
        return runner(*words[1:], *shorter)

    few, export = ["--requests", 4], ["--format", "winners", "--out", winners]
    done = follow(cli, "capture", *few)
    assert "nothing of their data" in done.stderr
    before = done.stdout
    right, _, asked = before.split()[:3]
    assert (int(right) > 144, asked) == (True, "288")
    assert "on it first" in inline("export", "work", *export, status=1).stderr
    follow(inline, "tune", "--trials", 2)
    assert "queries=128" in follow(inline, "best").stdout
    follow(inline, "report")
    assert "best_match" in (cli.folder / "report.html").read_text()
    follow(inline, "export")
    from_capture = winners.read_text()
    assert "replaced 2" in inline("export", "examples/vector_search.py:best_match", *export).stderr
    assert winners.read_text() == from_capture

    done = follow(cli, "run", *few)
    assert (done.stdout, done.stderr) == (before, "tilewright: 2 hits, 0 misses\n")
    done = follow(cli, "run", *few)
    assert done.stderr.endswith("tilewright: 1 hit, 1 miss (best_match: tuned for other shapes)\n")
    missed = {"queries": 64, "stored": 2400, "width": 64}
    assert read(cli.folder / "more").kernels[0].shapes == ((missed, 2),)
    follow(inline, "tune", "--trials", 1)
    follow(inline, "export")

    setting, _, *program = next(steps)
    command = ["env", setting, sys.executable, *program, *map(str, few)]
    done = subprocess.run(command, cwd=cli.folder, env=cli.env, capture_output=True, text=True)
    assert done.stderr == "tilewright: 3 hits, 0 misses\n"

    assert "swiglu" in follow(cli, "capture").stderr
    assert "1 ok" in follow(inline, "compile", "--trials", 1, "--builders", 1).stderr
    assert next(steps, None) is None


def test_captured_triton_launches_get_their_winners_under_the_interpreter(cli, inline, monkeypatch):
    """The interpreter is never timed, so a stand-in for the store gives the answers."""
    (cli.folder / "program.py").write_text(TRITON)
    program, cli.env["TRITON_INTERPRET"] = [sys.executable, "program.py"], "1"
    assert cli("capture", "--out", "work", "--", *program, 100).stdout == "[16][7]"
    keys = {kernel.name: kernel.keys[0] for kernel in read(cli.folder / "work").kernels}
    toolchain = f"driver 1, triton {metadata.version('triton')} [0]"

    def answer(query):
        [(name, key)] = [(name, key) for name, key in keys.items() if key.shape in query.shapes]
        config = key.choices.default | ({"BLOCK": 64} if name == "fill" else {"num_warps": 8})
        setup = machine.INTERPRETER, toolchain, "wall"
        return Answer(name, query.version, *setup, key.shape, config, confirmed=True)

    def sweeps(query):
        timed = [Timed(config, Status.OK, 1.0) for config in keys["fill"].choices.rivals[::-1]]
        return Sweeps((Sweep(answer(query), results=tuple(timed)),))

    store = SimpleNamespace(find=lambda q: Found((answer(q),)), sweeps=sweeps, close=lambda: None)
    monkeypatch.setattr(export_capture, "connect", lambda db, server: store)
    inline("export", "work", "--format", "winners", "--out", "w.json")
    done = cli("run", "--winners", "w.json", "--", *program, 100, 90)
    assert done.stdout == "[64][7][32][7]"
    assert done.stderr.startswith("tilewright: 2 hits, 2 misses (fill: checked on other launches;")

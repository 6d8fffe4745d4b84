"""Capture, tune, export and run, on real programs."""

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

DECLARED = """
import sys, time
import numpy as np
import tilewright as tw

@tw.kernel(
    space={"waits": [True, False]},
    default={"waits": True},
    shape_defaults={"dtype": "float32"},
    inputs=lambda shape, rng: (rng.standard_normal(shape["n"], shape["dtype"]),),
    reference=np.negative,
)
def negate(shape, config):
    def run(x):
        if run.waits:
            time.sleep(0.001)
        return -x

    run.waits = config["waits"]
    return run

if __name__ == "__main__":
    for n in map(int, sys.argv[1:]):
        function = tw.tuned(negate, {"n": n})
        print(function(np.ones(n, "float32")).sum(), function.waits)
"""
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


def test_a_declared_kernel_goes_round_the_loop(cluster, cli, inline):
    (cli.folder / "program.py").write_text(DECLARED)
    program, server = [sys.executable, "program.py"], ["--server", cluster.address]
    for one in (cli, inline):
        del one.env["TILEWRIGHT_DB"]
    assert cli("capture", "--out", "work", "--", *program, 8, 8).stdout == "-8.0 True\n" * 2
    export = ["--format", "winners", "--out", "w.json", *server]
    assert "confirmed winner" in inline("export", "work", *export, status=1).stderr
    inline("tune", "work", *server)
    inline("export", "work", *export)
    from_capture = (cli.folder / "w.json").read_text()
    assert "replaced 1" in inline("export", "program.py:negate", *export).stderr
    assert (cli.folder / "w.json").read_text() == from_capture

    done = cli("run", "--winners", "w.json", "--misses", "more", "--", *program, 8, 4, 4)
    assert done.stdout == "-8.0 False\n-4.0 True\n-4.0 True\n"
    assert done.stderr.endswith("tilewright: 1 hit, 1 miss (negate: tuned for other shapes)\n")
    assert read(cli.folder / "more").kernels[0].shapes == (({"n": 4, "dtype": "float32"}, 2),)


def test_the_example_finds_its_vectors(cli):
    example = [sys.executable, ROOT / "examples" / "vector_search.py", "--requests", 4]
    done = cli("capture", "--out", "work", "--", *example)
    right, _, asked = done.stdout.split()[:3]
    assert (int(right) > 144, asked) == (True, "288")
    assert [kernel.calls for kernel in read(cli.folder / "work").kernels] == [4]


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

"""`tilewright bench`, with real processes and a real store."""

import json
import sqlite3
from contextlib import closing

import pytest

import tilewright as tw
from support import kernel, query
from support.gpu import NAME

pytestmark = pytest.mark.system
BROKEN = kernel("broken")


def test_each_config_gets_its_figures_or_its_status_and_no_store_is_made(inline):
    configs = ["way=slow", "way=plain", "way=wrong", "way=crash", "size=99", '{"way": "slow"}']
    options = [word for config in configs for word in ("--config", config)]
    done = inline("bench", BROKEN, "--shape", "n=64", *options, "--json", status=1)
    rows = json.loads(done.stdout)
    assert [(row["labels"], row["status"]) for row in rows] == [
        (["config 1", "config 6"], "ok"),
        (["config 2", "default"], "ok"),
        (["config 3"], "wrong_result"),
        (["config 4"], "crash"),
        (["config 5"], "invalid"),
        (["baseline"], "ok"),
    ]
    slow, default, wrong, *_, baseline = rows
    assert slow["config"] == {"way": "slow", "size": 1} and baseline["config"] is None
    assert slow["median_ns"] > 1e6  # It sleeps for that long.
    assert slow["speedup_low"] <= slow["speedup"] <= slow["speedup_high"] and slow["speedup"] < 1
    assert default["speedup"] == 1 and baseline["speedup"]
    assert slow["gflop_per_s"] == pytest.approx(64 / slow["median_ns"])
    assert slow["gb_per_s"] == pytest.approx(16 * 64 / slow["median_ns"])
    assert wrong["median_ns"] is None and "scale factor" in wrong["message"]
    assert not list(inline.folder.iterdir()) and not inline.processes()


def test_the_winner_is_that_of_this_timing_mode_and_nothing_is_stored(cluster, inline):
    [answer] = cluster.tune(kernel("tiled:fixed"), "m=2", trials=2)
    before = query(cluster.db, "SELECT count(*) FROM measurements")
    rows = tw.bench(kernel("tiled:fixed"), "m=2", server=cluster.address)
    assert [row.config for row in rows if "winner" in row.labels] == [answer.config]
    with closing(sqlite3.connect(cluster.db, timeout=30)) as store, store:
        store.execute("UPDATE problems SET timing = 'wall-cold'")
    out = inline("bench", kernel("tiled:fixed"), "--shape", "m=2", "--db", cluster.db).stdout
    assert "timed warm" in out and "default" in out and "winner" not in out
    assert query(cluster.db, "SELECT count(*) FROM measurements") == before


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--config", "wya=slow"], "Did you mean 'way'"),
        (["--timing", "graph"], "cannot time a kernel on a CPU"),
        (["--device", "nothing"], "No device matches"),
        (["--calls", "3"], "goes with --profile"),
        (["--profile", "--config", "size=1", "--config", "size=2"], "one config for one shape"),
    ],
)
def test_bad_input_is_refused(inline, words, said):
    assert said in inline("bench", BROKEN, "--shape", "n=8", *words, status=2).stderr


def test_a_profiled_config_is_called_as_often_as_stated(cli):
    (cli.folder / "k.py").write_text(
        """
import atexit, os
import tilewright as tw

calls = []
atexit.register(lambda: print("calls", len(calls), os.environ["TMPDIR"], os.environ["INJECTED"]))

@tw.kernel(space={"a": [1, 2]}, default={"a": 1}, reference=abs,
           inputs=lambda shape, rng: rng.standard_normal(999))
def k(shape, config):
    return lambda x: (config["a"] == 2 and calls.append(1)) or abs(x)
"""
    )
    words = ["bench", "k.py:k", "--shape", "n=1", "--config", "a=2", "--profile", "--calls", 100]
    done = cli(*words, "--json", env={"TMPDIR": str(cli.folder), "INJECTED": "kept"})
    assert json.loads(done.stdout)[0]["steps"][-1]["message"].startswith("100 calls")
    # Two check it and three warm it up. The process then exits normally, in the user's environment.
    assert f"calls 105 {cli.folder} kept" in done.stderr


def test_on_a_gpu(inline, gpu):
    (inline.folder / "k.py").write_text(
        """
import torch
import tilewright as tw
from support import gpu

def log(text):
    print("marker", text)

if torch.cuda.is_available():
    torch.cuda.profiler.start, torch.cuda.profiler.stop = lambda: log("start"), lambda: log("stop")
    torch.cuda.nvtx.range_push, torch.cuda.nvtx.range_pop = log, lambda: log("pop")

@tw.kernel(space={"us": [20, 40]}, default={"us": 40}, device="cuda", outputs=[1],
           inputs=lambda shape, rng: (torch.randn(999, device="cuda"), torch.empty(999)),
           reference=lambda x: 2 * x)
def k(shape, config):
    return lambda x, y: gpu.spend(config["us"], x, y, run=lambda: torch.mul(x, 2, out=y))
"""
    )
    words = ["bench", "k.py:k", "--shape", "n=1", "--config", "us=20"]
    quick, default = inline.json(*words)
    assert (quick["device"], quick["timing"]) == (NAME, "events-cold-l2")
    assert 1.5 < quick["speedup"] < 2.2 and default["labels"] == ["default"]  # A modelled clock.
    done = inline.finish(inline.start(*words, "--profile", "--calls", 2))
    markers = [line.split()[1] for line in done.stderr.splitlines() if line.startswith("marker")]
    assert markers == ["start", "tilewright", "pop", "tilewright", "pop", "stop"]
    assert f"on {NAME}" in done.stdout

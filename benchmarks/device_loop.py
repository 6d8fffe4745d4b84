"""Captures, tunes and reruns an unchanged model layer, beside its libraries' own autotuning."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import device_bench

TILEWRIGHT = sys.executable, "-m", "tilewright"
LAYER = Path(__file__).with_name("device_layer.py")
AFTER_TUNING_S = 35
"""For the two runs of the layer that are compared."""


def command(*words, statuses=(0,), **variables):
    """Returns its standard error."""
    print(*words, flush=True)
    done = subprocess.run(
        list(map(str, words)), env=os.environ | variables, stderr=subprocess.PIPE, text=True
    )
    print(done.stderr, flush=True)
    if done.returncode not in statuses:
        done.check_returncode()
    return done.stderr


def loop(bench):
    import torch

    work, winners, saved = (bench.folder / name for name in ("work", "winners.json", "layer.pt"))
    store = "--db", bench.folder / "results.db"

    def layer(*before, **variables):
        said = command(
            *before, sys.executable, LAYER, saved, *bench.size([], ["--tiny"]), **variables
        )
        return torch.load(saved, weights_only=True) | {"said": said}

    # Triton's cache is empty, so this run pays for the libraries' tuning.
    captured = layer(*TILEWRIGHT, "capture", "--out", work, "--")
    bench.figure("the layer's first step, tuned by its libraries, s", captured["first_s"])
    tuning_s = round(max(bench.left_s - AFTER_TUNING_S, 20))
    # With status 1 some kernel has failed alone, and the others still have their winners.
    command(
        *TILEWRIGHT, "tune", work, *store, "--time", f"{tuning_s}s", "--no-ray", statuses=(0, 1)
    )
    command(*TILEWRIGHT, "export", work, *store, "--format", "winners", "--out", winners)

    theirs = layer()
    empty = str(bench.folder / "another-cache")
    ours = layer(*TILEWRIGHT, "run", "--winners", winners, "--", TRITON_CACHE_DIR=empty)
    bench.detail(tuning_s=tuning_s, step_ms=[theirs["step_ms"], ours["step_ms"]], said=ours["said"])
    error = float((ours["output"] - theirs["output"]).norm() / theirs["output"].norm())
    bench.figure("the layer's output with winners, relative difference", error, "at most", 0.01)
    # A rehearsal times two steps, which cannot resolve 1%.
    speedup, settled = theirs["step_ms"] / ours["step_ms"], not bench.modelled
    bench.figure(f"its speed-up after {tuning_s} s", speedup, "at least", 0.99, settled=settled)
    bench.figure(
        "its first step with winners / without", ours["first_s"] / captured["first_s"], "at most", 1
    )
    hits = re.search(r"(\d+) hit", ours["said"])
    bench.figure("its keys that have a winner", int(hits[1]) if hits else 0, "at least", 1)


if __name__ == "__main__":
    with device_bench.opened(device_bench.parser(__doc__, 270), "cuda", "hip") as bench:
        if absent := [name for name in ("fla", "liger_kernel") if not find_spec(name)]:
            bench.figure("the loop on a layer", f"not run: {' and '.join(absent)} not installed")
        else:
            loop(bench)

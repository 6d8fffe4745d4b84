"""Tuned `pallas-matmul` beside `jnp.matmul`, in one run. Needs a TPU."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import tilewright as tw
from tilewright_worker.backends import open_backend
from tilewright_worker.devices import accelerators
from tilewright_worker.devices.lock import holding
from tilewright_worker.kernels.pallas_matmul import pallas_matmul

SHAPES = ["4096x4096x4096", "16x4096x4096", "1000x3000x5000"]
TUNING_SHARE = 0.6
"""The rest is for starting, confirming and comparing."""


def compare(answer, backend):
    import jax

    from tilewright_worker.kernels.pallas_matmul.gemm import precision
    from tilewright_worker.timers.wall_awaited import AwaitedWallTimer

    shape = answer.shape
    a, b = map(backend.place, pallas_matmul.inputs(shape, np.random.default_rng(0)))
    theirs = jax.jit(partial(jax.numpy.matmul, precision=precision(a.dtype)))
    calls = [partial(function, a, b) for function in (pallas_matmul(shape, answer.config), theirs)]
    for call in calls:
        backend.finish(call())
    timer = AwaitedWallTimer()
    turns = [[timer.time_ns(call, 5, None) for call in calls] for _ in range(21)]
    return {
        "shape": shape,
        "config": answer.config,
        "trials": answer.trials,
        "pallas_ns": statistics.median(ours for ours, _ in turns),
        "jnp_ns": statistics.median(other for _, other in turns),
        "speed_over_jnp": statistics.median(other / ours for ours, other in turns),
        "speed_over_default": answer.speedup,
    }


def run(options, slot):
    deadline = time.monotonic() + options.seconds
    # One process owns a chip, so this one leaves JAX alone until the workers have gone.
    with tempfile.TemporaryDirectory() as folder:
        budget_s, db = TUNING_SHARE * options.seconds, Path(folder) / "results.db"
        answers = tw.tune(
            "pallas-matmul", options.shapes, time=budget_s, db=db, ray=False, workers=1
        )
    os.environ.update(slot.environment)
    rows = []
    print("| shape | config | speed / jnp.matmul's |\n|---|---|--:|")
    with holding(slot.locks):
        backend = open_backend(pallas_matmul, slot.target)
        for answer in answers:
            if answer.config is None or (rows and time.monotonic() > deadline):
                print(f"| {answer.shape} | {answer.config} | not compared |")
                continue
            rows.append(row := compare(answer, backend))
            print(f"| {answer.shape} | {answer.config} | {row['speed_over_jnp']:.3f} |", flush=True)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--seconds", type=float, default=180, help="about how long to take")
    parser.add_argument("--json", type=Path, metavar="FILE", help="where to write the figures")
    options = parser.parse_args()
    if not options.seconds > 0:
        parser.error("--seconds must be above zero")
    if not (tpus := [slot for slot in accelerators.slots() if slot.target.kind == "tpu"]):
        sys.exit("This benchmark needs a TPU (v4, v5e, v5p or v6e), and this host has none.")
    try:
        rows = run(options, tpus[0])
    except tw.TilewrightError as error:
        sys.exit(str(error))
    if options.json:
        target = tpus[0].target
        figures = {"device": target.device, "toolchain": target.toolchain, "shapes": rows}
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(figures, indent=2) + "\n")
    if len(rows) < len(options.shapes):
        sys.exit("Some shapes were not compared. Give more --seconds.")


if __name__ == "__main__":
    main()

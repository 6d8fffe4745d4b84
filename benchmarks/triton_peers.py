"""Tuned `triton-matmul` beside `torch.matmul` and an exhaustive `@triton.autotune`. Needs a GPU.

Triton's autotuner compiles one config at a time, and may not get through the space in the time
given. Its wall time is then scaled up from the random sample that it did finish, and marked `~`.
The other configs are compiled on every core, so that its winner still comes from as much of the
space as time allows; the table says how much.
"""

import argparse
import json
import math
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

import tilewright as tw
from tilewright_core import sampling
from tilewright_core.kernel import default_for, space_for
from tilewright_worker.devices import accelerators
from tilewright_worker.frontends.triton.options import config_arguments

SHAPES = ["4096x4096x4096", "16x4096x4096", "1023x1537x2049"]
BENCH_S = 0.15
"""About what Triton's autotuner spends on timing one config."""


def autotuned(configs, a, b, c, deadline):
    """Runs Triton's autotuner. Returns its winner, and the configs that it reached in time."""
    import torch
    import triton

    from tilewright_worker.kernels.triton_matmul import passes
    from tilewright_worker.kernels.triton_matmul.gemm import gemm

    most = max(config["split_k"] for config in configs)
    partials = c.new_empty((most, *c.shape), dtype=torch.float32)
    reached = 0

    def grid(meta):
        tiles = triton.cdiv(meta["m"], meta["block_m"]) * triton.cdiv(meta["n"], meta["block_n"])
        return tiles, meta["split_k"]

    def finish(named, exception):
        if named["split_k"] > 1 and not exception:
            passes.sum_partials(partials, c, named["split_k"])

    def bench(call, quantiles):
        nonlocal reached
        if reached and time.monotonic() > deadline:
            return [math.inf] * len(quantiles)
        reached += 1
        return triton.testing.do_bench(call, quantiles=quantiles)

    listed = [triton.Config(**config_arguments(config)) for config in configs]
    tuner = triton.autotune(listed, ["m", "n", "k"], post_hook=finish, do_bench=bench)(gemm)
    tuner[grid](*passes.arguments(a, b, c, partials))
    torch.cuda.synchronize()
    return configs[listed.index(tuner.best_config)], configs[: max(1, reached)]


def warm(shape, target, config):
    """Compiles one config into the autotuner's cache, in a process that leaves the GPU alone."""
    import torch

    from tilewright_worker.frontends.gpu import impersonate
    from tilewright_worker.frontends.triton.stand_ins import stand_ins
    from tilewright_worker.kernels.triton_matmul import passes, triton_matmul
    from tilewright_worker.kernels.triton_matmul.gemm import gemm

    impersonate(target)
    given = passes.arguments(*stand_ins(triton_matmul.inputs, shape, target), torch.empty(1))
    # The autotuner meets the same error, and passes the config over.
    with suppress(Exception):
        gemm.warmup(*given, grid=(1,), **config)
    return config


def warmed(configs, shape, target, deadline):
    """The configs that can be compiled and still leave time to benchmark them."""
    done, cores = [], len(os.sched_getaffinity(0))
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        results = pool.imap_unordered(partial(warm, shape, target), configs)
        with suppress(multiprocessing.TimeoutError, StopIteration):
            while (left := deadline - time.monotonic() - BENCH_S * len(done)) > 0:
                done.append(results.next(left))
    return done


def compare(text, trials, seconds, target, folder):
    import torch

    from tilewright_worker.backends.torch_gpu import Gpu
    from tilewright_worker.kernels.triton_matmul import triton_matmul
    from tilewright_worker.timers.events_cold_l2 import ColdEventTimer

    started = time.monotonic()
    deadline = started + 0.9 * seconds
    [answer] = tw.tune(
        "triton-matmul",
        text,
        trials=trials,
        time=0.3 * seconds,
        device=target.device,
        db=folder / "a.db",
        ray=False,
        workers=1,
    )
    ours_s = time.monotonic() - started
    if not answer.config:
        return {"shape": text, "error": f"No config was confirmed in {ours_s:.0f} s."}

    shape, backend = answer.shape, Gpu(target)
    a, b, c = map(backend.place, triton_matmul.inputs(shape, np.random.default_rng(0)))
    space = space_for(triton_matmul, shape, target)
    configs = [space.config(row) for row in sampling.pool(space).rows]
    random.Random(0).shuffle(configs)
    # The first call builds Triton's driver stubs, which would weigh too much in a small sample.
    autotuned([default_for(triton_matmul, shape, target, space)], a, b, c, deadline)

    started = time.monotonic()
    theirs, sample = autotuned(configs, a, b, c, started + 0.25 * (deadline - started))
    theirs_s = (time.monotonic() - started) * len(configs) / len(sample)
    covered = len(sample)
    if covered < len(configs):
        rest = warmed(configs[covered:], shape, target, deadline)
        theirs, reached = autotuned([theirs, *rest], a, b, c, deadline)
        covered += len(reached) - 1

    calls = [partial(triton_matmul(shape, config), a, b, c) for config in (answer.config, theirs)]
    calls.append(partial(torch.matmul, a, b, out=c))
    for call in calls:
        call()
    timer = ColdEventTimer()
    turns = [[timer.time_ns(call, 10, None) for call in calls] for _ in range(21)]
    return {
        "shape": text,
        "config": answer.config,
        "trials": answer.trials,
        "median_ns": statistics.median(turn[0] for turn in turns),
        "speed_over_autotune": statistics.median(turn[1] / turn[0] for turn in turns),
        "speed_over_torch": statistics.median(turn[2] / turn[0] for turn in turns),
        "tuning_s": ours_s,
        "autotune_config": theirs,
        "autotune_s": theirs_s,
        "autotune_s_is_estimate": len(sample) < len(configs),
        "autotune_covered": covered,
        "space": len(configs),
    }


def line(row):
    if "error" in row:
        return f"| {row['shape']} | {row['error']} | | | |"
    mark = "~" * row["autotune_s_is_estimate"]
    return (
        f"| {row['shape']} | {row['speed_over_autotune']:.3f} "
        f"| {row['tuning_s']:.0f} s / {mark}{row['autotune_s']:.0f} s "
        f"| {row['autotune_covered']} of {row['space']} | {row['speed_over_torch']:.3f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="MxNxK, in float16")
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seconds", type=float, default=240, help="for all the shapes together")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here too")
    options = parser.parse_args()
    if not (0 < options.seconds < math.inf and options.trials > 0):
        parser.error("--seconds and --trials must be above zero")
    gpus = [slot.target for slot in accelerators.slots() if slot.target.kind in ("cuda", "hip")]
    if not gpus:
        sys.exit("This benchmark needs an NVIDIA or AMD GPU, and found none.")
    target, rows, deadline = gpus[0], [], time.monotonic() + options.seconds
    print(f"{target.device}; {target.toolchain}\n")
    print("| shape | speed / autotune's | tuning time / its | it covered | speed / torch's |")
    print("|---|--:|--:|--:|--:|")
    for done, text in enumerate(options.shapes):
        share = max(1.0, (deadline - time.monotonic()) / (len(options.shapes) - done))
        with tempfile.TemporaryDirectory() as folder:
            # An empty cache, so that the autotuner pays for its own compiling.
            os.environ["TRITON_CACHE_DIR"] = folder
            rows.append(compare(text, options.trials, share, target, Path(folder)))
        print(line(rows[-1]), flush=True)
        if options.json:
            figures = {"device": target.device, "toolchain": target.toolchain, "shapes": rows}
            options.json.parent.mkdir(parents=True, exist_ok=True)
            options.json.write_text(json.dumps(figures, indent=2) + "\n")
    if any("error" in row for row in rows):
        sys.exit("Some shapes have no answer. Give more --seconds.")


if __name__ == "__main__":
    try:
        main()
    except tw.TilewrightError as error:
        sys.exit(str(error))

"""Tuned `triton-matmul` beside `torch.matmul` and an exhaustive `@triton.autotune`. Needs a GPU.

Every shape is held against torch, and then, as far as time allows, against Triton's autotuner. That
compiles one config at a time, and may not get through the space. Its wall time is then scaled up
from the random sample that it did finish. The other configs are compiled on every core and timed
briefly, and it chooses among the best of them. Its speed is judged only if none was left out.
"""

import math
import multiprocessing
import os
import random
import statistics
import time
from contextlib import suppress
from functools import partial

import device_bench
import numpy as np

import tilewright as tw
from tilewright_core import sampling
from tilewright_core.kernel import default_for, space_for
from tilewright_worker.frontends.triton.options import config_arguments

SHAPES = ["4096x4096x4096", "16x4096x4096", "1023x1537x2049"]
BRIEF_MS, SHORTLIST = 10, 8
LEAST_S = 75
"""The autotuner gets this on the first shape at any rate, and is not begun on another with less."""


def autotuned(configs, a, b, c, deadline=math.inf, **lengths):
    """Runs Triton's autotuner. Returns the configs that it reached in time, the fastest first."""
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
        return triton.testing.do_bench(call, quantiles=quantiles, **lengths)

    listed = [triton.Config(**config_arguments(config)) for config in configs]
    tuner = triton.autotune(listed, ["m", "n", "k"], post_hook=finish, do_bench=bench)(gemm)
    tuner[grid](*passes.arguments(a, b, c, partials))
    torch.cuda.synchronize()
    if len(configs) == 1:
        return configs
    order = sorted(range(reached), key=lambda i: tuner.configs_timings[listed[i]])
    return [configs[i] for i in order]


def warm(shape, target, config):
    """Compiles one config into the autotuner's cache, in a process that leaves the GPU alone."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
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
    done, cores = [], min(32, len(os.sched_getaffinity(0)), len(configs))
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        results = pool.imap_unordered(partial(warm, shape, target), configs)
        with suppress(multiprocessing.TimeoutError, StopIteration):
            while (left := deadline - time.monotonic() - 2e-3 * BRIEF_MS * len(done)) > 0:
                done.append(results.next(left))
    return done


def arguments(answer):
    from tilewright_worker.kernels.triton_matmul import triton_matmul

    return triton_matmul.inputs(answer.shape, np.random.default_rng(0))


def speed_over(bench, answer, rival):
    """The winner's, beside a config or else `torch.matmul`, in turns and with a cold L2."""
    import torch

    from tilewright_worker.kernels.triton_matmul import triton_matmul
    from tilewright_worker.timers.events_cold_l2 import ColdEventTimer

    (a, b, c), build = arguments(answer), partial(triton_matmul, answer.shape)
    theirs = partial(build(rival), a, b, c) if rival else partial(torch.matmul, a, b, out=c)
    calls, timer = [partial(build(answer.config), a, b, c), theirs], ColdEventTimer()
    for call in calls:
        call()
    turns = [[timer.time_ns(call, 10, None) for call in calls] for _ in range(21)]
    ours_ns, theirs_ns = map(statistics.median, zip(*turns, strict=True))
    bench.detail(shape=answer.shape, rival=rival or "torch", ours_ns=ours_ns, theirs_ns=theirs_ns)
    return statistics.median(theirs / ours for ours, theirs in turns)


def beside_autotune(bench, text, answer, tuning_s):
    from tilewright_worker.kernels.triton_matmul import triton_matmul

    shape, target, given = answer.shape, bench.target, arguments(answer)
    space = space_for(triton_matmul, shape, target)
    configs = [space.config(row) for row in sampling.pool(space).rows]
    random.Random(0).shuffle(configs)
    # The first call builds Triton's driver stubs, which would weigh too much in a small sample.
    autotuned([default_for(triton_matmul, shape, target, space)], *given)

    started, left_s = time.monotonic(), max(bench.left_s, LEAST_S)
    best = autotuned(configs, *given, started + bench.size(0.15 * left_s, 0))
    theirs_s, covered = (time.monotonic() - started) * len(configs) / len(best), len(best)
    how = "" if covered == len(configs) else f", scaled up from {covered} configs"
    bench.detail(shape=shape, autotune_s=theirs_s, sampled=covered, space=len(configs))
    bench.figure(f"tuning time / autotune's, {text}{how}", tuning_s / theirs_s, "at most", 0.1)
    if how and (rest := warmed(configs[covered:], shape, target, started + left_s)):
        shortlist = autotuned(rest, *given, warmup=1, rep=BRIEF_MS)[:SHORTLIST]
        best, covered = autotuned([best[0], *shortlist], *given), covered + len(rest)
    name = f"speed / autotune's, {text}, {covered} of {len(configs)} configs"
    speed = speed_over(bench, answer, best[0])
    bench.figure(name, speed, "at least", 0.98, settled=covered == len(configs))


def main(bench):
    import torch

    torch.cuda.init()  # The autotuner is not charged with this either.
    tuned, speeds = [], []
    shapes = bench.options.shapes or bench.size(SHAPES, ["16x16x32"])
    for text in shapes:
        # A store to itself, so that no shape learns from another.
        started, db = time.monotonic(), bench.folder / f"{len(tuned)}.db"
        budget = {"trials": bench.options.trials, "time": 0.5 * bench.options.seconds / len(shapes)}
        [answer] = bench.tune("triton-matmul", text, timing="cold", db=db, **budget)
        tuned.append((text, answer, time.monotonic() - started))
        bench.detail(tuning_s=tuned[-1][2], **answer.to_dict())
        if not answer.config:
            raise SystemExit(f"No config was found for {text}. Give more --seconds.")
        speeds.append(speed_over(bench, answer, None))
        bench.figure(f"speed / torch.matmul's, {text}", speeds[-1])
        if len(tuned) == 1:
            rows = [r for r in tw.results(db=db) if (r["phase"], r["status"]) == ("search", "ok")]
            check_s, timing_s = (
                statistics.median(row[key] for row in rows if row["timing_s"])
                for key in ("check_s", "timing_s")
            )
            bench.detail(check_s=check_s, timing_s=timing_s)
            bench.figure(f"a trial's checking / timing, {text}", check_s / timing_s, "at most", 1)
    mean = statistics.geometric_mean(speeds)
    bench.figure("speed / torch.matmul's, geometric mean", mean, "at least", 0.95)
    for done, one in enumerate(tuned):
        if not done or bench.left_s > LEAST_S:
            beside_autotune(bench, *one)


if __name__ == "__main__":
    parser = device_bench.parser(__doc__, 240)
    parser.add_argument("shapes", nargs="*", help="MxNxK, in float16")
    parser.add_argument("--trials", type=int, default=60)
    with device_bench.opened(parser, "cuda", "hip") as bench:
        main(bench)

"""Tuned `pallas-matmul` beside `jnp.matmul`, in one run. Needs a TPU."""

import os
import statistics
from functools import partial

import device_bench
import numpy as np

from tilewright_worker.backends import open_backend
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


def main(bench):
    # One process owns a chip, so this one leaves JAX alone until the workers have gone.
    budget_s = TUNING_SHARE * bench.options.seconds
    answers = bench.tune("pallas-matmul", bench.options.shapes, time=budget_s)
    os.environ.update(bench.slot.environment)
    compared = 0
    with holding(bench.slot.locks):
        backend = open_backend(pallas_matmul, bench.target)
        for answer in answers:
            if answer.config and (not compared or bench.left_s > 0):
                bench.detail(**(row := compare(answer, backend)))
                name = "speed / jnp.matmul's, {m}x{n}x{k}".format(**answer.shape)
                bench.figure(name, row["speed_over_jnp"])
                compared += 1
    if compared < len(answers):
        raise SystemExit("Some shapes were not compared. Give more --seconds.")


if __name__ == "__main__":
    parser = device_bench.parser(__doc__, 180)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    with device_bench.opened(parser, "tpu") as bench:
        main(bench)

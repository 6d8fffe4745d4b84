"""Two sound configs, beside a baseline that does what `shape["fault"]` says."""

import ctypes
import time

import numpy as np

import tilewright as tw

state = {"broken": False, "calls": 0}


def baseline(a, shape):
    fault = shape["fault"]
    state["calls"] += 1
    if fault == "raises":
        raise RuntimeError("no such routine")
    if fault == "refuses":
        raise tw.InputError("not for this shape")
    if fault == "missing":
        import no_such_library  # noqa: F401
    if fault == "segfaults_later" and state["calls"] > 20:
        ctypes.string_at(0)
    if fault == "hangs":
        time.sleep(600)
    if fault == "slow":
        time.sleep(0.03)
        with open(shape["log"], "a") as log:
            log.write(".")
    state["broken"] |= fault == "poisons"
    a *= 3  # Its own business, which no config may notice.


@tw.kernel(
    space={"x": [0, 1]},
    default={"x": 0},
    inputs=lambda shape, rng: (np.empty(64), rng.standard_normal(64), dict(shape)),
    outputs=[0],
    reference=lambda a, shape: 2 * a,
    baseline=baseline,
)
def with_baseline(shape, config):
    def run(out, a, shape):
        if state["broken"]:
            raise RuntimeError("the process is broken")
        np.multiply(a, 2, out=out)

    return run

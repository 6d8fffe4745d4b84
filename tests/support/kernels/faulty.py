"""Ten configs, of which the seventh would be the fastest if it did not do `shape["fault"]`."""

import ctypes
import os
import subprocess
import sys
import time

import numpy as np

import tilewright as tw

state = {"broken": False, "unbuildable": False, "hoard": [], "calls": 0}


def misbehave(fault, shape, result):
    if fault == "segfault":
        ctypes.string_at(0)
    elif fault == "exit":
        os._exit(3)
    elif fault == "sys_exit":
        sys.exit(0)
    elif fault == "raise":
        raise RuntimeError("[bold]no\0 luck'; DROP TABLE jobs; --")
    elif fault == "hang":
        sleeper = subprocess.Popen(["sleep", "600"], start_new_session=shape["detach"])
        with open(shape["log"], "a") as log:
            print(os.getpid(), sleeper.pid, file=log)
        time.sleep(600)
    elif fault == "flood":
        while True:
            print("x" * 1000)
    elif fault == "leak":
        state["hoard"].append(np.ones(500_000))
    elif fault == "wrong":
        result[3] += 1
    elif fault == "nan":
        result[3] = np.nan
    elif fault == "wrong_later":
        state["calls"] += 1
        result[3] += state["calls"] > 4
    elif fault == "poison":
        state["broken"] = True
    elif fault == "poison_late":
        state["calls"] += 1
        state["broken"] = state["calls"] > 80 or state["broken"]
        time.sleep(0.0005)
    elif fault == "slow_leak":
        state["hoard"].append(np.ones(2500))
    elif fault == "stray":
        subprocess.run(["sh", "-c", 'setsid sleep 600 & echo $! >> "$0"', shape["log"]])
        ctypes.string_at(0)
    elif fault == "poison_builds":
        state["unbuildable"] = True
    elif fault == "nothing":
        return None
    elif fault == "short":
        return result[:-1]
    return result


@tw.kernel(
    space={"x": range(1, 11)},
    default={"x": 1},
    shape_defaults={"guilty": "7"},
    inputs=lambda shape, rng: rng.standard_normal(64),
    reference=lambda a: 2 * a,
)
def faulty(shape, config):
    guilty = shape["guilty"] == "all" or str(config["x"]) == str(shape["guilty"])
    fault = shape["fault"] if guilty else ""
    if fault == "build" or state["unbuildable"]:
        raise ValueError("cannot build this")
    if fault == "no_callable":
        return None
    if fault == "unless_fixed" and not os.path.exists(shape["log"]):
        raise OSError("the disk is full")
    if fault == "slow_build":
        time.sleep(0.3 * os.path.exists(shape["log"]))
    if fault == "invalid":
        raise tw.InvalidConfig("too many registers")
    if fault == "bad_c":
        tw.compile_c("void f(void) { nonsense }")
    if fault == "hoard_at_build":
        state["hoard"].append(np.ones(25_000_000))
        with open(shape["log"], "a") as log:
            print(len(state["hoard"]), file=log)
    memo = []

    def run(a):
        if state["broken"] and not guilty:
            raise RuntimeError("the process is broken")
        if fault == "stale":
            memo.append(2 * a)
            return memo[0]
        if fault == "empty":
            return np.empty_like(a)
        if not guilty:
            time.sleep(0.001 if shape["fault"] == "poison_late" else 0.0003)
        return misbehave(fault, shape, 2 * a)

    return run


@tw.kernel(
    space=lambda shape, target: {"fault": shape["faults"].split(), "x": [1, 7]},
    default=lambda shape, target: {"fault": shape["faults"].split()[0], "x": 1},
    inputs=faulty.inputs,
    reference=faulty.reference,
)
def each_fault(shape, config):
    """For each of `shape["faults"]`, a sound config and then one that has it."""
    return faulty.build({"fault": config["fault"], "guilty": 7}, config)

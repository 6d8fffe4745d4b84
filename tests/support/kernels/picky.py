"""Kernels whose times or results depend on how they are run."""

import enum
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tilewright as tw

IMPORTED_AS = os.urandom(8).hex()
SETTING = {}


def declare(space, **options):
    options = {
        "default": {name: values[0] for name, values in space.items()},
        "inputs": lambda shape, rng: rng.standard_normal(256),
        "reference": lambda a: 2 * a,
    } | options
    return tw.kernel(space=space, **options)


@declare({"x": [0, 1]})
def logged(shape, config):
    def run(a):
        with open(shape["log"], "a") as log:
            print(config["x"], os.getpid(), IMPORTED_AS, a.ctypes.data, file=log)
        return 2 * a

    return run


@declare({"threads": [1, 4]})
def setting(shape, config):
    SETTING.update(config)
    time.sleep(shape["build_ms"] / 1000)

    def run(a):
        assert SETTING["threads"] == config["threads"], "it ran under another config's setting"
        if SETTING["threads"] == 1:
            time.sleep(0.001)
        return 2 * a

    return run


@declare({"sorts": [False, True]}, reference=np.median)
def median(shape, config):
    def run(a):
        if not config["sorts"]:
            time.sleep(0.001)
        return np.median(a, overwrite_input=config["sorts"] or shape["always"])

    return run


class Mode(enum.IntEnum):
    SLOW = 0
    QUICK = 1


class Order(enum.StrEnum):
    ROWS = "rows"


def compile_members(shape, config, target):
    return config["mode"].name.encode()


@tw.kernel(
    space=lambda shape, target: {"mode": Mode, "order": [Order.ROWS], "size": np.arange(1)},
    default={"mode": Mode.SLOW, "order": Order.ROWS, "size": 0},
    inputs=lambda shape, rng: rng.standard_normal(4),
    reference=lambda a: 2 * a,
    compile=compile_members,
)
def members(shape, config, binary):
    assert config["order"] is Order.ROWS and type(config["size"]) is int
    assert config["mode"] is Mode[binary.decode()]

    def run(a):
        if config["mode"] is Mode.SLOW:
            time.sleep(0.001)
        return 2 * a

    return run


OPENMP = """
void twice(const double *a, double *out) {
#pragma omp parallel for
    for (int i = 0; i < 256; i++)
        for (volatile int again = 0; again < 2000; again++) out[i] = 2 * a[i];
}
"""


def spin(stop):
    while not stop():
        pass


@declare({"x": [0]})
def threaded(shape, config):
    if shape["how"] == "openmp":
        twice = tw.load_c(tw.compile_c(OPENMP, flags=["-fopenmp"]), "twice")
    elif shape["how"] == "stray":
        threading.Thread(target=spin, args=[lambda: False], daemon=True).start()
    pool, square = ThreadPoolExecutor(2), np.ones((200, 200))

    def run(a):
        out = 2 * a
        if shape["how"] == "openmp":
            twice(a, out)
        elif shape["how"] == "pool":
            list(pool.map(np.sort, [square] * 4))
        else:
            square @ square
            time.sleep(0.001)
        return out

    return run

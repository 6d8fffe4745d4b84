"""A kernel with a compile stage, which logs where and when each stage ran."""

import json
import os
import time

import tilewright as tw


def log(shape, stage, config, started):
    entry = {"stage": stage, "pid": os.getpid(), "parent": os.getppid(), "x": config}
    entry |= {"from": started, "to": time.monotonic(), "sees": os.environ["CUDA_VISIBLE_DEVICES"]}
    with open(shape["log"], "a") as file:
        print(json.dumps(entry), file=file)


def build(shape, config, target):
    started = time.monotonic()
    time.sleep(shape["build_s"])
    log(shape, "compile", config["x"], started)
    if shape["faults"] and config["x"] == 3:
        raise tw.InvalidConfig("It needs 300 KiB of shared memory.")
    if shape["faults"] and config["x"] == 4:
        os.abort()
    return str(config["x"]).encode()


@tw.kernel(
    space={"x": range(12)},
    default={"x": 0},
    shape_defaults={"build_s": 0.0, "faults": False},
    inputs=lambda shape, rng: rng.random(4),
    reference=abs,
    compile=build,
)
def staged(shape, config, binary):
    seconds = 0.0005 if binary == b"2" else 0.003

    def run(a):
        started = time.monotonic()
        if binary == b"5" and "kills" in shape:
            open(shape["kills"], "w").close()
            os.abort()
        time.sleep(seconds)
        log(shape, "run", int(binary), started)
        return a

    return run

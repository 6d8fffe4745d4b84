"""A kernel whose times are known: every config but x=13 sleeps."""

import os
import time

import tilewright as tw

BUILT = set()


@tw.kernel(
    space={"x": range(40)},
    constraints=["x < n"],
    default={"x": 0},
    inputs=lambda shape, rng: rng.standard_normal(4),
    reference=lambda a: a + 1,
    flops=lambda shape: 4,
)
def sleepy(shape, config):
    if config["x"] not in BUILT:  # As with a compiler's cache. Building holds the core's lock.
        time.sleep(float(os.environ.get("SLEEPY_BUILD_S", "0")))
        BUILT.add(config["x"])
    gate = os.environ.get("SLEEPY_GATE")
    if gate and config["x"] == 5 and not os.path.exists(gate):
        with open(f"{gate}.reached", "a") as file:
            print(os.getpid(), os.getppid(), file=file)
        while not os.path.exists(gate):
            time.sleep(0.02)

    def run(a):
        start = time.monotonic()
        if config["x"] != 13:  # On a busy core, a short sleep lasts as long as a longer one.
            time.sleep(0.001)
        if log := os.environ.get("SLEEPY_LOG"):
            with open(log, "a") as file:
                print(start, time.monotonic(), os.getpid(), os.environ["HOME"], file=file)
        return a + 1

    return run

"""A kernel with no reference, whose baseline skips the sleep that every config takes."""

import time

import tilewright as tw


def library(a):
    if len(a) == 13:
        raise ValueError("no odd sizes")
    return a + a


@tw.kernel(
    space={"x": range(10), "order": ["C", "F"]},
    constraints=["x <= m"],
    default={"x": 0, "order": "C"},
    inputs=lambda shape, rng: (rng.standard_normal(shape["m"]),),
    baseline=library,
    bytes=lambda shape: 16 * shape["m"],
)
def rivalled(shape, config):
    def run(a):
        time.sleep(0.0001)
        return 2 * a

    return run

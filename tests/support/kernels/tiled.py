"""A kernel whose best tile is the largest that fits, and which `TILED_BREAK` can break."""

import os
import time

import tilewright as tw

TILES = [1, 2, 4, 8, 16]
COMMON = {"default": {"tile": 1}, "inputs": lambda shape, rng: rng.random(4), "reference": abs}


def build(shape, config):
    wrong = os.environ.get("TILED_BREAK") == str(config["tile"])

    def run(a):
        time.sleep(0.004 / config["tile"])
        return a + wrong

    return run


fixed = tw.kernel(space={"tile": TILES}, constraints=["tile <= m"], name="fixed", **COMMON)(build)
varying = tw.kernel(
    space=lambda shape, target: {"tile": [tile for tile in TILES if tile <= shape["m"]]},
    name="varying",
    **COMMON,
)(build)

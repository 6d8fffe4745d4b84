"""How often a live search claims a speed-up that is not there, or misses one that is.

Each search is one shape with 20 configs that all do six passes of the same arithmetic. In the
second half, one config, in a different place each time, does five: a true speed-up of 1.2. With
few `--elements` a call takes microseconds, so that the timing's own costs would show.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import tilewright as tw

CONFIGS = 20


def faster(shape):
    return int(np.random.default_rng(shape["run"]).integers(1, CONFIGS)) if shape["gain"] else None


@tw.kernel(
    space={"x": range(CONFIGS)},
    default={"x": 0},
    inputs=lambda shape, rng: rng.random(shape["n"]),
    reference=np.sqrt,
)
def passes(shape, config):
    count = 5 if config["x"] == faster(shape) else 6
    out = np.empty(shape["n"])

    def run(a):
        for _ in range(count):
            np.sqrt(a, out=out)
        return out

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=200)
    parser.add_argument("--elements", type=int, default=20_000)
    options = parser.parse_args()
    runs = options.searches
    shapes = {"run": range(runs), "n": options.elements}
    with tempfile.TemporaryDirectory() as folder:
        same, gain = (
            tw.tune(passes, shapes | {"gain": gain}, cold=True, db=Path(folder, "trust.db"))
            for gain in (False, True)
        )
    claims = sum(not answer.is_default for answer in same)
    won = [answer for answer in gain if answer.config == {"x": faster(answer.shape)}]
    print(f"20 equal configs: {claims} of {runs} searches claim a speed-up")
    print(f"one config 20% faster: it wins {len(won)} of {runs} searches")
    print(f"its median reported speed-up: {np.median([answer.speedup for answer in won]):.3f}")


if __name__ == "__main__":
    main()

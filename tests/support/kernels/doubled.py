"""A C kernel in which `unused` never reaches the binary, and `grid` only the launch."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import tilewright as tw

SOURCE = b"""
void twice(const double *in, double *out, long first, long step) {
  for (long i = first * TILE; i < 64; i += step * TILE)
    for (long j = i; j < i + TILE; j++) out[j] = 2 * in[j];
}
"""


def build(shape, config, target):
    macros = [f"-D{name.upper()}={config[name]}" for name in ("tile", "unused")]
    with tempfile.TemporaryDirectory() as folder:
        options = ["-shared", "-fPIC", "-nostdlib", "-s", "-xc", "-", "-o", "k.so"]
        subprocess.run(["cc", *macros, *options], input=SOURCE, cwd=folder, check=True)
        return Path(folder, "k.so").read_bytes()


@tw.kernel(
    space={"tile": [2, 4, 8], "grid": [1, 2], "unused": [0, 1]},
    default={"tile": 2, "grid": 1, "unused": 0},
    inputs=lambda shape, rng: rng.random(64),
    reference=lambda a: 2 * a,
    compile=build,
)
def doubled(shape, config, binary):
    twice, grid = tw.load_c(binary, "twice"), config["grid"]

    def run(a):
        out = np.empty_like(a)
        for first in range(grid):
            twice(a, out, first, grid)
        return out

    return run

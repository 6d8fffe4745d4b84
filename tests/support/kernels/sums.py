"""Matrix products summed a tile at a time, rightly and wrongly."""

import numpy as np

import tilewright as tw


def inputs(shape, rng):
    sizes = [(shape["m"], shape["k"]), (shape["k"], shape["m"])]
    return [rng.standard_normal(s).astype(shape["dtype"], order=shape["layout"]) for s in sizes]


@tw.kernel(
    space={"tile": [128, 256], "skip": [0, 128]},
    default={"tile": 128, "skip": 0},
    shape_defaults={"dtype": "float16", "layout": "C", "m": 4},
    inputs=inputs,
    reference=np.matmul,
)
def sums(shape, config):
    tile, k = config["tile"], shape["k"] - config["skip"]

    def run(a, b):
        assert a.flags[f"{shape['layout']}_CONTIGUOUS"]
        total = np.zeros((len(a), len(a)), a.dtype)
        for start in range(0, k - tile + 1, tile):
            total += a[:, start : start + tile] @ b[start : start + tile]
        return total

    return run

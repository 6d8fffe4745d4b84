"""A user's Pallas kernel, some of whose blocks no TPU takes."""

import jax
import numpy as np
from jax.experimental import pallas as pl

import tilewright as tw
from tilewright.jax import compile_for, load


def doubling(config, interpret=False):
    def body(x_ref, y_ref):
        y_ref[...] = 2 * x_ref[...]

    def run(x):
        block = pl.BlockSpec((config["rows"], x.shape[1]), lambda i: (i, 0))
        return pl.pallas_call(
            body,
            out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
            grid=(pl.cdiv(x.shape[0], config["rows"]),),
            in_specs=[block],
            out_specs=block,
            interpret=interpret,
        )(x)

    return run


def inputs(shape, rng):
    return rng.standard_normal((shape["m"], 1024), np.float32)


def build(shape, config, target):
    return compile_for(
        target, doubling(config), jax.ShapeDtypeStruct((shape["m"], 1024), "float32")
    )


declared = {
    "backend": "jax",
    "default": {"rows": 8},
    "inputs": inputs,
    "reference": lambda x: 2 * x,
}


@tw.kernel(device="tpu", space={"rows": [8, 12, 2048]}, compile=build, **declared)
def doubled(shape, config, binary):
    return load(binary, doubling(config))


@tw.kernel(space={"rows": [8, 16]}, **declared)
def interpreted(shape, config):
    return jax.jit(doubling(config, interpret=True))

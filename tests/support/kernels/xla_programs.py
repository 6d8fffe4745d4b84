"""JAX programs whose layouts are tuned."""

import jax
import jax.numpy as jnp
import numpy as np

from tilewright import xla


def draw(rng, *dims):
    return rng.standard_normal(dims, np.float32) / 4


@jax.jit
def inner(a, b):
    return jnp.tanh(a @ b)


def mixed(images, filters, weights, gain):
    """A convolution, a reshape, and dots in a nested jit and in a loop."""
    rows = jax.lax.conv_general_dilated(2 * images, filters, (1, 1), "SAME").reshape(8, 30)
    rows = inner(rows, weights["first"])
    rows, _ = jax.lax.scan(lambda c, _: (jnp.tanh(c @ weights["loop"]), None), rows, length=2)
    return {"rows": gain * rows, "sums": rows.sum(0)}


def mixed_inputs(shape, rng):
    weights = {"first": draw(rng, 30, 16), "loop": draw(rng, 16, 16)}
    return draw(rng, 2, 3, 5, 6), draw(rng, 4, 3, 3, 3), weights, 2.0


def layers(x, weights):
    for weight in weights:
        x = x @ weight
    return x


def layers_inputs(shape, rng):
    weights = [draw(rng, 16 + i, 17 + i) for i in range(shape["depth"])]
    return draw(rng, 24, 16), weights


def folded(x):
    """XLA removes the product, and its operands with it."""
    product = jnp.ones((7, 3)) @ jnp.ones((3, 9))
    return x + jax.lax.select(False, product.sum(), 0.0)


small = xla.from_function(mixed, inputs=mixed_inputs, options={"xla_cpu_enable_fast_math": [True]})
deep = xla.from_function(layers, inputs=layers_inputs)
dropped = xla.from_function(folded, inputs=lambda shape, rng: draw(rng, 5))

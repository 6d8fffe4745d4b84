"""Small JAX programs that between them use most kinds of instruction."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def attention(q, k, v):
    with jax.named_scope('naïve "scores" // /* \\'):
        scores = jnp.einsum("bhqd,bhkd->bhqk", q, k)
    return jnp.einsum("bhqk,bhkd->bhqd", jax.nn.softmax(scores), v)


def pooled(image, kernel):
    convolved = lax.conv_general_dilated(
        image,
        kernel,
        (2, 1),
        ((1, 2), (0, 1)),
        rhs_dilation=(1, 2),
        feature_group_count=2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    return lax.reduce_window(convolved, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME").sum()


def loops(x):
    x, _ = lax.scan(lambda carry, row: (jnp.tanh(carry + row), None), x[0], x)
    x = lax.while_loop(lambda x: x.sum() < 100, lambda x: x * 2, x)
    x = lax.switch(x[0].astype(int), [jnp.sin, jnp.cos, jnp.exp], x)
    return lax.cond(x[1] > 0, jnp.sqrt, jnp.abs, x)


def moves(x, indices):
    padded = lax.pad(x[1:7:2, ::-1], 0.0, ((1, -1, 1), (2, 0, 0)))
    window = lax.dynamic_slice(x, (indices[0], 0), (2, 3))
    table = np.arange(64, dtype=np.float32).reshape(8, 8)
    joined = jnp.concatenate([x[indices], x.T + table]).astype(jnp.bfloat16)
    scattered = x.at[indices].add(1.0).astype(jnp.float8_e4m3fn)
    return padded, window, joined, scattered, jnp.argsort(x), x.argmax(0), lax.top_k(x, 2)


def library(x):
    return jnp.fft.rfft(x), jnp.linalg.cholesky(x), jnp.cumsum(x, 1)


PROGRAMS = {
    "attention": (attention, *[ones(2, 3, 8, 4)] * 3),
    "convolution": (jax.grad(pooled, (0, 1)), ones(2, 9, 8, 4), ones(3, 2, 2, 6)),
    "loops": (loops, ones(7, 4)),
    "moves": (moves, ones(8, 8), ones(3, dtype=np.int32)),
    "library": (library, ones(8, 8)),
}

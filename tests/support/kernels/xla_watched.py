"""A layout kernel whose processes note in a file what they compile, and when they time."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import compiler

from tilewright import xla
from tilewright_worker.timers.wall_awaited import AwaitedWallTimer


def note_calls(owner, name, describe):
    real = getattr(owner, name)

    def noting(*args, **options):
        with open(os.environ["XLA_WATCHED_LOG"], "a") as log:
            print(os.getpid(), describe(*args), file=log)
        return real(*args, **options)

    setattr(owner, name, noting)


note_calls(AwaitedWallTimer, "time_ns", lambda *_: "times")
note_calls(
    compiler,
    "backend_compile_and_load",
    lambda _, module, *rest: "program" if "tanh" in str(module) else "other",
)


def product(matrix, vector):
    """XLA removes the second product, and its operand's layout with it."""
    used = jnp.tanh(matrix) @ vector
    return used + jax.lax.select(False, (jnp.ones((7, 3)) @ jnp.ones(3)).sum(), 0.0)


def inputs(shape, rng):
    return rng.standard_normal((4, 6), np.float32), rng.standard_normal(6, np.float32)


watched = xla.from_function(product, inputs=inputs)

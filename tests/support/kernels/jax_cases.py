"""JAX kernels that each try one thing that the harness must cope with."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import tilewright as tw


def vector(shape, rng):
    return rng.standard_normal(256).astype(jnp.dtype(shape.get("dtype", "float32")))


def declare(modes, reference, inputs=vector, **options):
    return tw.kernel(
        backend="jax",
        device="any",
        space={"mode": modes},
        default={"mode": modes[0]},
        inputs=inputs,
        reference=reference,
        **options,
    )


@jax.jit
def laboriously(x):
    """Returns at once: a long loop on the device, which changes nothing that can be seen."""
    spun = jax.lax.fori_loop(0, 400, lambda _, m: jnp.tanh(m @ m), jnp.outer(x, x)[:128, :128])
    return x + 1e-30 * spun[0, 0]


@declare(["late", "prompt"], lambda x: (x + 1, {"second": [x]}))
def late_output(shape, config):
    first = jax.jit(lambda x: x + 1)
    second = laboriously if config["mode"] == "late" else lambda x: x
    return lambda x: (first(x), {"second": [second(x)]})


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Pair:
    low: jax.Array
    high: jax.Array


def nested_inputs(shape, rng):
    tree = {"w": [vector(shape, rng), jnp.asarray(vector(shape, rng))], "at": rng.permutation(256)}
    return tree, Pair(vector(shape, rng), vector(shape, rng)), jax.random.key(0), 2.0


def nested_reference(tree, pair, key, factor):
    picked = np.asarray(tree["w"][0])[np.asarray(tree["at"])]
    small = 1e-6 * np.asarray(tree["w"][1])
    return {"picked": picked * factor, "none": None, "pair": Pair(pair.high, small)}


@declare(["right", "small_leaf"], nested_reference, nested_inputs)
def nested(shape, config):
    mode = config["mode"]

    def run(tree, pair, key, factor):
        assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves((tree, pair)))
        small = tree["w"][1] * (2e-6 if mode == "small_leaf" else 1e-6)
        result = {"pair": Pair(pair.high, small), "picked": tree["w"][0][tree["at"]] * factor}
        result |= {"missing": {}, "extra": {"none": None, "more": small}}.get(mode, {"none": None})
        return small if mode == "flat" else result

    return run


@declare(
    ["keeps", "donates", "bound"],
    lambda state: {"x": state["x"] + 1},
    lambda s, r: {"x": vector(s, r)},
)
def donating(shape, config):
    donated = 0 if config["mode"] == "donates" or "greedy" in shape else ()
    step = jax.jit(lambda state: {"x": state["x"] + 1}, donate_argnums=donated)

    def run(state):
        assert config["mode"] != "bound", "the hook was ignored"
        result = step(state)
        assert state["x"].is_deleted() == (donated == 0)
        return result

    if config["mode"] == "bound":
        run.bind = lambda state: lambda: step(state)
    return run


@declare(["exact", "next", "some_next", "halved"], lambda x: x)
def rounding(shape, config):
    def run(x):
        if config["mode"] == "next":
            bits = jax.lax.bitcast_convert_type(x, f"uint{8 * x.dtype.itemsize}")
            return jax.lax.bitcast_convert_type(bits + 1, x.dtype)
        if config["mode"] == "some_next":
            return x.at[::50].set(rounding(shape, {"mode": "next"})(x[::50]))
        return x if config["mode"] == "exact" else (x.astype("float32") / 2).astype(x.dtype)

    return run

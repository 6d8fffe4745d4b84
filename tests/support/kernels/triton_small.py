"""Small Triton kernels, each with one of the features that a declaration must honour."""

import numpy as np
import triton
import triton.language as tl

from tilewright import triton as twt


@triton.jit
def offsets(BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= 2**16, "BLOCK is too long")
    return tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def add_one(x, out, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 32, "BLOCK is under a warp")
    at = offsets(BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n) + 1, mask=at < n)


def vectors(shape, rng):
    return rng.standard_normal(shape["n"], np.float32), np.empty(shape["n"], np.float32)


def launch(kernel, x, out):
    kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, len(x))


SETTINGS = {"inputs": vectors, "reference": lambda x: x + 1, "outputs": [1]}
DEFAULT = {"BLOCK": 64, "num_warps": 1, "num_stages": 2}
SPACE = {"BLOCK": [16, 64, 128], "num_warps": [1, 2, 64], "num_stages": [2, 3]}
plain = twt.kernel(add_one, space=SPACE, default=DEFAULT, **SETTINGS)(launch)


def clear(arguments):
    arguments["out"].zero_()


@triton.jit
def accumulate(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out + at, tl.load(x + at, mask=at < n) + 1, mask=at < n)


def autotuned(configs, **options):
    tuner = triton.autotune(configs, key=["n"], **options)(accumulate)
    return twt.kernel(tuner, **SETTINGS)(launch)


zeroed = autotuned([triton.Config({"BLOCK": 32})], reset_to_zero=["out"])
hooked = autotuned([triton.Config({"BLOCK": 32}, pre_hook=clear), triton.Config({"BLOCK": 64})])
pruned = autotuned(
    [triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 256})],
    prune_configs_by={
        "early_config_prune": lambda configs, named, **_: [
            config for config in configs if config.kwargs["BLOCK"] <= named["n"]
        ]
    },
)


@triton.jit
def centre(x, out, n, BLOCK: tl.constexpr):
    """Keeps a whole block alive across a reduction."""
    at = tl.arange(0, BLOCK)
    values = tl.load(x + at, mask=at < n, other=0.0)
    tl.store(out + at, values - tl.sum(values), mask=at < n)


HOARD = {"BLOCK": 2048, "num_warps": 1, "maxnreg": 24}
hoard = twt.kernel(
    centre,
    space={key: [value] for key, value in HOARD.items()},
    default=HOARD,
    max_spill_bytes=0,
    **SETTINGS,
)(launch)

"""Kernels that go wrong in one step each, which the shape's key `fault` names."""

import ctypes
import os
import time
import warnings

import numpy as np

import tilewright as tw


def strike(fault, step):
    if fault == step:
        print(f"about to fail in {step}")
        warnings.warn("TRITON_DEFAULT_FP_FUSION is unset", stacklevel=1)  # `check` leaves it out.
        raise ValueError(f"bad {step}")


def space(shape, target):
    strike(shape["fault"], "declaration")
    return {"way": ["plain", "slow", "wrong", "crash", "hang", "exit"], "size": [1, 2, 99]}


def inputs(shape, rng):
    strike(shape["fault"], "inputs")
    return rng.standard_normal(shape["n"]), shape["fault"]


def reference(x, fault):
    strike(fault, "reference")
    return 2 * x


def baseline(x, fault):
    strike(fault, "baseline")
    return x + x


def build(shape, config, target):
    strike(shape["fault"], "compile")
    return config["way"].encode()


declared = {
    "space": space,
    "constraints": ["size < 99"],
    "default": {"way": "plain", "size": 1},
    "shape_defaults": {"fault": "none"},
    "inputs": inputs,
    "compile": build,
}


def doubling(shape, config, binary):
    strike(shape["fault"], "build")

    def run(x, fault):
        strike(fault, "run")
        if binary == b"crash":
            print("last words")
            ctypes.string_at(0)
        if binary == b"exit":
            os._exit(0)
        if binary in (b"slow", b"hang"):
            time.sleep(600 if binary == b"hang" else 0.001)
        return np.multiply(x, 3 if binary == b"wrong" else 2)

    return run


broken = tw.kernel(
    **declared,
    reference=reference,
    baseline=baseline,
    flops=lambda shape: shape["n"],
    bytes=lambda shape: 16 * shape["n"],
    name="broken",
)(doubling)
unreferenced = tw.kernel(**declared, name="unreferenced")(doubling)
misfit = tw.kernel(**declared | {"constraints": ["size != n"]}, name="misfit")(doubling)
"""It has no reference, and n=1 rules its default out."""

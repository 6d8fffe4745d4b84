"""Turns a structure and a scale into a JAX function and its arguments."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

TRAINING = "_step"
"""Ends the name of a structure's training step: its gradients, applied to its arguments."""


@dataclass(frozen=True)
class Structure:
    family: str
    group: str
    """A network and its training step share operations, so they stay on one side of a split."""
    function: Callable
    sizes: dict[str, tuple[int, int]]
    """Each size at a scale of 1, and the power of it with which the work grows."""


STRUCTURES: dict[str, Structure] = {}


def family(name, **sizes):
    def member(trained=False):
        def register(function):
            for suffix in ("", TRAINING)[: 1 + trained]:
                STRUCTURES[function.__name__ + suffix] = Structure(
                    name, function.__name__, function, sizes
                )
            return function

        return register

    return member


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]
    spread: float = 1.0
    below: int = 0
    """Makes it an array of indices."""

    def draw(self, rng):
        if self.below:
            return np.asarray(rng.integers(self.below, size=self.shape, dtype=np.int32))
        return (rng.random(self.shape, np.float32) - 0.5) * np.float32(12**0.5 * self.spread)


class Supply:
    """Hands a structure its arguments in turn, so that it names each shape where it is used."""

    def __init__(self, give):
        self._give = give

    def __call__(self, *shape):
        return self._give(Argument(shape))

    def weight(self, *shape):
        return self._give(Argument(shape, spread=shape[-2] ** -0.5))

    def indices(self, below, *shape):
        return self._give(Argument(shape, below=below))


def sizes_of(name, scale, draw):
    """About `scale` times the smallest work, shared among the sizes anew for each draw."""
    sizes = STRUCTURES[name].sizes
    rng = np.random.default_rng([zlib.crc32(name.encode()), draw])
    shares = rng.dirichlet(np.full(len(sizes), 3.0))
    found = {}
    for (key, (base, power)), share in zip(sizes.items(), shares, strict=True):
        step = 1 if base < 8 else 4 if base < 16 else 8
        found[key] = step * max(1, round(base * scale ** (share / power) / step))
    return found


def program(name, sizes):
    """The function, and a description of each of its arguments."""
    structure, arguments = STRUCTURES[name], []

    def note(argument):
        arguments.append(argument)
        return jax.numpy.zeros(argument.shape, np.int32 if argument.below else np.float32)

    jax.eval_shape(lambda: structure.function(Supply(note), **sizes))

    def forward(*arrays):
        given = iter(arrays)
        return structure.function(Supply(lambda _: next(given)), **sizes)

    def step(*arrays):
        real = tuple(i for i, argument in enumerate(arguments) if not argument.below)
        slopes = jax.grad(lambda *a: (forward(*a) ** 2).mean(), real)(*arrays)
        return [arrays[i] - 0.01 * slope for i, slope in zip(real, slopes, strict=True)]

    function = step if name.endswith(TRAINING) else forward
    function.__name__ = name
    return function, arguments

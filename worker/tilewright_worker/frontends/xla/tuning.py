"""The parts of a kernel that tunes a program's layouts: its space, inputs, reference and stages."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from tilewright_core.errors import InputError, InvalidConfig
from tilewright_core.layouts import LayoutProgram
from tilewright_core.space import MAX_PARAMETERS
from tilewright_core.target import Target
from tilewright_core.text import encoding_of
from tilewright_core.values import Config, Shape, Value, canonical
from tilewright_worker.frontends.jax import COMPILED_AHEAD, PLATFORMS
from tilewright_worker.frontends.jax.ahead import building_for
from tilewright_worker.frontends.xla.description import describe
from tilewright_worker.frontends.xla.hlo import HloError, HloFile
from tilewright_worker.frontends.xla.program import Program
from tilewright_worker.frontends.xla.sites import DEFAULT, OPTION, LayoutError, spell_order
from tilewright_worker.frontends.xla.stage import Stage, uncompiled
from tilewright_worker.frontends.xla.tuned import in_layouts

Inputs = Callable[[Shape, Any], Any]
Options = Mapping[str, Sequence[Value]]

# Two cases are each held as drawn, on the device, and in the layouts of the configs being timed.
_COPIES = 8
# Integers may be indices or trip counts, so they stay small.
_INTEGER_LIMIT = 4
# Each holds a lowered program.
_KEPT_SHAPES = 8


class LayoutTuning:
    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Inputs,
        options: Options,
        parameters: Sequence[Any] | None = None,
    ) -> None:
        """`parameters` are the arguments' shapes and types, where those are known undrawn."""
        self._function, self._inputs, self._options = function, inputs, options
        self._parameters = parameters
        self._default = jax.jit(function)
        self._spaces: dict[str, dict[str, list[Value]]] = {}
        self._stages: dict[str, Stage] = {}

    @classmethod
    def of_file(cls, path: Path, inputs: Inputs | None, options: Options) -> "LayoutTuning":
        try:
            file = HloFile(path, encoding_of)
        except HloError as error:
            raise InputError(str(error)) from None
        if file.needs_x64:
            jax.config.update("jax_enable_x64", True)
        function = jax.jit(file.function())
        if inputs:
            return cls(function, inputs, options)
        _refuse_too_large(file.parameters)
        drawn = partial(_finite_draw, function, file.parameters)
        return cls(function, drawn, options, file.parameters)

    def inputs(self, shape: Shape, rng: Any) -> tuple[Any, ...]:
        made = self._inputs(shape, rng)
        return tuple(made) if type(made) in (tuple, list) else (made,)

    def reference(self, *args: Any) -> tuple[Any, ...]:
        return tuple(jax.tree.leaves(self._default(*args)))

    def space(self, shape: Shape, target: Target) -> dict[str, list[Value]]:
        key = canonical([shape, target.kind])
        if key not in self._spaces:
            self._spaces[key] = self._space(shape, target)
        return self._spaces[key]

    def _space(self, shape: Shape, target: Target) -> dict[str, list[Value]]:
        program = self._stage(shape, PLATFORMS[target.kind]).program
        sites = [site for site in program.sites.values() if site.orders()]
        by_size = sorted(sites, key=lambda site: -math.prod(site.dims))
        kept = set(by_size[: MAX_PARAMETERS - len(self._options)])
        space: dict[str, list[Value]] = {}
        for site in filter(kept.__contains__, sites):
            # Except on a TPU, inputs and outputs are row-major by default.
            repeats_default = not site.operation and target.kind != "tpu"
            space[site.name] = [DEFAULT, *map(spell_order, site.orders()[repeats_default:])]
        for name, values in self._options.items():
            # A host that only describes another device's kernel does not know its options.
            if (target.kind == "cpu") == (jax.default_backend() == "cpu"):
                _try_option(name, values)
            space[OPTION + name] = [DEFAULT, *values]
        if not space:
            raise InputError(
                "The program has no layout to choose: none of its inputs, outputs or dot, "
                "convolution and reshape operands has two dimensions longer than 1."
            )
        return space

    def program(self, shape: Shape, target: Target) -> LayoutProgram:
        program, space = (
            self._stage(shape, PLATFORMS[target.kind]).program,
            self.space(shape, target),
        )
        return describe(program, [site for name, site in program.sites.items() if name in space])

    def compile(self, shape: Shape, config: Config, target: Target) -> bytes:
        if target.kind not in COMPILED_AHEAD:
            return uncompiled(config)
        with building_for(target) as device, _refusing_layouts():
            return self._stage(shape, PLATFORMS[target.kind]).compile(config, device)

    def build(self, shape: Shape, config: Config, binary: bytes) -> "_Timed":
        stage = self._stage(shape, jax.export.default_export_platform())
        return _Timed(partial(stage.load, binary or uncompiled(config)))

    def _stage(self, shape: Shape, platform: str) -> Stage:
        key = canonical([shape, platform])
        stage = self._stages.pop(key, None)
        if stage is None:
            args = self._parameters or self.inputs(shape, np.random.default_rng(0))
            stage = Stage(Program(self._function, args, platform))
        self._stages[key] = stage
        if len(self._stages) > _KEPT_SHAPES:
            del self._stages[next(iter(self._stages))]
        return stage


class _Timed:
    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = cache(load)

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        return self.bind(*args)()

    def bind(self, *args: Any) -> Callable[[], tuple[Any, ...]]:
        """Loads the program, and puts the inputs into their layouts, outside the timing."""
        with _refusing_layouts():
            compiled = self._load()
        placed = jax.block_until_ready(in_layouts(compiled, args))
        return lambda: tuple(jax.tree.leaves(compiled(*placed)))


@contextmanager
def _refusing_layouts() -> Iterator[None]:
    try:
        yield
    except LayoutError as error:
        raise InvalidConfig(str(error)) from None


def _try_option(name: str, values: Sequence[Value]) -> None:
    """A misspelt option is one mistake in the declaration, not a failure of each config."""
    lowered = jax.jit(jnp.negative).lower(1.0)
    for value in (value for value in values if value != DEFAULT):
        try:
            lowered.compile({name: value})
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"XLA refuses the option {name}={value!r}: {reason:.300}") from None


def _finite_draw(
    function: Callable[..., Any], parameters: Sequence[Any], _: Shape, rng: np.random.Generator
) -> tuple[Any, ...]:
    """Signed inputs, unless the program takes their roots or logarithms."""
    signed = _draw(parameters, rng)
    if all(jnp.isfinite(result).all() for result in function(*signed)):
        return signed
    return tuple(np.asarray(abs(array)) for array in signed)


def _refuse_too_large(parameters: Sequence[Any]) -> None:
    nbytes = sum(math.prod(one.shape) * one.dtype.itemsize for one in parameters)
    if _COPIES * nbytes > psutil.virtual_memory().total:
        raise InputError(
            f"The program's parameters take {nbytes / 2**30:,.1f} GiB, and this host's memory "
            f"cannot hold the {_COPIES} copies that tuning needs."
        )


def _draw(parameters: Sequence[Any], rng: np.random.Generator) -> tuple[Any, ...]:
    def draw(shape: tuple[int, ...], dtype: Any) -> Any:
        # Scaled as weights are, so that a chain of products does not overflow.
        scale = max((1, *shape)) ** -0.5
        if jnp.issubdtype(dtype, jnp.complexfloating):
            return rng.normal(0, scale, shape) + 1j * rng.normal(0, scale, shape)
        if jnp.issubdtype(dtype, jnp.floating):
            return rng.normal(0, scale, shape)
        return rng.integers(2 if dtype.kind == "b" else _INTEGER_LIMIT, size=shape)

    return tuple(np.asarray(draw(one.shape, one.dtype)).astype(one.dtype) for one in parameters)

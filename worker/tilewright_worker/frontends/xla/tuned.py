"""A function that runs with one config's layouts and options."""

from collections.abc import Callable, Mapping
from typing import Any

import jax

from tilewright_worker.frontends.xla.program import Program


class Tuned:
    """Compiles at the first call for each set of argument shapes, as `jax.jit` does."""

    def __init__(self, function: Callable[..., Any], config: Mapping[str, Any]) -> None:
        self._function, self.config = function, dict(config)
        self._compiled: dict[Any, Any] = {}

    def __call__(self, *args: Any) -> Any:
        compiled = self.compiled(*args)
        return compiled(*in_layouts(compiled, args))

    def place(self, *args: Any) -> tuple[Any, ...]:
        """The arguments in their tuned layouts. A call copies any that are not, every time."""
        return in_layouts(self.compiled(*args), args)

    def compiled(self, *args: Any) -> Any:
        """The `jax.stages.Compiled`, which takes only placed arguments and has less overhead."""
        leaves, tree = jax.tree.flatten(args)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            raise TypeError("Layouts belong to a whole program: tune and wrap the outermost one.")
        held = (d for leaf in leaves if isinstance(leaf, jax.Array) for d in leaf.devices())
        device = next(held, None) or jax.devices()[0]
        key = tree, device, tuple(map(jax.typeof, leaves))
        if key not in self._compiled:
            self._compiled[key] = Program(self._function, args).compile(self.config, device)
        return self._compiled[key]


def in_layouts(compiled: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    def put(value: Any, wanted: Any) -> Any:
        if not isinstance(value, jax.Array):
            value = jax.device_put(value, wanted.sharding)
        if jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended) or value.format == wanted:
            return value
        return jax.device_put(value, wanted)

    return tuple(jax.tree.map(put, args, tuple(compiled.input_formats[0])))

"""Kernels that take and return JAX arrays, on any device that JAX has."""

import pkgutil
from importlib import metadata
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np

from tilewright_core.errors import InputError
from tilewright_core.target import Target
from tilewright_worker.child.checking import arrays
from tilewright_worker.extras import require
from tilewright_worker.frontends.jax import PLATFORMS

_GPU_PLUGINS = {
    "cuda": "pip install 'jax[cuda13]' (or 'jax[cuda12]', for a driver older than 580)",
    "rocm": "pip install 'jax[rocm7-local]'",
}


class Jax:
    def __init__(self, target: Target) -> None:
        platform = PLATFORMS[target.kind]
        if platform == "tpu":
            require("libtpu", "tpu")
        elif platform in _GPU_PLUGINS and not any(platform in name for name in _plugins()):
            raise InputError(
                f"JAX has no {platform} plugin, so it cannot use this worker's GPU. "
                f"Run: {_GPU_PLUGINS[platform]}"
            )
        self._device = jax.local_devices(backend=platform)[0]

    def self_test(self) -> None:
        ones = self.place(np.ones((128, 128), np.float32))
        if not (np.asarray(ones @ ones) == 128).all():
            raise RuntimeError("a small matrix product came out wrong")

    def place(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and arrays.is_array(value):
            _refuse_to_narrow(value)
        elif not isinstance(value, jax.Array):
            return value
        elif value.committed and value.devices() == {self._device}:
            return value  # It may have been given a layout of its own.
        return jax.block_until_ready(jax.device_put(value, self._device))

    def finish(self, result: Any) -> None:
        jax.block_until_ready(result)
        jax.effects_barrier()


def _plugins() -> list[str]:
    """The names of the installed plugins, from the two places where JAX looks for them."""
    spec = find_spec("jax_plugins")
    modules = pkgutil.iter_modules(list(spec.submodule_search_locations or []) if spec else [])
    entries = metadata.entry_points(group="jax_plugins")
    return [module.name for module in modules] + [entry.name for entry in entries]


def _refuse_to_narrow(array: Any) -> None:
    """Unless told otherwise, JAX keeps 32 bits of each 64, and does not say so."""
    kept = jax.dtypes.canonicalize_dtype(array.dtype)
    if kept == array.dtype or (array.dtype.kind in "iu" and (array.astype(kept) == array).all()):
        return
    raise InputError(
        f"inputs() gives a {array.dtype} array, which JAX would cut to {kept}. Either convert it "
        f'with .astype("{kept}"), or call jax.config.update("jax_enable_x64", True) at the top of '
        "the kernel's file."
    )

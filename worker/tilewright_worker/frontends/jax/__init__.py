"""JAX on TPU, GPU and CPU. Importing this package does not import JAX."""

PLATFORMS = {"cpu": "cpu", "cuda": "cuda", "hip": "rocm", "tpu": "tpu"}
"""JAX's name for each kind of device."""
COMPILED_AHEAD = ("tpu", "cpu")
"""The kinds for which XLA makes the same executable without the device as with it."""

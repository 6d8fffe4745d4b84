"""Tunes the layouts of an XLA program, given as a JAX function or as an HLO file."""

from tilewright_worker.frontends.xla.declare import from_function, from_hlo

__all__ = ["from_function", "from_hlo"]

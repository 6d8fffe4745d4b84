"""XLA programs as graphs, from TpuGraphs' files, HLO and JAX functions."""

from tilewright_model.graph.program import Graph
from tilewright_model.graph.reading import from_jax, read

__all__ = ["Graph", "from_jax", "read"]

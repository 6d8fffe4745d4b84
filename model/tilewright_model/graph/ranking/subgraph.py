"""What the network sees of a graph, whatever the config."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_model.graph import sage
from tilewright_model.graph.program import Graph
from tilewright_model.graph.ranking.tensors import Ints

HOPS = 2
"""As many as the network has layers before configs join, so nothing farther could be heard."""

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Subgraph:
    """The sites, which are the nodes that config features join, and their surroundings."""

    opcodes: NDArray[np.uint8]
    features: NDArray[np.float32]
    """Scaled."""
    edges: Ints
    sites: Ints
    links: Ints
    """(links, 2): a site, and one whose output reaches it. Both count along `sites`."""
    facts: Arrays
    """What the kind's `inputs` needs to know of the graph."""

    @classmethod
    def around(cls, graph: Graph, sites: Ints, links: Ints, facts: Arrays) -> "Subgraph":
        edges = all_edges(graph)
        near = np.zeros(len(graph), bool)
        near[sites] = True
        for _ in range(HOPS):
            near[edges[near[edges].any(1)]] = True
        number = np.cumsum(near) - 1
        inner = number[edges[near[edges].all(1)]]
        features = sage.scaled(graph.features[near])
        return cls(graph.opcodes[near], features, inner, number[sites], links, facts)

    def to_arrays(self) -> Arrays:
        own = {key: getattr(self, key) for key in _OWN}
        return own | {f"facts.{key}": value for key, value in self.facts.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Subgraph":
        facts = {key[6:]: value for key, value in arrays.items() if key.startswith("facts.")}
        return cls(**{key: arrays[key] for key in _OWN}, facts=facts)


_OWN = ("opcodes", "features", "edges", "sites", "links")


def all_edges(graph: Graph) -> Ints:
    """A called computation's root counts as one more operand of its caller."""
    return np.concatenate([graph.edges.reshape(-1, 2), graph.calls.reshape(-1, 2)]).astype(np.int64)


def operands(graph: Graph) -> list[list[int]]:
    """Of each node, in order."""
    found: list[list[int]] = [[] for _ in range(len(graph))]
    for consumer, operand in graph.edges.reshape(-1, 2).tolist():
        found[consumer].append(operand)
    return found

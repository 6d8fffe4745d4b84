"""A graph in NetworkX."""

from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from tilewright_model.graph.names import NODE_FEATURE_NAMES, OPCODES

if TYPE_CHECKING:
    from tilewright_model.graph.program import Graph


def to_networkx(graph: "Graph") -> Any:
    network = nx.DiGraph(name=graph.name, feature_names=NODE_FEATURE_NAMES)
    computations = np.searchsorted(graph.starts, np.arange(len(graph)), side="right") - 1
    configurable = set(graph.configs.nodes.tolist()) if graph.configs else set()
    for node, features in enumerate(graph.features):
        network.add_node(
            node,
            opcode=OPCODES[graph.opcodes[node]],
            computation=int(computations[node]),
            configurable=node in configurable,
            features=features,
        )
    for node, one in enumerate(graph.instructions):
        network.add_node(
            node, name=one.name, opcode=one.opcode, outputs=one.outputs, flops=one.flops
        )
    if graph.node_times_ns is not None:
        for node in np.flatnonzero(np.isfinite(graph.node_times_ns)).tolist():
            network.add_node(node, time_ns=float(graph.node_times_ns[node]))
    network.add_edges_from(graph.edges[:, ::-1].tolist(), kind="data")
    network.add_edges_from(graph.calls[:, ::-1].tolist(), kind="call")
    return network

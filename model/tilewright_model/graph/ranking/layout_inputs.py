"""What a layout config means at each node that it sets, in terms that hold for any graph.

A site has three slots: its output and its first two operands. What costs time is padding, a layout
that the operation dislikes, and a copy wherever two slots want one tensor laid out differently.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tilewright_model.graph.program import Graph
from tilewright_model.graph.ranking.subgraph import Arrays, Subgraph, operands
from tilewright_model.graph.ranking.tensors import LANES, RANK, SUBLANES, Ints, Tensors, padding

SLOTS = 3
WIDTH = SLOTS * 37

_CONVOLUTION = 26
# A convolution's (feature, batch) dimensions in each slot; a kernel's are (output, input) features.
_ROLES = [[106, 105], [94, 93], [100, 99]]


def subgraph(graph: Graph) -> Subgraph:
    assert graph.configs is not None
    sites = graph.configs.nodes.astype(np.int64)
    tensors, inputs = Tensors.of(graph.features), operands(graph)
    slots = np.array([[site, *inputs[site], -1, -1][:SLOTS] for site in sites.tolist()], np.int64)
    slots = slots.reshape(-1, SLOTS)
    present = slots >= 0
    producers, groups = _flows(tensors, inputs, sites)
    producer = np.where(present, producers[slots], -1)
    producer[:, 0] = -1
    group = np.where(present, groups[slots], -1)
    size_bytes = tensors.size_bytes[slots] * present
    roles = graph.features[sites][:, _ROLES].astype(np.int64)
    facts = {
        "sizes": np.where(present[..., None], tensors.sizes[slots], 1).astype(np.float32),
        "ranks": tensors.ranks[slots] * present,
        "layouts": np.where(present[..., None], tensors.layouts[slots], -1).astype(np.int8),
        "shares": np.sqrt(size_bytes / size_bytes.max(initial=1)).astype(np.float32),
        "roles": np.where((graph.opcodes[sites] == _CONVOLUTION)[:, None, None], roles, RANK),
        "producers": producer,
        "groups": np.unique(group, return_inverse=True)[1].reshape(group.shape),
    }
    links = np.column_stack([np.nonzero(producer >= 0)[0], producer[producer >= 0]])
    return Subgraph.around(graph, sites, links, facts)


def _flows(tensors: Tensors, inputs: list[list[int]], sites: Ints) -> tuple[Ints, Ints]:
    """For each node, the last site whose layout reaches it, and its group of nodes that share one.

    A layout passes through a node that no config sets and that keeps its operand's shape, or all
    of it but one size, as a concatenation or a slice does.
    """
    count = len(inputs)
    pairs = np.array([(n, o) for n in range(count) for o in inputs[n]], np.int64).reshape(-1, 2)
    consumer, operand = pairs.T
    producers = np.full(count, -1)
    producers[sites] = np.arange(len(sites))
    passes = (
        (producers[consumer] < 0)
        & (tensors.ranks[consumer] == tensors.ranks[operand])
        & (tensors.ranks[consumer] > 1)
        & ((tensors.sizes[consumer] != tensors.sizes[operand]).sum(1) <= 1)
    )
    for node, source in pairs[passes].tolist():
        producers[node] = max(producers[node], producers[source])
    joined = coo_array((np.ones(passes.sum()), tuple(pairs[passes].T)), shape=(count, count))
    return producers, connected_components(joined, directed=False)[1]


def inputs(facts: Arrays, configs: NDArray[Any]) -> NDArray[np.float32]:
    """(configs, sites, 18) to (sites, configs, WIDTH)."""
    asked = configs.reshape(len(configs), -1, SLOTS, RANK).clip(-1, RANK - 1).astype(np.int8)
    own, share, ranks = facts["layouts"], facts["shares"], facts["ranks"]
    chosen = asked[..., 0] >= 0
    layout = np.where(chosen[..., None], asked, own)
    minor, second = layout[..., 0], layout[..., 1]

    # The column added here is what -1, no dimension, picks.
    sizes = np.concatenate([facts["sizes"], np.ones_like(facts["sizes"][..., :1])], -1)
    site, slot = np.indices(share.shape)
    lanes, sublanes = sizes[site, slot, minor], sizes[site, slot, second]
    lane_padding, sublane_padding = padding(lanes, LANES), padding(sublanes, SUBLANES)

    moved = (minor != own[..., 0]) | (second != own[..., 1])
    producer = facts["producers"]
    turned = (producer >= 0) & (minor != minor[:, producer, 0])
    copied = turned | ((producer >= 0) & (second != second[:, producer, 0]))
    outvoted = 1 - _agreement(facts["groups"], minor)
    feature, batch = facts["roles"][..., 0], facts["roles"][..., 1]
    columns = [
        *(dimension == place for dimension in (minor, second) for place in range(RANK)),
        *((layout[..., place] + 1) / RANK for place in range(2, RANK - 1)),
        chosen,
        minor == ranks - 1,
        second == ranks - 2,
        np.log2(lanes) / 6,
        np.log2(sublanes) / 6,
        lane_padding / 3,
        sublane_padding / 3,
        (lane_padding + sublane_padding) * share / 3,
        share,
        minor != own[..., 0],
        moved,
        moved * share,
        turned,
        copied,
        copied * share,
        outvoted,
        outvoted * share,
        minor == feature,
        minor == batch,
        second == feature,
        second == batch,
        lanes == np.roll(lanes, 1, -1),
    ]
    stacked = np.empty((len(columns), *minor.shape), np.float32)
    for row, column in zip(stacked, columns, strict=True):
        row[...] = column
    return stacked.transpose(2, 1, 3, 0).reshape(len(share), len(configs), WIDTH)


def _agreement(groups: Ints, minor: NDArray[np.int8]) -> NDArray[np.float64]:
    """The share of the slots in each slot's group that have its most minor dimension."""
    members = np.bincount(groups.ravel())
    votes = (np.arange(len(minor))[:, None, None] * len(members) + groups) * (RANK + 1) + minor + 1
    shares: NDArray[np.float64] = np.bincount(votes.ravel())[votes] / members[groups]
    return shares

"""What a tile config means for a kernel and for each of its nodes, in terms that hold for any.

A config gives bounds on a tensor's dimensions in the order of memory, most major first. The last
two count registers of 8 by 128 elements. Here everything is turned round: most minor first.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_model.graph import sage
from tilewright_model.graph.program import Graph
from tilewright_model.graph.ranking.subgraph import Arrays, Subgraph, all_edges, operands
from tilewright_model.graph.ranking.tensors import LANES, RANK, SUBLANES, Floats, Tensors, padding

WIDTH = 24 + 2 * 16 + 5 + 5
MAX_SITES = 64

_PARAMETER, _CONVOLUTION = 63, 26
_WINDOW, _KERNEL_OUTPUT_FEATURE, _OUTPUT_BATCH_AND_FEATURE = slice(37, 43), 100, slice(105, 107)
_UNITS = np.array([LANES, SUBLANES, 1, 1, 1, 1])


def subgraph(graph: Graph) -> Subgraph:
    tensors = Tensors.of(graph.features)
    physical = np.take_along_axis(tensors.sizes, tensors.layouts, 1)
    extents = np.ceil(np.where(tensors.layouts >= 0, physical, 1) / _UNITS)

    # A config does not say which tensor it tiles. It is a convolution's output where there is one,
    # or else the largest computed tensor that has as many dimensions as the tile.
    convolves = graph.opcodes == _CONVOLUTION
    keys = (np.arange(len(graph)), tensors.sizes.prod(1), graph.opcodes != _PARAMETER, convolves)
    likely = np.lexsort(keys)[::-1]
    tiled = likely[[np.argmax(tensors.ranks[likely] == rank) for rank in range(RANK + 1)]]

    first = likely[0]
    kernel = (
        operands(graph)[first][-1] if convolves[first] and first in graph.edges[:, 0] else first
    )
    summed = tensors.layouts[kernel] != graph.features[first, _KERNEL_OUTPUT_FEATURE]

    sites = np.sort(np.argsort(-tensors.size_bytes, kind="stable")[:MAX_SITES])
    number = np.full(len(graph), -1)
    number[sites] = np.arange(len(sites))
    links = number[all_edges(graph)]
    facts = {
        "output": extents[tiled],
        "windows": np.array([_window(graph, tensors, node) for node in tiled]),
        "kernel": extents[kernel],
        "summed": summed,
        "extents": extents[sites],
        "ranks": tensors.ranks[sites],
        "element_bytes": tensors.element_bytes[sites],
        "shares": np.sqrt(tensors.size_bytes[sites] / tensors.size_bytes.max()),
    }
    return Subgraph.around(graph, sites, links[(links >= 0).all(1)], facts)


def _window(graph: Graph, tensors: Tensors, node: int) -> Floats:
    """How far beyond itself an output tile reads along each dimension, in the units of tiles."""
    features = graph.features[node]
    slid = list(range(tensors.ranks[node]))
    if graph.opcodes[node] == _CONVOLUTION:
        slid = [place for place in slid if place not in features[_OUTPUT_BATCH_AND_FEATURE]]
    beyond = np.zeros(RANK + 1)
    beyond[slid] = (features[_WINDOW][: len(slid)] - 1).clip(0)
    reach: Floats = beyond[tensors.layouts[node]] / _UNITS
    return reach


def inputs(facts: Arrays, configs: NDArray[Any]) -> NDArray[np.float32]:
    """(configs, 24) to (sites, configs, WIDTH)."""
    (kernel, kernel_rank), (output, rank) = _bounds(configs[:, :6]), _bounds(configs[:, 8:14])
    whole, summed = facts["output"][rank], facts["summed"]
    kernel, output = np.minimum(kernel, facts["kernel"]), np.minimum(output, whole)
    has_kernel, has_output = kernel_rank > 0, rank > 0

    passes = np.log2(np.ceil(facts["kernel"] / kernel))[:, summed].sum(1) * has_kernel
    steps = passes + np.log2(np.ceil(whole / output)).sum(1) * has_output
    waste = padding(facts["kernel"], kernel)[:, summed].sum(1) * has_kernel
    waste += padding(whole, output).sum(1) * has_output
    overlap = np.log2(1 + facts["windows"][rank] / output).sum(1) * has_output
    shared = [
        *sage.scaled(configs).T / 2,
        *(column * has_output for column in _cut(whole, output)),
        *(column * has_kernel for column in _cut(facts["kernel"], kernel)),
        *(passes / 2, steps / 3, 2 ** (-steps / 2), 2 * waste, overlap),
    ]

    extents, fits = facts["extents"][:, None], (facts["ranks"][:, None] == rank) & has_output
    within = np.minimum(output, extents)
    own = [
        fits,
        fits * np.log2(np.ceil(extents / within)).sum(-1) / 3,
        fits * padding(extents, within).sum(-1),
        fits * np.log2(within.prod(-1) * facts["element_bytes"][:, None]) / 4,
        facts["shares"][:, None],
    ]
    result = np.empty((*fits.shape, WIDTH), np.float32)
    result[..., : len(shared)] = np.column_stack(shared)
    result[..., len(shared) :] = np.stack(np.broadcast_arrays(*own), -1)
    return result


def _bounds(given: NDArray[Any]) -> tuple[Floats, NDArray[np.intp]]:
    """Most minor first with 1 past the rank, and the rank."""
    rank = (given > 0).sum(1)
    source = rank[:, None] - 1 - np.arange(RANK)
    turned = np.take_along_axis(given.astype(np.float64), source, 1)
    return np.where(source >= 0, turned, 1).clip(1), rank


def _cut(whole: Floats, tile: Floats) -> list[Floats]:
    """How tiles of each size cut up a tensor."""
    sizes, counts, waste = np.log2(tile), np.log2(np.ceil(whole / tile)), padding(whole, tile)
    volume, count = sizes.sum(1), counts.sum(1)
    # Memory is contiguous up to and including the first dimension that is cut.
    contiguous = (sizes * (np.cumsum(counts, 1) - counts == 0)).sum(1)
    return [
        np.ones(len(tile)),
        volume / 3,
        3 * 2 ** (-volume / 2),
        count / 3,
        2 ** (-count / 2),
        contiguous / 3,
        *(
            part / scale
            for column, scale in ((sizes, 2), (counts, 2), (waste, 0.5))
            for part in (column[:, 0], column[:, 1], column[:, 2:].sum(1))
        ),
        (counts > 0).sum(1) / 3,
    ]

"""TpuGraphs' npz files, tile and layout."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph.names import NODE_COLUMNS, OPCODE_NUMBERS, OPCODES
from tilewright_model.graph.program import (
    LAYOUT_FEATURES,
    NODE_FEATURES,
    TILE_FEATURES,
    Configs,
    Graph,
)
from tilewright_model.graph.reading import limits
from tilewright_model.graph.reading.archive import Member, undamaged
from tilewright_model.graph.reading.merging import Merger, default_time_ns, sample

_CALLING = (
    "all-reduce all-reduce-start async-done async-start async-update call conditional custom-call "
    "fusion map reduce reduce-scatter reduce-window scatter select-and-scatter sort while"
)
_CALLERS = [OPCODE_NUMBERS[opcode] for opcode in _CALLING.split()]


def read(path: Path, max_configs: int | None, seed: int) -> Graph:
    with undamaged("The archive"):
        archive = zipfile.ZipFile(path)
    with archive:
        features = Member.of(archive, "node_feat").expect("nodes", NODE_FEATURES)
        count = features.shape[0]
        if not count:
            raise InputError("It has no nodes.")
        limits.at_most(count, limits.MAX_NODES, "nodes")
        opcodes = Member.of(archive, "node_opcode").expect(count)
        links = Member.of(archive, "edge_index")
        if links.shape != (0,):
            limits.at_most(links.expect("edges", 2).shape[0], limits.MAX_EDGES, "edges")
        if "node_config_feat.npy" in archive.namelist():
            configs = _layouts(archive, count, max_configs, seed)
        else:
            configs = _tiles(archive, max_configs, seed)
        numbers = opcodes.indices(256).astype(np.uint8)
        numbers[numbers >= len(OPCODES)] = 0
        values = _finite(features.whole(), features.name)
        edges = links.indices(count).reshape(-1, 2)
    starts = _starts(numbers, values[:, NODE_COLUMNS["is_root"]] == 1, edges)
    computations = np.searchsorted(starts, edges, side="right")
    is_call = computations[:, 0] != computations[:, 1]
    return Graph(
        name=path.stem,
        opcodes=numbers,
        features=values,
        edges=edges[~is_call],
        calls=edges[is_call],
        starts=starts,
        configs=configs,
        time_ns=default_time_ns(configs),
    )


def _tiles(archive: zipfile.ZipFile, max_configs: int | None, seed: int) -> Configs:
    member = Member.of(archive, "config_feat").expect("configs", TILE_FEATURES)
    count = member.shape[0]
    times = _times(archive, "config_runtime", count)
    normalizers = _times(archive, "config_runtime_normalizers", count)
    # A normalizer is the default config's time, and the file lists that run first.
    default = 0 if count and times[0] == normalizers[0] else None
    ratios = times / normalizers
    if (timed := np.isfinite(ratios)).any():
        ratios *= np.median(normalizers[timed])
    chosen = sample(count, max_configs, seed, default)
    merger = Merger("tile", np.empty(0, np.int32), count, len(chosen))
    for rows, chunk in member.chunks(chosen):
        for row, features in zip(rows, _finite(chunk, member.name), strict=True):
            merger.add(row, features)
    return merger.configs(ratios, default=default)


def _layouts(archive: zipfile.ZipFile, nodes: int, max_configs: int | None, seed: int) -> Configs:
    ids = Member.of(archive, "node_config_ids").expect("configurable nodes")
    limits.at_most(ids.shape[0], nodes, "configurable nodes")
    member = Member.of(archive, "node_config_feat").expect("configs", ids.shape[0], LAYOUT_FEATURES)
    count = member.shape[0]
    limits.at_most(count * ids.shape[0], limits.MAX_LAYOUTS, "configs times configurable nodes")
    times = _times(archive, "config_runtime", count)
    chosen = sample(count, max_configs, seed)
    merger = Merger("layout", ids.indices(nodes), count, len(chosen))
    for rows, chunk in member.chunks(chosen):
        with np.errstate(invalid="ignore"):
            small = chunk.astype(np.int8)
        if (small != chunk).any() or not np.all((small >= -1) & (small < limits.MAX_RANK)):
            raise InputError(f"`{member.name}` has a value that is neither a dimension nor -1.")
        for row, features in zip(rows, small, strict=True):
            merger.add(row, features)
    return merger.configs(times)


def _times(archive: zipfile.ZipFile, name: str, count: int) -> NDArray[np.float64]:
    """NaN in place of 0, which stands for a time that is withheld."""
    limits.at_most(count, limits.MAX_CONFIGS, "configs")
    times = Member.of(archive, name).expect(count).whole().astype(np.float64)
    if not np.all((times >= 0) & (times < 2.0**64)):
        raise InputError(f"`{name}` has a time that is negative or not finite.")
    return np.where(times > 0, times, np.nan)


def _finite(values: NDArray[Any], name: str) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        floats = np.array(values, np.float32, order="C")
    if not np.isfinite(floats).all():
        raise InputError(f"`{name}` has a value that is not finite.")
    return floats


def _starts(
    opcodes: NDArray[np.uint8], is_root: NDArray[np.bool_], edges: NDArray[np.int32]
) -> NDArray[np.int32]:
    """Where each computation begins. The file's own `node_splits` marks only a few of them.

    A computation is a run of nodes with one root. It ends at the first place after that root which
    no edge crosses, leaving aside those that may be calls.
    """
    data = edges[~(is_root[edges[:, 1]] & np.isin(opcodes[edges[:, 0]], _CALLERS))]
    size = len(opcodes) + 1
    opened = np.bincount(data.min(axis=1) + 1, minlength=size)
    closed = np.bincount(data.max(axis=1) + 1, minlength=size)
    gaps = np.flatnonzero(np.cumsum(opened - closed) == 0)
    roots = np.flatnonzero(is_root)
    ends = gaps[np.searchsorted(gaps, roots[:-1], side="right")]
    return np.concatenate([[0], ends[ends <= roots[1:]]]).astype(np.int32)

"""TpuGraphs' TuningData and ModuleTuningData. Runs are parsed one at a time."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph.names import BOUNDS, RANK, TENSORS
from tilewright_model.graph.program import LAYOUT_FEATURES, Configs, Graph, Kind
from tilewright_model.graph.reading import hlo, limits, wire
from tilewright_model.graph.reading.merging import Merger, default_time_ns, sample
from tilewright_proto.tuning_pb2 import ConfigProfile, ModuleTuningData

_MODULES, _RUNS, _IS_DEFAULT = 1, 3, 5


def kernels(data: wire.Buffer, max_configs: int | None, seed: int) -> Iterator[Graph]:
    top = wire.fields(data, wire.whole(data))
    # Listed first, so that a file that is cut off gives no graph at all.
    listed = [field for field in top if field[:2] == (_MODULES, wire.BYTES)]
    seen: Counter[str] = Counter()
    for index, field in enumerate(listed):
        try:
            graph = module(data, field, max_configs, seed)
        except InputError as error:
            raise InputError(f"Module {index + 1} of {len(listed)}: {error}") from None
        seen[graph.name] += 1
        yield replace(graph, name=f"{graph.name}~{n}") if (n := seen[graph.name]) > 1 else graph


def module(data: wire.Buffer, message: wire.Field, max_configs: int | None, seed: int) -> Graph:
    runs, rest = [], bytearray()
    for field in wire.fields(data, message):
        if field[:2] == (_RUNS, wire.BYTES):
            runs.append(field)
            limits.at_most(len(runs), limits.MAX_CONFIGS, "runs or more")
        else:
            size = len(rest) + field.end - field.head
            limits.at_most(size, limits.MAX_MODULE_BYTES, "bytes of HLO")
            rest += data[field.head : field.end]
    head = bytes(rest)
    tuned = wire.parse(ModuleTuningData, head, wire.whole(head))
    graph, places = hlo.as_listed(tuned.module)
    if tuned.fingerprint:
        graph = replace(graph, name=f"{graph.name}_{tuned.fingerprint:016x}")
    if not runs:
        return graph
    if max(tuned.config_index_to_node, default=0) >= len(graph):
        raise InputError(f"A layout config sets a node beyond the module's {len(graph):,}.")
    nodes = places[list(tuned.config_index_to_node)]
    configs = _configs(data, runs, nodes, max_configs, seed)
    return replace(graph, configs=configs, time_ns=default_time_ns(configs))


def _configs(
    data: wire.Buffer,
    runs: list[wire.Field],
    nodes: NDArray[np.int32],
    max_configs: int | None,
    seed: int,
) -> Configs:
    kind: Kind = "layout" if len(nodes) else "tile"
    default = next((row for row, run in enumerate(runs) if _is_default(data, run)), None)
    chosen = sample(len(runs), max_configs, seed, default)
    merger = Merger(kind, nodes, len(runs), len(chosen))
    times_ns, failed = np.full(len(runs), np.nan), []
    for row in chosen.tolist():
        run = wire.parse(ConfigProfile, data, runs[row])
        if run.error and not run.WhichOneof("config"):
            continue
        merger.add(row, _tile(run) if kind == "tile" else _layout(run, len(nodes)))
        if run.error:
            failed.append(row)
        elif run.profile.compute_time_ns > 1:  # TpuGraphs' own reader takes 1 for no time, too.
            times_ns[row] = run.profile.compute_time_ns
    return merger.configs(times_ns, failed, default)


def _is_default(data: wire.Buffer, run: wire.Field) -> bool:
    return any(f.number == _IS_DEFAULT and data[f.start] for f in wire.fields(data, run))


def _tile(run: ConfigProfile) -> NDArray[np.float32]:
    if run.HasField("module_config"):
        raise InputError(
            "It has layout configs but not the nodes that they set: it may be cut off."
        )
    features = np.zeros((len(BOUNDS), RANK + 2), np.float32)
    for line, name in zip(features, BOUNDS, strict=True):
        if sizes := getattr(run.op_config.tile_size_config, name):
            limits.at_most(len(sizes), limits.MAX_RANK, "dimensions in a tile")
            if min(sizes) < 0 or math.prod(sizes) >= 2**63:
                raise InputError(f"A tile has the impossible size {list(sizes)!s:.60}.")
            line[: min(len(sizes), RANK)] = sizes[:RANK]
            line[RANK:] = sum(sizes), math.prod(sizes)
    return features.ravel()


def _layout(run: ConfigProfile, count: int) -> NDArray[np.int8]:
    nodes = run.module_config.layout_config.nodes
    if len(nodes) != count:
        raise InputError(f"A layout config sets {len(nodes):,} nodes, where it lists {count:,}.")
    values = [-1] * (count * LAYOUT_FEATURES)
    for index, node in enumerate(nodes):
        limits.at_most(len(node.tensors), len(TENSORS), "layouts for one node")
        for place, tensor in enumerate(node.tensors):
            at, order = index * LAYOUT_FEATURES + place * RANK, tensor.dims[:RANK]
            values[at : at + len(order)] = order
    if min(values) < -1 or max(values) >= limits.MAX_RANK:
        raise InputError("A layout has a value that is neither a dimension nor -1.")
    return np.array(values, np.int8).reshape(count, LAYOUT_FEATURES)

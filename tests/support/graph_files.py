"""Small files in TpuGraphs' formats, and the HLO that they hold."""

import numpy as np

from tilewright_model.graph.names import OPCODE_NUMBERS
from tilewright_model.graph.reading import text
from tilewright_proto import tuning_pb2

MODULE = """HloModule sums

add {
  x = f32[] parameter(0)
  y = f32[] parameter(1)
  ROOT sum = f32[] add(x, y)
}

ENTRY main {
  a = f32[4,8]{1,0} parameter(0)
  b = f32[8,2]{0,1} parameter(1)
  product = f32[4,2]{1,0} dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  zero = f32[] constant(0)
  ROOT rows = f32[4]{0} reduce(product, zero), dimensions={1}, to_apply=add
}
"""


def chain(nodes):
    features = np.zeros((nodes, 140), np.float32)
    features[-1, 0] = 1
    opcodes = [OPCODE_NUMBERS["parameter"]] + [OPCODE_NUMBERS["reshape"]] * (nodes - 1)
    edges = np.array([np.arange(1, nodes), np.arange(nodes - 1)]).T
    return {"node_feat": features, "node_opcode": np.uint8(opcodes), "edge_index": edges}


def save(path, arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, **{name: one for name, one in arrays.items() if one is not None})
    return path


def tile_file(path, sizes, times, normalizers=None, **changes):
    """Each of `sizes` is an output tile of that size by 8."""
    features = np.zeros((len(sizes), 24), np.float32)
    features[:, [8, 9, 14, 15]] = [[size, 8, size + 8, size * 8] for size in sizes]
    normalizers = normalizers or [times[0] or 1] * len(times)
    configs = {"config_feat": features, "config_runtime": times}
    return save(path, chain(3) | configs | {"config_runtime_normalizers": normalizers} | changes)


def layout_file(path, flips, times, **changes):
    """`flips` says for each config and node whether its output is column-major."""
    flips = np.array(flips)
    features = np.full((*flips.shape, 18), -1, np.float32)
    features[..., 0], features[..., 1] = 1 - flips, flips
    nodes = np.arange(flips.shape[1]) + 1
    configs = {"node_config_feat": features, "node_config_ids": nodes, "config_runtime": times}
    return save(path, chain(len(nodes) + 1) | configs | changes)


def tuned(name, runs, fingerprint=0):
    """`runs` are (output tile, time or None for an error). The second is the default."""
    found = tuning_pb2.ModuleTuningData(module=text.parse(MODULE), fingerprint=fingerprint)
    found.module.name = name
    for index, (tile, time_ns) in enumerate(runs):
        run = found.runs.add(error=time_ns is None, is_default=index == 1)
        run.op_config.tile_size_config.output_bounds.extend(tile)
        run.profile.compute_time_ns = time_ns or 0
    return found


def tuning_file(path):
    first = tuned("dot", [([4, 2], 30), ([2, 2], 20), ([1, 2], None), ([4, 2], 10)], 0xABC)
    second = tuned("copy", [([size], 100 + abs(size - 9)) for size in range(1, 31)], 0xDEF)
    path.write_bytes(tuning_pb2.TuningData(modules=[first, second]).SerializeToString())
    return path

"""Small TpuGraphs files whose times follow a rule that holds from one graph to the next."""

import numpy as np

PARAMETER, ADD, DOT = 63, 2, 34


def _nodes(shapes):
    features = np.zeros((len(shapes), 140), np.float32)
    features[:, 13] = 1
    features[-1, 0] = 1
    for line, shape in zip(features, shapes, strict=True):
        line[21 : 21 + len(shape)] = shape
        line[27:29] = sum(shape), np.prod(shape)
        line[134 : 134 + len(shape)] = range(len(shape))[::-1]
    return features


def _save(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **arrays)
    return path


def tile_file(path, seed, count=40, sign=1, default=None):
    """Each tile costs its area and an overhead, so the best fit the shape and are large.

    `default` is the place of the compiler's choice among the configs, from the fastest.
    """
    rng = np.random.default_rng(seed)
    extents = rng.integers(8, 40, 2)
    tiles = rng.integers(1, extents + 1, (count, 2))
    configs = np.zeros((count, 24), np.float32)
    configs[:, 8:10], configs[:, 14], configs[:, 15] = tiles, tiles.sum(1), tiles.prod(1)
    costs = np.ceil(extents / tiles).prod(1) * (tiles.prod(1) + 5)
    times, normalizer = (1e6 * (costs / costs.mean()) ** sign).astype(np.int64), 10**6
    if default is not None:
        order = np.roll(np.argsort(times), -default)
        configs, times, normalizer = configs[order], times[order], times[order[0]]
    return _save(
        path,
        node_feat=_nodes([extents * [8, 128]] * 2),
        node_opcode=np.array([PARAMETER, ADD], np.uint8),
        edge_index=np.array([[1, 0]]),
        config_feat=configs,
        config_runtime=times,
        config_runtime_normalizers=np.full(count, normalizer),
    )


def layout_file(path, seed, count=60, dots=4, tail=0, timed=True):
    """A chain of dots, each with an add after it, then `tail` more adds.

    Time goes on a copy wherever a dot wants its input otherwise than the one before it wrote it.
    """
    rng = np.random.default_rng(seed)
    opcodes = [PARAMETER, *[DOT, ADD] * dots, *[ADD] * tail]
    flipped = rng.integers(0, 2, (count, dots, 2))
    configs = np.full((count, dots, 18), -1, np.float32)
    configs[..., [0, 6]], configs[..., [1, 7]] = 1 - flipped, flipped
    copies = (flipped[:, :-1, 0] != flipped[:, 1:, 1]).sum(1)
    return _save(
        path,
        node_feat=_nodes([128 * rng.integers(1, 9, 2)] * len(opcodes)),
        node_opcode=np.array(opcodes, np.uint8),
        edge_index=np.array([[node, node - 1] for node in range(1, len(opcodes))]),
        node_config_ids=np.arange(1, 2 * dots, 2),
        node_config_feat=configs,
        config_runtime=(10**6 + 10**5 * copies + rng.integers(0, 20, count)) * timed,
        node_splits=np.array([[0]]),
    )

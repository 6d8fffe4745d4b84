"""The baseline: boosted trees on the config features alone, fitted on the network's own data.

They are stored beside the network, so that `graph evaluate` needs no training file.
"""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model import trees
from tilewright_model.graph.model_file import Part
from tilewright_model.graph.program import Graph
from tilewright_model.graph.ranking import seen
from tilewright_model.graph.ranking.examples import Example
from tilewright_model.graph.ranking.tensors import RANK

_MAX_ROWS, _MAX_COLUMNS = 100_000, 500
_MAX_OWN, _ROWS_FOR_OWN = 8, 40
_SHARED = "trees.shared"

Arrays = dict[str, NDArray[Any]]


def fit(examples: Sequence[Example], seed: int) -> Arrays:
    """One set of trees for any graph. With few graphs, also a set for each on its own features.

    The target is a config's rank within its graph, which orders better than the time does.
    """
    rng, each = np.random.default_rng(seed), max(2, _MAX_ROWS // len(examples))
    arrays: Arrays = {}
    tables, targets = [], []
    for example in examples:
        lines = np.sort(rng.permutation(example.configs)[:each])
        features, ranks = example.features(lines), _ranks(example.labels()["log_time"][lines])
        tables.append(_summary(features))
        targets.append(ranks)
        if len(examples) <= _MAX_OWN and len(lines) >= _ROWS_FOR_OWN:
            arrays |= _fit(f"trees.{example.key}", features.reshape(len(lines), -1), ranks, seed)
    return arrays | _fit(_SHARED, np.concatenate(tables), np.concatenate(targets), seed)


def scores(part: Part, graph: Graph) -> NDArray[np.float64]:
    assert graph.configs is not None
    features, own = graph.configs.features, f"trees.{seen.graph_key(graph)}"
    try:
        if f"{own}.roots" in part.arrays:
            return _predict(part, own, features.reshape(len(features), -1))
        return _predict(part, _SHARED, _summary(features))
    except (LookupError, ValueError):
        raise InputError("The model is damaged: its boosted trees cannot be read.") from None


def _ranks(times: NDArray[np.float64]) -> NDArray[np.float64]:
    ordered = np.sort(times)
    return (ordered.searchsorted(times) + ordered.searchsorted(times, "right")) / (2 * len(times))


def _summary(features: NDArray[Any]) -> NDArray[Any]:
    """Equally wide for every graph: for layouts, how often each feature has each value."""
    if features.ndim == 2:
        return features
    shares = [(features == value).mean(1, dtype=np.float32) for value in range(-1, RANK)]
    return np.concatenate(shares, 1)


def _fit(name: str, table: NDArray[Any], target: NDArray[np.float64], seed: int) -> Arrays:
    # A layout has thousands of columns, most of them constant or copies of another.
    varied = (table != table[0]).mean(0)
    distinct: dict[int, int] = {}
    for column in np.argsort(-np.minimum(varied, 1 - varied), kind="stable").tolist():
        if len(distinct) < _MAX_COLUMNS:
            distinct.setdefault(hash(table[:, column].tobytes()), column)
    columns = np.array(sorted(distinct.values()))
    leaf_size = min(20, max(1, len(table) // 10))
    flat = trees.boost(table[:, columns], target, seed, min_samples_leaf=leaf_size).flat()
    flat = replace(flat, columns=columns[flat.columns].astype(np.int32))
    return {f"{name}.{key}": array for key, array in asdict(flat).items()}


def _predict(part: Part, name: str, table: NDArray[Any]) -> NDArray[np.float64]:
    arrays = (part.arrays[f"{name}.{field.name}"] for field in fields(trees.FlatTrees))
    return trees.FlatTrees(*arrays).predict(table)

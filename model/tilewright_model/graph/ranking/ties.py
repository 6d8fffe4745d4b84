"""The order among layouts that the network takes for equal, in a program that it was trained on.

Whole programs repeat so well that differences below `noise.NEGLIGIBLE` can be real. They do not
carry over to other programs, but alike configs of one program share them. A Gaussian process over
the training configs learns them, and is kept only where it predicts configs left out of it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph.model_file import Part
from tilewright_model.graph.program import LAYOUT_FEATURES, Graph
from tilewright_model.graph.ranking import noise, seen
from tilewright_model.graph.ranking.examples import Example

_MAX_GRAPHS, _MAX_CONFIGS, _MAX_SITES = 8, 1500, 256
_MIN_CONFIGS, _STANDARD_ERRORS = 50, 4
_FALL_OFF, _LOG_ODDS = 3.5, 1.5
_ROWS_AT_ONCE = 1024


def fit(examples: Sequence[Example], seed: int) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for example in examples if len(examples) <= _MAX_GRAPHS else ():
        if example.kind == "layout" and example.configs >= _MIN_CONFIGS:
            arrays |= _fit(example, seed)
    return arrays


def _fit(example: Example, seed: int) -> dict[str, NDArray[Any]]:
    lines = np.sort(np.random.default_rng(seed).permutation(example.configs)[:_MAX_CONFIGS])
    labels, codes = example.labels()[lines], _codes(example.features(lines))
    gaps = labels["log_time"][:, None] - labels["log_time"]
    leads = gaps.mean(1, where=np.abs(gaps) < noise.NEGLIGIBLE)
    sites = _independent(codes)
    if not leads.any() or not len(sites):
        return {}
    leads, codes = leads / leads.std(), codes[:, sites]
    inverse = np.linalg.inv(
        _likeness(codes, codes) + np.diag(labels["variance"] / labels["variance"].max())
    )
    weights = inverse @ leads
    left_out = leads - weights / inverse.diagonal()
    if leads @ left_out <= _STANDARD_ERRORS * np.linalg.norm(leads * left_out):
        return {}
    found = {"sites": sites, "codes": codes, "weights": _LOG_ODDS * weights}
    return {f"ties.{example.key}.{name}": array for name, array in found.items()}


def scores(part: Part, graph: Graph) -> NDArray[np.float64]:
    """To add to the network's. All 0 for a graph that has no such process."""
    assert graph.configs is not None
    features, name = graph.configs.features, f"ties.{seen.graph_key(graph)}"
    result = np.zeros(len(features))
    if f"{name}.sites" not in part.arrays:
        return result
    try:
        sites, codes, weights = (part.arrays[f"{name}.{k}"] for k in ("sites", "codes", "weights"))
        for start in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            result[rows] = _likeness(_codes(features[rows, sites]), codes) @ weights
    except (LookupError, ValueError):
        raise InputError("The model is damaged: its order among ties cannot be read.") from None
    return result


def _codes(features: NDArray[Any]) -> NDArray[np.uint32]:
    """(configs, sites): a hash of what each config asks of each site."""
    codes = np.zeros(features.shape[:2], np.uint32)
    for place in range(LAYOUT_FEATURES):
        codes = codes * np.uint32(1_000_003) + (features[..., place] + 1).astype(np.uint32)
    return codes


def _independent(codes: NDArray[np.uint32]) -> NDArray[np.intp]:
    """One of each set of sites that always change together, so that a choice counts once."""
    found: dict[bytes, int] = {}
    for site, column in enumerate(codes.T):
        _, firsts, values = np.unique(column, return_index=True, return_inverse=True)
        if len(firsts) > 1:
            found.setdefault(firsts[values].tobytes(), site)
    return np.array(list(found.values())[:_MAX_SITES], np.intp)


def _likeness(some: NDArray[np.uint32], others: NDArray[np.uint32]) -> NDArray[np.float64]:
    differing = np.zeros((len(some), len(others)), np.int32)
    for own, other in zip(some.T, others.T, strict=True):
        differing += own[:, None] != other
    likeness: NDArray[np.float64] = np.exp(-_FALL_OFF * differing / some.shape[1])
    return likeness

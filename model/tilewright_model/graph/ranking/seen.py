"""Which graphs and configs a model learned from, told by their content and not by their names."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph.model_file import Part
from tilewright_model.graph.program import Graph

MAX_CONFIGS = 50_000
"""A model that learned from more lists only its graphs."""

Keys = NDArray[np.uint64]


def graph_key(graph: Graph) -> int:
    assert graph.configs is not None
    arrays = (graph.opcodes, graph.features, graph.edges, graph.configs.nodes)
    return _key(b"".join(np.asarray(array, "<f4").tobytes() for array in arrays))


def config_keys(graph: Graph) -> Keys:
    assert graph.configs is not None
    prefix = graph_key(graph).to_bytes(8)
    stored = "<f4" if graph.configs.kind == "tile" else "i1"
    lines = (np.asarray(line, stored).tobytes() for line in graph.configs.features)
    return np.array([_key(prefix + line) for line in lines], np.uint64)


def held_out(keys: Keys, share: float, seed: int) -> NDArray[np.bool_]:
    """A config's side depends on itself alone, so it is the same in every file and sample."""
    if not share:
        return np.zeros(len(keys), bool)
    draws = [_key(f"{seed} {key}".encode()) / 2**64 for key in keys.tolist()]
    return np.array(draws) < share


def only(graph: Graph, lines: NDArray[np.intp]) -> Graph:
    """The graph with some of its distinct configs."""
    configs = graph.configs
    assert configs is not None
    # The last place is for -1, a config that was not read.
    number = np.full(len(configs.features) + 1, -1, np.int32)
    number[lines] = np.arange(len(lines))
    default = -1 if configs.default is None else int(number[configs.default])
    kept = replace(
        configs,
        features=configs.features[lines],
        rows=number[configs.rows],
        times_ns=configs.times_ns[lines],
        runs=configs.runs[lines],
        spread_ns=configs.spread_ns[lines],
        failures={int(number[n]): why for n, why in configs.failures.items() if number[n] >= 0},
        default=default if default >= 0 else None,
    )
    return replace(graph, configs=kept)


def _key(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8])


@dataclass(frozen=True, eq=False)
class Seen:
    graphs: Keys
    configs: Keys
    """Empty past MAX_CONFIGS."""
    hold_out: float
    seed: int

    @classmethod
    def of(cls, part: Part, name: str) -> "Seen":
        try:
            graphs, configs = part.arrays["seen.graphs"], part.arrays["seen.configs"]
            return cls(
                graphs, configs, float(part.settings["hold_out"]), int(part.settings["seed"])
            )
        except (KeyError, TypeError, ValueError, OverflowError):
            raise InputError(f"{name} is damaged: it does not say what it learned from.") from None

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"seen.graphs": self.graphs, "seen.configs": self.configs}

    def has(self, graph: Graph) -> bool:
        return bool((self.graphs == np.uint64(graph_key(graph))).any())

    def lines(self, graph: Graph) -> NDArray[np.bool_]:
        """For each config, whether the model may have learned from it."""
        assert graph.configs is not None
        if not self.has(graph):
            return np.zeros(len(graph.configs.features), bool)
        keys = config_keys(graph)
        if len(self.configs):
            return np.isin(keys, self.configs)
        return ~held_out(keys, self.hold_out, self.seed)

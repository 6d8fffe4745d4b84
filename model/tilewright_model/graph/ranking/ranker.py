"""A trained network that orders the configs of any graph."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph import model_file, sage
from tilewright_model.graph.program import Graph, Kind
from tilewright_model.graph.ranking.margin import Margin
from tilewright_model.graph.ranking.network import INPUTS, Placed, RankingNetwork
from tilewright_model.graph.ranking.seen import Seen

REVISION = 2
"""Of the network, its inputs and the use of its scores. The old ones must still run.

2 gave tile parts their margin.
"""
MAX_WIDTH = 1024


@dataclass(frozen=True, eq=False)
class Ranker:
    network: RankingNetwork
    seen: Seen
    """What it was trained on."""
    part: model_file.Part
    margin: Margin | None

    @classmethod
    def load(
        cls, source: model_file.Source, kind: Kind, device: torch.device | str = "cpu"
    ) -> "Ranker":
        model = model_file.read(source)
        part = model.part(kind)
        revision, width = part.settings.get("revision"), part.settings.get("width")
        if type(revision) is int and revision > REVISION:
            raise InputError(
                f"{model.name} has a {kind} network of revision {revision}, and this Tilewright "
                f"runs up to {REVISION}. Upgrade Tilewright."
            )
        if revision not in (1, REVISION) or type(width) is not int or not 0 < width <= MAX_WIDTH:
            raise InputError(f"{model.name} is damaged: its {kind} settings fit no network.")
        network = RankingNetwork(kind, width)
        sage.restore(network, part.arrays, model.name)
        margin = Margin.of(part, model.name) if kind == "tile" and revision != 1 else None
        return cls(network.to(device).eval(), Seen.of(part, model.name), part, margin)

    def scores(self, graph: Graph) -> NDArray[np.float64]:
        """One for each line of the graph's configs; lower is faster.

        No score depends on the other configs. A tile default has a head start, so that it comes
        first unless the network is sure of another.
        """
        return self.with_head_start(graph, self.embed(graph)[0])

    def with_head_start(self, graph: Graph, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """From the network's own scores."""
        assert graph.configs is not None
        if self.margin is None or graph.configs.default is None:
            return scores
        is_default = np.arange(len(scores)) == graph.configs.default
        return np.where(is_default, scores - self.margin.head_start(graph), scores)

    def embed(self, graph: Graph) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
        """The network's scores, and the vectors of which they are a linear function."""
        kind = self.network.kind
        if graph.configs is None or graph.configs.kind != kind:
            raise InputError(f"{graph.name} has no {kind} configs to rank.")
        placed = Placed.on(self.network.score.weight.device, INPUTS[kind].subgraph(graph))
        return self.network.embed(placed, graph.configs.features)

    def order(self, graph: Graph) -> list[int]:
        """The file's own config indices, best first. Repeats stay together; unread go last."""
        scores = np.append(self.scores(graph), np.inf)
        assert graph.configs is not None
        indices: list[int] = np.lexsort((graph.configs.rows, scores[graph.configs.rows])).tolist()
        return indices

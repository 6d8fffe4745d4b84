"""A trained network that orders the configs of any graph."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph import model_file, sage
from tilewright_model.graph.program import Graph, Kind
from tilewright_model.graph.ranking import ties
from tilewright_model.graph.ranking.network import INPUTS, Placed, RankingNetwork
from tilewright_model.graph.ranking.seen import Seen

REVISION = 1
"""Of the network and its inputs. A change to either is a new one, and the old must still run."""
MAX_WIDTH = 1024


@dataclass(frozen=True, eq=False)
class Ranker:
    network: RankingNetwork
    seen: Seen
    """What it was trained on."""
    part: model_file.Part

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
        if revision != REVISION or type(width) is not int or not 0 < width <= MAX_WIDTH:
            raise InputError(f"{model.name} is damaged: its {kind} settings fit no network.")
        network = RankingNetwork(kind, width)
        sage.restore(network, part.arrays, model.name)
        return cls(network.to(device).eval(), Seen.of(part, model.name), part)

    def scores(self, graph: Graph) -> NDArray[np.float64]:
        """One for each line of the graph's configs; lower is faster.

        The difference of two is the log-odds of their order. No score depends on the other configs.
        """
        return self.embed(graph)[0] + ties.scores(self.part, graph)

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

"""GraphSAGE-style layers over a program's nodes, shared by the ranker and the estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tilewright_core.errors import InputError
from tilewright_model.graph.program import NODE_FEATURES

OPCODES = 256


def scaled(features: NDArray[Any]) -> NDArray[np.float32]:
    """Sizes span nine orders of magnitude; this keeps 0 and 1, and brings a billion to about 7.

    It uses no statistics of the training data, so a column that never varied there cannot blow up
    on another graph.
    """
    bits = np.log2(1 + np.abs(np.nan_to_num(features.astype(np.float32))))
    result: NDArray[np.float32] = np.sign(features) * np.minimum(bits, 0.8 + bits / 5)
    return np.nan_to_num(result).astype(np.float32)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Neighbours:
    """Averages over each node's operands and over its consumers."""

    def __init__(self, edges: Tensor, nodes: int) -> None:
        """`edges` is (edges, 2): a consumer and its operand."""
        self._ends = edges.long().T.contiguous()
        self._shares = [1 / torch.bincount(end, minlength=nodes).clamp(min=1) for end in self._ends]

    def of_operands(self, states: Tensor) -> Tensor:
        return self._mean(states, 0)

    def of_consumers(self, states: Tensor) -> Tensor:
        return self._mean(states, 1)

    def _mean(self, states: Tensor, side: int) -> Tensor:
        sent = states.index_select(0, self._ends[1 - side])
        total = torch.zeros_like(states).index_add_(0, self._ends[side], sent)
        return total * self._shares[side].view(-1, *[1] * (states.dim() - 1))


class NodeEncoder(nn.Module):
    """A node's first state, from its opcode and its `scaled` features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.opcode = nn.Embedding(OPCODES, width)
        # An opcode that training never saw then adds nothing, where it would add noise.
        nn.init.zeros_(self.opcode.weight)
        self.first = nn.Linear(NODE_FEATURES, width)
        self.second = nn.Linear(width, width)

    def forward(self, opcodes: Tensor, features: Tensor) -> Tensor:
        mixed = self.first(features) + self.opcode(opcodes.long())
        states: Tensor = self.second(nn.functional.silu(mixed))
        return states


class SageLayer(nn.Module):
    """One residual round of messages. States are (nodes, width) or (nodes, configs, width)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(3 * width, width)
        self.out = nn.Linear(width, width)

    def forward(self, states: Tensor, neighbours: Neighbours) -> Tensor:
        own = self.norm(states)
        seen = torch.cat([own, neighbours.of_operands(own), neighbours.of_consumers(own)], -1)
        change: Tensor = self.out(nn.functional.silu(self.mix(seen)))
        return states + change


def weights(network: nn.Module) -> dict[str, NDArray[Any]]:
    """A copy, as the arrays of a model file's part."""
    return {key: value.cpu().numpy().copy() for key, value in network.state_dict().items()}


def restore(network: nn.Module, arrays: Mapping[str, NDArray[Any]], name: str) -> None:
    """Loads the network's weights from `arrays`, which may hold others too."""
    wanted = network.state_dict()
    for key, value in wanted.items():
        if key not in arrays or arrays[key].shape != value.shape:
            raise InputError(f"{name} is damaged: its weights {key!r} do not fit its network.")
        if not np.isfinite(arrays[key]).all():
            raise InputError(f"{name} is damaged: its weights {key!r} are not all finite.")
    network.load_state_dict({key: torch.tensor(arrays[key]) for key in wanted})

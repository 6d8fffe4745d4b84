"""The network that estimates. It predicts paces, and a cost is an amount of work times its pace.

Each launch and fused step has a pace for each of its amounts: a rate for the whole device, times a
factor for its opcode, times one that message passing draws from its shapes and its neighbours. So
costs are positive, add up, and go on growing with the work past the sizes that training saw.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tilewright_core.errors import InputError
from tilewright_model.graph import sage
from tilewright_model.graph.estimating.rates import AMOUNTS
from tilewright_model.graph.estimating.table import Costs
from tilewright_model.graph.estimating.work import ROW, TRAITS, Work
from tilewright_model.graph.model_file import Model

PART = "estimator"
MAX_TOKENS = 4096
_WIDTH = 48
_LAYERS = 2
_PACES = 4
_PACE_OF = [min(place, _PACES - 1) for place in range(len(AMOUNTS))]
"""A launch, reading and writing each have a factor, and all arithmetic shares the fourth."""
_MAX_LOG_FACTOR = 6.0
_FORGETTING = 0.1
"""How often training hides a token, so that an instruction never seen is costed by its shapes."""


@dataclass(frozen=True, eq=False)
class Batch:
    tokens: Tensor
    traits: Tensor
    amounts: Tensor
    """Over all executions."""
    launch: Tensor
    program: Tensor
    edges: Tensor
    arrays: Tensor
    profiled_ns: Tensor


class EstimatorNetwork(nn.Module):
    vocabulary: Tensor
    limits: Tensor
    log_rates: Tensor

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.register_buffer("vocabulary", torch.zeros(tokens, dtype=torch.int64))
        # The least and greatest of each trait in training. Beyond them, a pace stays as it was.
        self.register_buffer("limits", torch.zeros(2, TRAITS))
        self.register_buffer("log_rates", torch.zeros(2 + len(AMOUNTS)))
        self.log_changes = nn.Parameter(torch.zeros(2 + len(AMOUNTS)))
        self.log_factors = nn.Parameter(torch.zeros(tokens + 1, _PACES))
        self.meanings = nn.Parameter(torch.zeros(tokens + 1, _WIDTH))
        self.first, self.second = nn.Linear(TRAITS, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.layers = nn.ModuleList(sage.SageLayer(_WIDTH) for _ in range(_LAYERS))
        self.fused = nn.Linear(_WIDTH, _WIDTH)
        self.last = nn.Linear(_WIDTH, _PACES)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def batch(self, works: Sequence[Work]) -> Batch:
        rows = np.frombuffer(b"".join(work.rows.tobytes() for work in works), ROW)
        sizes = [len(work.rows) for work in works]
        starts = np.cumsum([0, *sizes[:-1]])
        known = self.vocabulary.cpu().numpy()
        places = np.searchsorted(known, rows["tokens"])
        tokens = np.where(np.append(known, 0)[places] == rows["tokens"], places + 1, 0)
        edges = [work.edges + start for work, start in zip(works, starts, strict=True)]

        def tensor(array: NDArray[np.generic]) -> Tensor:
            return torch.from_numpy(array.copy()).to(self.limits.device)

        return Batch(
            tensor(tokens),
            tensor(rows["traits"]),
            tensor(rows["amounts"].astype(np.float64) * rows["executions"][:, None]),
            tensor(rows["launch"] + np.repeat(starts, sizes)),
            tensor(np.repeat(np.arange(len(works)), sizes)),
            tensor(np.concatenate(edges)),
            tensor(np.array([work.arrays for work in works], np.float64)),
            tensor(rows["profiled_ns"].astype(np.float64)),
        )

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's time (0 but for launches), each program's overhead, and each row's boldness:
        the squares of the logs that message passing gave it, weighted by the time that they scale.
        """
        known = batch.tokens > 0
        if self.training:
            known &= torch.rand(known.shape, device=known.device) > _FORGETTING

        def looked_up(table: Tensor) -> Tensor:
            return nn.functional.embedding_bag(
                batch.tokens * known, table, mode="sum", padding_idx=0
            )

        low, high = self.limits
        traits = 2 * (batch.traits.clamp(low, high) - (low + high) / 2)
        states = self.second(nn.functional.silu(self.first(traits) + looked_up(self.meanings)))
        neighbours = sage.Neighbours(batch.edges, len(states))
        for layer in self.layers:
            states = layer(states, neighbours)
        # The steps of one fusion become one loop, in which the slowest sets the pace of all.
        sizes = torch.bincount(batch.launch, minlength=len(states)).clamp(min=1)[:, None]
        pooled = torch.zeros_like(states).index_add_(0, batch.launch, states) / sizes
        states = states + self.fused(pooled).index_select(0, batch.launch)
        learnt = self.last(nn.functional.silu(states))
        logs = _MAX_LOG_FACTOR * torch.tanh(
            (learnt + looked_up(self.log_factors)) / _MAX_LOG_FACTOR
        )
        rates_ns = (self.log_rates + self.log_changes).exp()
        terms_ns = batch.amounts * rates_ns[2:] * logs.exp()[:, _PACE_OF]
        own_ns = terms_ns.sum(1)
        return (
            torch.zeros_like(own_ns).index_add_(0, batch.launch, own_ns),
            rates_ns[0] + rates_ns[1] * batch.arrays,
            (terms_ns.detach() * learnt[:, _PACE_OF].square()).sum(1),
        )

    def costs(self, work: Work) -> Costs:
        self.eval()
        with torch.no_grad():
            times_ns, overhead_ns, _ = self(self.batch([work]))
        return Costs(times_ns.cpu().numpy()[work.launches], float(overhead_ns[0]))


def load(model: Model) -> EstimatorNetwork:
    arrays = model.part(PART).arrays
    if "vocabulary" not in arrays or arrays["vocabulary"].size > MAX_TOKENS:
        raise InputError(f"{model.name} is damaged: its estimator has no usable vocabulary.")
    network = EstimatorNetwork(arrays["vocabulary"].size)
    sage.restore(network, arrays, model.name)
    return network

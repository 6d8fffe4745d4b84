"""Fits a ranking network, and keeps the step that orders the validation graphs best."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

import numpy as np
import torch

from tilewright_model.graph import sage
from tilewright_model.graph.ranking import metrics, noise
from tilewright_model.graph.ranking.examples import Example
from tilewright_model.graph.ranking.network import Placed, RankingNetwork
from tilewright_model.graph.training import Training, TrainingState

_RATE, _WARM_UP = 3e-3, 0.03
# Weight decay is this over the number of configs, up to 1: the more data, the less it is needed.
_DECAY_CONFIGS = 1000
_CONFIGS_A_STEP, _FEWEST_A_STEP, _STATES_A_STEP = 64, 8, 16_384
_SUBGRAPHS_KEPT = 32
_VALIDATIONS, _VALID_GRAPHS, _VALID_CONFIGS = 10, 200, 256


@dataclass
class RankingState(TrainingState):
    loss: float = math.log(2)
    """A moving mean."""
    validations: int = 0
    best_tau: float | None = None
    best_step: int = 0


class RankingFit(Training[RankingState]):
    """If time runs out before the steps, the learning rate falls faster, so the run ends well."""

    def __init__(
        self, examples: Sequence[Example], width: int, seed: int, steps: int, time_s: float
    ) -> None:
        self._train = [example for example in examples if not example.validates]
        valid = [example for example in examples if example.validates]
        self._valid = valid[:: max(1, math.ceil(len(valid) / _VALID_GRAPHS))]
        self._seed, self._steps, device = seed, steps, sage.device()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._network = RankingNetwork(examples[0].kind, width).to(device)
        super().__init__(self._network, RankingState(), time_s)
        self._best = self._saved["best"] = copy.deepcopy(self._network)
        self._decay = min(1, _DECAY_CONFIGS / sum(example.configs for example in self._train))

        @lru_cache(_SUBGRAPHS_KEPT)
        def opened(example: Example) -> tuple[Placed, np.ndarray]:
            return Placed.on(device, example.subgraph()), example.labels()

        self._opened = opened

    def best(self) -> RankingNetwork:
        """Without validation, that is the last."""
        if not self._valid or self.state.best_tau is None:
            self._keep()
        return self._best

    @property
    def _share_of_steps(self) -> float:
        return self.state.step / self._steps

    def _step(self) -> None:
        state, count, done = self.state, len(self._train), self.done
        epoch, place = divmod(state.step, count)
        example = self._train[
            np.random.default_rng([self._seed, 0, epoch]).permutation(count)[place]
        ]
        placed, labels = self._opened(example)
        size = min(_CONFIGS_A_STEP, max(_FEWEST_A_STEP, _STATES_A_STEP // len(placed.sites)))
        rng = np.random.default_rng([self._seed, 1, state.step])
        lines = rng.choice(example.configs, min(size, example.configs), replace=False)
        loss = noise.pair_loss(
            self._network(placed, example.features(lines)),
            torch.from_numpy(labels["log_time"][lines]),
            torch.from_numpy(labels["variance"][lines]),
        )
        self._descend(loss, _RATE * min(0.1 + done / _WARM_UP, 1 - done), self._decay)
        state.loss += (loss.item() - state.loss) / min(state.step, 100)

    def _after_step(self, checkpoint_due: bool) -> bool:
        if validates := self.done * _VALIDATIONS >= self.state.validations + 1:
            self._validate()
        return validates or checkpoint_due

    def _validate(self) -> None:
        state, taus = self.state, []
        state.validations = int(self.done * _VALIDATIONS)
        for example in self._valid:
            placed, labels = self._opened(example)
            lines = np.random.default_rng(0).permutation(example.configs)[:_VALID_CONFIGS]
            scores = self._network.embed(placed, example.features(lines))[0]
            taus.append(metrics.tau(labels["log_time"][lines], scores) or 0.0)
        if taus and (state.best_tau is None or fmean(taus) >= state.best_tau):
            state.best_tau = fmean(taus)
            self._keep()

    def _keep(self) -> None:
        self._best.load_state_dict(self._network.state_dict())
        self.state.best_step = self.state.step

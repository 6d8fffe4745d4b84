"""The training loop of one network, and its checkpoints."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from tilewright_core.errors import TilewrightError
from tilewright_model.graph import model_file, sage
from tilewright_model.graph.model_file import Part
from tilewright_model.graph.optimizer import Optimizer
from tilewright_model.graph.ranking import metrics, noise
from tilewright_model.graph.ranking.examples import Example
from tilewright_model.graph.ranking.network import Placed, RankingNetwork

CHECKPOINT_EVERY_S = 10.0
_RATE, _WARM_UP = 3e-3, 0.03
# Weight decay is this over the number of configs, up to 1: the more data, the less it is needed.
_DECAY_CONFIGS = 1000
_CONFIGS_A_STEP, _FEWEST_A_STEP, _STATES_A_STEP = 64, 8, 16_384
_SCENES_KEPT = 32
_VALIDATIONS, _VALID_GRAPHS, _VALID_CONFIGS = 10, 200, 256


@dataclass(frozen=True)
class Budget:
    steps: int
    time_s: float = math.inf
    """If this runs out first, the learning rate falls faster, so that the run still ends well."""


@dataclass
class State:
    step: int = 0
    elapsed_s: float = 0.0
    loss: float = math.log(2)
    """A moving mean."""
    validations: int = 0
    best_tau: float | None = None
    best_step: int = 0


Progress = Callable[[float, State], None]


class RankingFit:
    """Each step's sample follows from the seed and its number, so a resumed run is the same run."""

    def __init__(self, examples: Sequence[Example], width: int, seed: int) -> None:
        self._train = [example for example in examples if not example.validates]
        valid = [example for example in examples if example.validates]
        self._valid = valid[:: max(1, math.ceil(len(valid) / _VALID_GRAPHS))]
        self._seed, device = seed, sage.device()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._network = RankingNetwork(examples[0].kind, width).to(device)
        self.best = copy.deepcopy(self._network)
        self.state = State()
        self._decay = min(1, _DECAY_CONFIGS / sum(example.configs for example in self._train))
        self._optimizer = Optimizer(self._network)

        @lru_cache(_SCENES_KEPT)
        def opened(example: Example) -> tuple[Placed, np.ndarray]:
            return Placed.on(device, example.scene()), example.labels()

        self._opened = opened

    def run(self, budget: Budget, checkpoint: Path, progress: Progress) -> None:
        state, saved_at = self.state, time.monotonic()
        began = saved_at - state.elapsed_s
        done = self._done(budget)
        progress(done, state)
        while done < 1:
            self._step(done)
            state.elapsed_s = time.monotonic() - began
            done = self._done(budget)
            if due := done * _VALIDATIONS >= state.validations + 1:
                self._validate(done)
            if due or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
                self._save(checkpoint)
                saved_at = time.monotonic()
            progress(done, state)
        if not self._valid or state.best_tau is None:
            self._keep()

    def _done(self, budget: Budget) -> float:
        return min(1, max(self.state.step / budget.steps, self.state.elapsed_s / budget.time_s))

    def _step(self, done: float) -> None:
        state, count = self.state, len(self._train)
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
        if not math.isfinite(value := loss.item()):
            raise TilewrightError(f"Training diverged at step {state.step}; try another --seed.")
        state.step += 1
        rate = _RATE * min(0.1 + done / _WARM_UP, 1 - done)
        self._optimizer.step(loss, state.step, rate, self._decay)
        state.loss += (value - state.loss) / min(state.step, 100)

    def _validate(self, done: float) -> None:
        state, taus = self.state, []
        state.validations = int(done * _VALIDATIONS)
        for example in self._valid:
            placed, labels = self._opened(example)
            lines = np.random.default_rng(0).permutation(example.configs)[:_VALID_CONFIGS]
            scores = self._network.embed(placed, example.features(lines))[0]
            taus.append(metrics.tau(labels["log_time"][lines], scores) or 0.0)
        if taus and (state.best_tau is None or fmean(taus) >= state.best_tau):
            state.best_tau = fmean(taus)
            self._keep()

    def _keep(self) -> None:
        self.best.load_state_dict(self._network.state_dict())
        self.state.best_step = self.state.step

    def _modules(self) -> dict[str, torch.nn.Module]:
        return {"network": self._network, "best": self.best, "optimizer": self._optimizer}

    def _save(self, checkpoint: Path) -> None:
        parts = {name: Part({}, sage.weights(module)) for name, module in self._modules().items()}
        model_file.write(checkpoint, parts | {"state": Part(asdict(self.state))})

    def resume(self, checkpoint: Path) -> None:
        saved = model_file.read(checkpoint)
        for name, module in self._modules().items():
            sage.restore(module, saved.part(name).arrays, saved.name)
        self.state = State(**saved.part("state").settings)

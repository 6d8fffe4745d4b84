"""The training loop of every network: steps, a budget, checkpoints and resuming."""

import copy
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from torch import Tensor, nn

from tilewright_core.errors import InputError, TilewrightError
from tilewright_model.graph import model_file, sage
from tilewright_model.graph.model_file import Part
from tilewright_model.graph.optimizer import Optimizer

CHECKPOINT_EVERY_S = 5.0


@dataclass
class TrainingState:
    """What a checkpoint holds besides weights. Each network adds its own fields."""

    step: int = 0
    elapsed_s: float = 0.0
    identity: str = ""
    """Of the data and settings. A checkpoint with another is passed over."""


S = TypeVar("S", bound=TrainingState)


class Training(ABC, Generic[S]):
    """Samples follow from the seed and the state, so that a resumed run is the same run."""

    def __init__(self, network: nn.Module, state: S, time_s: float) -> None:
        self.state, self._time_s = state, time_s
        self._optimizer = Optimizer(network)
        self._saved: dict[str, nn.Module] = {"network": network, "optimizer": self._optimizer}

    @property
    @abstractmethod
    def _share_of_steps(self) -> float:
        """Of those planned, how many are taken."""

    @abstractmethod
    def _step(self) -> None:
        """Works out one batch's loss, and calls `_descend`."""

    @abstractmethod
    def _after_step(self, checkpoint_due: bool) -> bool:
        """Says whether to write a checkpoint now."""

    @property
    def _share_of_time(self) -> float:
        return self.state.elapsed_s / self._time_s

    @property
    def done(self) -> float:
        """The share that is spent of the steps or of the time, whichever will run out first."""
        return min(1, max(self._share_of_steps, self._share_of_time))

    def run(self, checkpoint: Path | None, progress: Callable[[], None]) -> None:
        """Calls `progress` before the first step and after each."""
        saved_at = time.monotonic()
        began = saved_at - self.state.elapsed_s
        progress()
        while self.done < 1:
            self._step()
            self.state.elapsed_s = time.monotonic() - began
            if self._after_step(time.monotonic() - saved_at >= CHECKPOINT_EVERY_S) and checkpoint:
                self._save(checkpoint)
                saved_at = time.monotonic()
            progress()

    def _descend(self, loss: Tensor, rate: float, decay: float) -> None:
        if not math.isfinite(loss.item()):
            step = self.state.step
            raise TilewrightError(f"Training diverged at step {step}; try another --seed.")
        self.state.step += 1
        self._optimizer.step(loss, self.state.step, rate, decay)

    def _save(self, checkpoint: Path) -> None:
        parts = {name: Part({}, sage.weights(module)) for name, module in self._saved.items()}
        model_file.write(checkpoint, parts | {"state": Part(asdict(self.state))})

    def resume(self, checkpoint: Path) -> None:
        """A checkpoint that is missing, damaged or another run's changes nothing."""
        before = {name: copy.deepcopy(module.state_dict()) for name, module in self._saved.items()}
        try:
            saved = model_file.read(checkpoint)
            state = replace(self.state, **saved.part("state").settings)
            if state.identity == self.state.identity:
                for name, module in self._saved.items():
                    sage.restore(module, saved.part(name).arrays, saved.name)
                self.state = state
        except InputError:
            for name, module in self._saved.items():
                module.load_state_dict(before[name])

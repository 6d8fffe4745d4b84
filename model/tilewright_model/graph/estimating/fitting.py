"""Fits the network to step times and profiles, and can stop and go on after any epoch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from tilewright_model.graph.estimating.disk_cache import DiskCache
from tilewright_model.graph.estimating.network import EstimatorNetwork
from tilewright_model.graph.estimating.work import Work
from tilewright_model.graph.training import Training, TrainingState

_BATCH_PROGRAMS, _BATCH_ROWS = 16, 20_000
_STEPS, _MIN_EPOCHS, _MAX_EPOCHS = 600, 10, 300
_RATE, _DECAY = 8e-3, 0.1
_NOISE = 0.1
"""A miss by more than this, in log time, counts linearly: a disturbed timing must not dominate."""
_RESTRAINT, _PROFILED_RESTRAINT, _TOKEN_RESTRAINT = 0.5, 0.1, 0.002
"""These pull the factors to 1. A few hundred step times can be fitted in many wrong ways, while a
profile says which instruction is slow."""
_ENOUGH_PROGRAMS = 500
"""Past this many, the restraints fade."""
_TRACING_NS = 1000.0
"""A profiler's own cost blurs anything shorter."""


def epochs_for(programs: int, steps: int | None) -> int:
    batches = math.ceil(programs / _BATCH_PROGRAMS)
    if steps:
        return math.ceil(steps / batches)
    return min(_MAX_EPOCHS, max(_MIN_EPOCHS, _STEPS // batches))


@dataclass
class EstimatorState(TrainingState):
    epoch: int = 0


class EstimatorFit(Training[EstimatorState]):
    """Short of time, it goes through the same fall of the learning rate in fewer epochs."""

    def __init__(
        self, network: EstimatorNetwork, works: DiskCache, seed: int, epochs: int, time_s: float
    ) -> None:
        state = EstimatorState(identity=f"{works.fingerprint} {seed} {epochs}")
        super().__init__(network, state, time_s)
        self.network, self._works, self._seed, self._epochs = network.train(), works, seed, epochs
        self.error: float | None = None
        """The median over an epoch, when one has just ended."""
        self._left: Iterator[list[Work]] = iter(())
        self._misses: list[float] = []

    @property
    def _share_of_steps(self) -> float:
        return (self.state.epoch + len(self._misses) / len(self._works)) / self._epochs

    def _step(self) -> None:
        if not self._misses:
            rng = np.random.default_rng([self._seed, self.state.epoch])
            torch.manual_seed(int(rng.integers(2**62)))
            self._left = self._batches(rng)
        done, spent = self._share_of_steps, self._share_of_time
        if spent > 0.5:
            done = max(done, spent - 0.1)
        pace = min(1.0, 0.1 + 20 * done) * (1 + math.cos(math.pi * done)) / 2
        loss, misses = self._loss(next(self._left))
        self._descend(loss, _RATE * pace, _DECAY)
        self._misses += misses.tolist()

    def _after_step(self, checkpoint_due: bool) -> bool:
        """Random draws are seeded by the epoch, so a run can resume only between two."""
        if len(self._misses) < len(self._works):
            self.error = None
            return False
        self.error = float(np.median(np.abs(np.expm1(self._misses))))
        self.state.epoch += 1
        self._misses = []
        return checkpoint_due

    def _batches(self, rng: np.random.Generator) -> Iterator[list[Work]]:
        works: list[Work] = []
        for which in rng.permutation(len(self._works)):
            rows = self._works.sizes[which] + sum(len(work.rows) for work in works)
            if works and (len(works) == _BATCH_PROGRAMS or rows > _BATCH_ROWS):
                yield works
                works = []
            works.append(self._works[which])
        yield works

    def _loss(self, works: list[Work]) -> tuple[Tensor, Tensor]:
        """And how far off each program is, in log time."""
        batch = self.network.batch(works)
        times_ns, overheads_ns, boldness = self.network(batch)
        measured_ns = times_ns.new_tensor([work.time_ns for work in works])
        misses = (overheads_ns.index_add(0, batch.program, times_ns) / measured_ns).log()

        def summed(values: Tensor) -> Tensor:
            return torch.zeros_like(measured_ns).index_add(0, batch.program, values)

        profiled_ns = batch.profiled_ns.nan_to_num()
        blur_ns = _TRACING_NS * batch.amounts[:, 0] + 1
        wrong = _huber(((times_ns + blur_ns) / (profiled_ns + blur_ns)).log())
        # Between equal weights, which would favour the trivial, and time, which would ignore them.
        weights = profiled_ns.sqrt()
        profiles = summed(weights * wrong) / summed(weights).clamp(min=1e-9)
        pulls = torch.where(summed(weights) > 0, _PROFILED_RESTRAINT, _RESTRAINT)
        restraint = (pulls * summed(boldness) / summed(times_ns.detach()).clamp(min=1e-9)).mean()
        restraint = restraint + _TOKEN_RESTRAINT * self.network.log_factors.square().sum()
        fading = min(1.0, _ENOUGH_PROGRAMS / len(self._works))
        return (_huber(misses) + profiles).mean() + fading * restraint, misses


def _huber(misses: Tensor) -> Tensor:
    return nn.functional.smooth_l1_loss(
        misses, torch.zeros_like(misses), None, None, "none", _NOISE
    )

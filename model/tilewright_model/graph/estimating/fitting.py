"""Fits the network to step times and profiles, and can stop and go on after any epoch."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from tilewright_core.errors import InputError
from tilewright_model.graph import model_file, sage
from tilewright_model.graph.estimating.disk_cache import DiskCache
from tilewright_model.graph.estimating.network import EstimatorNetwork
from tilewright_model.graph.estimating.work import Work
from tilewright_model.graph.optimizer import Optimizer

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
_SAVE_EVERY_S = 5.0


def epochs_for(programs: int, steps: int | None) -> int:
    batches = math.ceil(programs / _BATCH_PROGRAMS)
    if steps:
        return math.ceil(steps / batches)
    return min(_MAX_EPOCHS, max(_MIN_EPOCHS, _STEPS // batches))


class EstimatorFit:
    def __init__(self, network: EstimatorNetwork, works: DiskCache, seed: int, epochs: int) -> None:
        self.network, self._works, self._seed, self._epochs = network, works, seed, epochs
        self.epoch = 0
        self._identity = f"{works.fingerprint} {seed} {epochs}"
        self._steps, self._optimizer = 0, Optimizer(network)
        self._both = nn.ModuleList([network, self._optimizer])

    def run(
        self, time_s: float, checkpoint: Path | None, progress: Callable[[int, int, str], None]
    ) -> None:
        """Short of time, it goes through the same fall of the learning rate in fewer epochs."""
        started = saved = time.monotonic()
        self.network.train()
        while self.epoch < self._epochs:
            # Seeded by the epoch, so that a resumed run is the run that was interrupted.
            rng = np.random.default_rng([self._seed, self.epoch])
            torch.manual_seed(int(rng.integers(2**62)))
            misses, seen = [], 0
            for works in self._batches(rng):
                done = (self.epoch + seen / len(self._works)) / self._epochs
                spent = (time.monotonic() - started) / time_s
                if spent >= 1:
                    return
                misses.append(self._step(works, max(done, spent - 0.1) if spent > 0.5 else done))
                seen += len(works)
            self.epoch += 1
            if checkpoint and time.monotonic() - saved >= _SAVE_EVERY_S:
                self._save(checkpoint)
                saved = time.monotonic()
            error = np.median(np.abs(np.expm1(np.concatenate(misses))))
            progress(self.epoch, self._epochs, f"median error {error:.1%}")

    def _batches(self, rng: np.random.Generator) -> Iterator[list[Work]]:
        works: list[Work] = []
        for which in rng.permutation(len(self._works)):
            rows = self._works.sizes[which] + sum(len(work.rows) for work in works)
            if works and (len(works) == _BATCH_PROGRAMS or rows > _BATCH_ROWS):
                yield works
                works = []
            works.append(self._works[which])
        yield works

    def _step(self, works: list[Work], done: float) -> list[float]:
        pace = min(1.0, 0.1 + 20 * done) * (1 + math.cos(math.pi * done)) / 2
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
        loss = (_huber(misses) + profiles).mean() + fading * restraint
        self._steps += 1
        self._optimizer.step(loss, self._steps, _RATE * pace, _DECAY)
        return list(misses.tolist())

    def _save(self, path: Path) -> None:
        settings = {"identity": self._identity, "epoch": self.epoch, "steps": self._steps}
        model_file.write(path, {"checkpoint": model_file.Part(settings, sage.weights(self._both))})

    def resume(self, path: Path) -> None:
        """A checkpoint of other data or settings, or a damaged one, is passed over."""
        with suppress(InputError, KeyError):
            part = model_file.read(path).part("checkpoint")
            if part.settings["identity"] == self._identity:
                sage.restore(self._both, part.arrays, str(path))
                self.epoch, self._steps = part.settings["epoch"], part.settings["steps"]


def _huber(misses: Tensor) -> Tensor:
    return nn.functional.smooth_l1_loss(
        misses, torch.zeros_like(misses), None, None, "none", _NOISE
    )

"""What trying a config promises, alone and beside the rest of its round."""

import math

import numpy as np
import torch
from torch import Tensor

from tilewright_model.search.surrogate import Surrogate, View, normal_cdf

# Enough draws to show a gain that comes once in a few hundred rounds.
_DRAWS = 2048


def expected_improvement(lead: Tensor, deviation: Tensor) -> Tensor:
    """The expected amount by which a config beats the best result."""
    z = lead / deviation
    density = (z.square() / -2).exp() / math.sqrt(2 * math.pi)
    return (lead * normal_cdf(z) + deviation * density).clamp_min(0)


class _Belief:
    """One view's belief about a shortlist, as members of it are put in flight."""

    def __init__(self, view: View, x: Tensor) -> None:
        mean, self._covariance = view.process.joint(x)
        self._lead = mean - view.best
        self._noise = view.process.kernel.noise

    def expected_improvement(self, bar: Tensor) -> Tensor:
        deviation = self._covariance.diagonal().clamp_min(1e-9).sqrt()
        return expected_improvement(self._lead - bar, deviation)

    def assume(self, i: int) -> None:
        """Supposes that config `i` turns out as predicted, which leaves its like less to offer."""
        column = self._covariance[i].clone()
        self._covariance.addr_(column, column, alpha=-1 / (float(column[i]) + self._noise))
        self._lead -= max(float(self._lead[i]), 0.0)


def fill(model: Surrogate, x: Tensor, pending: Tensor, appeals: Tensor, bars: Tensor) -> list[int]:
    """Lines of `x`. Each pick has a weight for every line, and a lead to beat in every view."""
    beliefs = [_Belief(view, torch.cat([x, pending])) for view in model.views]
    for belief in beliefs:
        for i in range(len(pending)):
            belief.assume(len(x) + i)
    chosen: list[int] = []
    for appeal, own in zip(appeals, bars, strict=True):
        each = [one.expected_improvement(bar) for one, bar in zip(beliefs, own, strict=True)]
        gains = torch.stack(each).sum(0)[: len(x)] * appeal
        if not gains.isfinite().all():
            raise ArithmeticError("its predictions are not finite")
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        for belief in beliefs:
            belief.assume(chosen[-1])
    return chosen


def chance_to_win(model: Surrogate, x: Tensor) -> Tensor:
    """The chance that each config runs and beats the best result, in the more hopeful view."""
    leads = (view.lead(x) for view in model.views)
    z = torch.stack([lead / deviation for lead, deviation in leads]).amax(0)
    return normal_cdf(z) * model.chance_to_run(x)


def expected_gain(model: Surrogate, x: Tensor, rng: np.random.Generator) -> float:
    """The share by which trying all of `x` should cut the best time."""
    mean, covariance = model.speed.process.joint(x)
    variances, axes = torch.linalg.eigh(covariance)
    draws = torch.from_numpy(rng.standard_normal((_DRAWS, len(x))))
    leads = mean - model.speed.best + (draws * variances.clamp_min(0).sqrt()) @ axes.T
    ran = torch.from_numpy(rng.random((_DRAWS, len(x)))) < model.chance_to_run(x)
    best_ns = model.time_ns((leads.clamp_min(0) * ran).amax(1))
    return float((1 - best_ns / model.best_ns).mean())

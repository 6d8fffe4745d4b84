"""What the results so far say about untried configs: speed, chance of running, and cost."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tilewright_model.problem import Problem
from tilewright_model.search import candidates, gp
from tilewright_model.search.encoding import Encoder, Floats
from tilewright_model.search.gp import GaussianProcess
from tilewright_model.search.observations import Observations

# A fit takes time cubic in its results. Past this many it sees the best half and a random rest.
MAX_RESULTS = 300
# A prediction is never slower than the best time by more than the inverse square of this.
_MIN_ROOT_SPEED = 0.03
# Fewer costs than this show no pattern.
_MIN_COSTS = 4


@dataclass(frozen=True, eq=False)
class View:
    """A process fitted to one rescaling of the results, in which higher is better."""

    process: GaussianProcess
    best: float
    """The best result, in the process's units."""
    unit: float
    """One of the process's units, in the rescaling's own."""

    def lead(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and standard deviation of how far each config is ahead of the best result."""
        mean, variance = self.process.predict(x)
        return mean - self.best, variance.sqrt()


@dataclass(frozen=True, eq=False)
class Surrogate:
    best_ns: float
    rank: View
    """Sees only the order of the results, with the first places far apart. No outlier sways it."""
    speed: View
    """Sees the square root of best time over time, so it tells a cliff from a near tie."""
    runs: GaussianProcess | None
    """Positive where configs run; None when all have."""
    log_cost: GaussianProcess | None
    """None unless the budget is time."""

    @property
    def views(self) -> tuple[View, ...]:
        return self.rank, self.speed

    def chance_to_run(self, x: Tensor) -> Tensor:
        if self.runs is None:
            return torch.ones(len(x), dtype=x.dtype)
        mean, variance = self.runs.predict(x)
        return normal_cdf(mean / (variance + self.runs.kernel.noise).sqrt())

    def relative_cost(self, x: Tensor) -> Tensor:
        if self.log_cost is None:
            return torch.ones(len(x), dtype=x.dtype)
        return self.log_cost.predict(x)[0].exp()

    def time_ns(self, lead: Tensor) -> Tensor:
        """The time of a config with this lead in the speed view."""
        return self.best_ns / (1 + lead * self.speed.unit).clamp_min(_MIN_ROOT_SPEED).square()


def normal_cdf(z: Tensor) -> Tensor:
    return torch.erfc(z * -(0.5**0.5)) / 2


def learn(
    problem: Problem,
    results: Observations,
    encode: Encoder,
    rng: np.random.Generator,
) -> Surrogate:
    """Fits every model to `results`, of which at least one is a success."""
    settings = problem.settings
    total, successes = len(results.rows), results.successes
    kept = candidates.thinned(total, MAX_RESULTS, MAX_RESULTS // 2, rng)
    x = torch.from_numpy(encode(results.rows[kept]))

    def view(target: Floats) -> View:
        unit = max(float(target.std()), settings.least_spread / successes)
        y = (target - target.mean()) / unit + settings.pessimism
        seen = torch.from_numpy(y[kept])
        fitted = gp.fit_around(x, seen, settings, encode.trends)
        return View(fitted, float(y.max()), unit)

    # The fastest configs often border on ones that exceed a limit. Scoring a failure as slow would
    # push the search from that border, so it counts as middling and `runs` learns where it lies.
    time_ns = results.time_ns.copy()
    time_ns[successes:] = np.median(time_ns[:successes])
    ordered, ties = np.sort(time_ns), np.exp(settings.tie * np.linspace(-1, 1, 8))
    place = np.maximum(np.searchsorted(ordered, np.outer(time_ns, ties)).mean(axis=1), 0.5)
    runs = log_cost = None
    if successes < total:
        ran = torch.from_numpy(np.where(kept < successes, 1.0, -1.0))
        runs = gp.fit_around(x, ran, settings, encode.trends)
    costs = np.log(results.cost_s[kept])
    known = np.isfinite(costs)
    if problem.timed_budget and known.sum() >= _MIN_COSTS:
        centred = costs[known] - costs[known].mean()
        log_cost = gp.fit(x[torch.from_numpy(known)], torch.from_numpy(centred), settings)
    rank, speed = view(-np.log(place)), view(np.sqrt(time_ns[0] / time_ns))
    return Surrogate(float(time_ns[0]), rank, speed, runs, log_cost)

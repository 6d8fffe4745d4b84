"""Today's merits as a weighted sum of the advisers', plus a Gaussian process for the difference.

The weights are not fitted but drawn many times over. A few results cannot settle them, and a round
should cover each way that they may lie: today may be like one source, or like several at once.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from tilewright_model.search import acquisition, candidates, gp
from tilewright_model.search.candidates import Lines
from tilewright_model.search.encoding import Encoder
from tilewright_model.search.gp import GaussianProcess
from tilewright_model.search.observations import Observations
from tilewright_model.search.surrogate import normal_cdf
from tilewright_model.transfer import source_model
from tilewright_model.transfer.source_predictions import SourcePredictions

# Past this many results the fit sees the best half and a random rest.
_MAX_RESULTS = 200
_WEIGHTINGS = 1024
# The pass over all candidates uses only this many of them.
_FIRST_PASS = 16
# The weights' sum is log-normal, as (median, spread of the log): what wins in one place tends to
# do a little less well in another.
_CARRY_OVER = (0.9, 0.5)
# Below 1, most weightings lean on one adviser, as today's device is usually like one of the others.
_CONCENTRATION = 0.7
# Today's merits are expected to stray from the advice by this share of its spread, or by the least
# that timing can show. The results would understate it: they all come from the top of the advice.
_STRAY = 0.2
_MIN_STRAY = 0.04
# The advice already holds the effect of sizes, so the difference varies slowly with them. A switch
# selects other code, whose worth is the first thing to change with the device or compiler.
_SIZE_WEIGHT = 0.45
_SWITCH_WEIGHT = 4.0
# Configs whose advised merits differ by this are unlike, however near their values are.
_MERIT_SCALE = 0.8
# Each config also strays on its own by this variance, which keeps the covariance invertible.
_OWN_VARIANCE = 0.01
# A failure elsewhere cuts the chance of running by this share only, since limits differ.
_SHARED_FAILURE = 0.8
# The log of the odds, before any result, that a trusted adviser holds today: 20 to 1.
_PRIOR_ODDS = 3.0


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Predicts, for lines of the advice, their lead: how far their merit is above the best's."""

    advice: SourcePredictions
    encode: Encoder
    process: GaussianProcess
    """Fitted to the results' merits and to each adviser's merits for the same rows."""
    runs: GaussianProcess | None
    weights: Tensor
    """Equally likely weightings, one a column."""
    levels: Tensor
    """What each weighting adds to all lines."""
    unit: float
    credence: float
    """The chance that the advice holds today, after the results so far."""

    def lead(self, lines: Lines) -> Tensor:
        means, _ = self.process.predict(_columns(self.advice, self.encode, lines))
        return self._leads(lines, means, _WEIGHTINGS).mean(1)

    def worth(self, lines: Lines) -> Tensor:
        """The expected improvement of each line alone."""
        means, variance = self.process.predict(_columns(self.advice, self.encode, lines))
        leads, deviation = self._leads(lines, means, _FIRST_PASS), variance.sqrt() * self.unit
        return acquisition.improvement(leads, deviation[:, None]).mean(1) * self._chance(lines)

    def draw(self, lines: Lines, rng: np.random.Generator) -> Tensor:
        """Ways that `lines` may turn out together, one a column, as speeds over the best so far."""
        means, covariance = self.process.joint(_columns(self.advice, self.encode, lines))
        covariance.diagonal().add_(_OWN_VARIANCE)
        noise = torch.from_numpy(rng.standard_normal((len(lines), _WEIGHTINGS)))
        noise = torch.linalg.cholesky(covariance) @ noise * self.unit
        speeds = source_model.share((self._leads(lines, means, _WEIGHTINGS) + noise).numpy())
        ran = rng.random(speeds.shape) < self._chance(lines).numpy()[:, None]
        return torch.from_numpy(speeds * ran)

    def _leads(self, lines: Lines, means: Tensor, count: int) -> Tensor:
        unexplained = torch.from_numpy(self.advice.merits[lines]) - means[:, 1:] * self.unit
        return (
            means[:, :1] * self.unit + unexplained @ self.weights[:, :count] + self.levels[:count]
        )

    def _chance(self, lines: Lines) -> Tensor:
        chance = torch.from_numpy(1 - _SHARED_FAILURE * self.advice.risk[lines])
        if self.runs is None:
            return chance
        mean, variance = self.runs.predict(torch.from_numpy(self.encode(self.advice.rows[lines])))
        return chance * normal_cdf(mean / (variance + self.runs.kernel.noise).sqrt())


def learn(
    results: Observations, advice: SourcePredictions, encode: Encoder, rng: np.random.Generator
) -> Ensemble:
    """Needs an adviser, but no results."""
    total, successes, count = len(results.rows), results.successes, len(advice.trust)
    kept = candidates.thinned(total, _MAX_RESULTS, _MAX_RESULTS // 2, rng)
    ran = kept[kept < successes]
    unit = max(_MIN_STRAY, _STRAY * float(advice.merits.std(axis=0).mean()))
    x = _columns(advice, encode, ran)
    found = source_model.merit(results.time_ns[:1] / results.time_ns[ran])
    merits = torch.from_numpy(np.column_stack([found, advice.merits[ran]]))
    centre = merits.sum(0) / max(len(ran), 1)
    y = (merits - centre) / unit

    shares, trust = advice.trust / advice.trust.sum(), float(advice.trust.max())
    sums = trust * _CARRY_OVER[0] * rng.lognormal(0, _CARRY_OVER[1], _WEIGHTINGS)
    weights = torch.from_numpy(rng.dirichlet(shares * _CONCENTRATION, _WEIGHTINGS).T * sums)
    # While scales are fitted, slopes along the merits stand in for the doubt about the weights.
    own = np.where(encode.switches(), _SWITCH_WEIGHT, _SIZE_WEIGHT)
    reach = np.concatenate([own, np.sqrt(shares) / _MERIT_SCALE])
    doubt = np.sqrt(shares) * _CARRY_OVER[1] / unit
    kernel = gp.fit(x, y[:, 0] - y[:, 1:] @ weights.mean(1), (reach, doubt)).kernel
    slopes = torch.cat([kernel.slopes[:-count], x.new_zeros(count)])
    joint = gp.condition(replace(kernel, slopes=slopes), x, y)
    evidence = _evidence(joint, joint.whitened_y[:, :1] - joint.whitened_y[:, 1:] @ weights)
    weights = weights[:, rng.choice(_WEIGHTINGS, _WEIGHTINGS, p=evidence.softmax(0).numpy())]
    levels = centre[0] - centre[1:] @ weights

    runs = None
    if successes < total:
        outcomes = torch.from_numpy(np.where(kept < successes, 1.0, -1.0))
        runs = gp.fit(torch.from_numpy(encode(results.rows[kept])), outcomes)

    # The odds are those of the results with the advice against the same results without it.
    odds = torch.tensor(_PRIOR_ODDS)
    if successes > 1:
        plain = gp.fit(x[:, :-count], y[:, 0])
        odds += evidence.logsumexp(0) - math.log(_WEIGHTINGS) - _evidence(plain, plain.whitened_y)
    return Ensemble(
        advice, encode, joint, runs, weights, levels, unit, trust * float(odds.sigmoid())
    )


def _evidence(fitted: GaussianProcess, whitened: Tensor) -> Tensor:
    """The log-likelihood of each column, up to a term in the number of results."""
    return fitted.whiten.diagonal().log().sum() - whitened.square().sum(0) / 2


def _columns(advice: SourcePredictions, encode: Encoder, lines: Lines) -> Tensor:
    return torch.from_numpy(np.hstack([encode(advice.rows[lines]), advice.merits[lines]]))

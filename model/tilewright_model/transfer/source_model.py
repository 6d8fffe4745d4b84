"""What one source with today's shape says about any config, and how far it can be believed."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from tilewright_core.history import Source
from tilewright_core.sampling import Rows
from tilewright_core.space import Space
from tilewright_core.values import Value
from tilewright_model.search import candidates, encoding, gp
from tilewright_model.search.encoding import Encoder, Floats
from tilewright_model.search.gp import Matern
from tilewright_model.search.settings import SearchSettings
from tilewright_model.transfer import projection
from tilewright_model.transfer.projection import Projection

# Speeds are compared by their log, with this share of the best added first: how slow a very slow
# config is says little about the fast ones.
_FLOOR = 0.05
# Unmeasured configs are predicted from this many results, of which a third are the fastest.
_MAX_RESULTS = 450
# Scales are fitted to this many of those, since a fit takes time cubic in their number.
_MAX_FITTED = 200
# Fewer successes than this, or log speeds that spread less, show no pattern.
_MIN_SUCCESSES = 4
_MIN_SPREAD = 1e-3
_CHUNK = 512


def log_speed(share: Floats) -> Floats:
    """A speed, given as a share of the best, on the scale that all sources use. The best is 0."""
    return np.log((share + _FLOOR) / (1 + _FLOOR))


def share(log_speeds: Floats) -> Floats:
    """The inverse of `log_speed`, kept above zero."""
    return np.asarray((np.exp(log_speeds) * (1 + _FLOOR) - _FLOOR).clip(1e-3))


@dataclass(frozen=True, eq=False)
class SourceModel:
    trust: float
    """From 0 to 1: how well the source predicts its own held-out results."""
    known: Projection
    measured: Floats
    """The log speed and risk of each known row."""
    encode: Encoder
    kernel: Matern
    x: Tensor
    coefficients: Tensor
    level: Floats

    def __call__(self, rows: Rows) -> Floats:
        """Two columns: each row's log speed, and its risk of failing. Measured where possible."""
        rows = rows.copy()
        rows[:, self.known.unknown] = self.known.rows[0, self.known.unknown]
        at = candidates.find(rows, self.known.rows)
        predicted = self.measured[at]
        guessed = np.flatnonzero((at < 0) | ~self.known.exact[at])
        for start in range(0, len(guessed), _CHUNK):
            part = guessed[start : start + _CHUNK]
            near = self.kernel(torch.from_numpy(self.encode(rows[part])), self.x)
            predicted[part] = (near @ self.coefficients).numpy() + self.level
        predicted[:, 1] = predicted[:, 1].clip(0, 1)
        return predicted


@lru_cache(maxsize=16)
def of(
    space: Space, default: tuple[tuple[str, Value], ...], source: Source, settings: SearchSettings
) -> SourceModel:
    """The model of a source with at least one result."""
    known = projection.onto(space, dict(default), source.observations)
    total, successes = len(known.rows), known.successes
    rng = np.random.default_rng(0)
    # As in the search's own model, a failure counts as middling and is learnt apart.
    log_speeds = np.zeros(total)
    if successes:
        log_speeds[:successes] = log_speed(known.time_ns[0] / known.time_ns[:successes])
        log_speeds[successes:] = np.median(log_speeds[:successes])
    measured = np.column_stack([log_speeds, np.arange(total) >= successes])

    kept = rng.permutation(candidates.thinned(total, _MAX_RESULTS, _MAX_RESULTS // 3, rng))
    encode = encoding.encoder(space, settings)
    x = torch.from_numpy(encode(known.rows[kept]))
    level = np.array([log_speeds.mean(), 0.0])
    y = torch.from_numpy(measured[kept] - level)
    spread = float(log_speeds[kept].std())
    kernel = gp.fit(x[:_MAX_FITTED], y[:_MAX_FITTED, 0] / max(spread, _MIN_SPREAD), settings).kernel
    covariance = kernel(x, x) + kernel.noise * torch.eye(len(x), dtype=x.dtype)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
    coefficients = inverse @ y

    trust = 0.0
    ran = kept < successes
    if ran.sum() >= _MIN_SUCCESSES and log_speeds[kept[ran]].std() > _MIN_SPREAD:
        # A process gives each result's leave-one-out prediction in closed form.
        held_out = (y[:, 0] - coefficients[:, 0] / inverse.diagonal()).numpy()
        correlation = np.corrcoef(held_out[ran], log_speeds[kept[ran]])[0, 1]
        earned = np.interp(np.nan_to_num(correlation), settings.trust_correlations, (0, 1))
        unjudged = settings.benefit_of_doubt
        trust = (earned * ran.sum() + unjudged / 2) / (ran.sum() + unjudged)
    return SourceModel(float(trust), known, measured, encode, kernel, x, coefficients, level)

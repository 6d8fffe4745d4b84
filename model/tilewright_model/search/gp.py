"""A Gaussian process: Matern 3/2 with a length scale per feature, plus a linear trend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import Bounds, minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from tilewright_model.search.encoding import Floats
from tilewright_model.search.settings import SearchSettings, Trend

# No scale strays further from its prior than this many spreads, so the matrix stays invertible.
_MAX_SPREADS = 4.0
# The last of the likelihood is not worth its time.
_EFFORT = {"maxfun": 20, "ftol": 3e-4}
# SciPy's threads would take the cores that are timing, and make a fit ten times slower.
_THREAD_POOLS = ThreadpoolController()


@dataclass(frozen=True, eq=False)
class Matern:
    weights: Tensor
    """The inverse length scale of each feature."""
    slopes: Tensor
    """The variance of the trend along each feature."""
    signal: float
    noise: float

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        r = distances(a * self.weights, b * self.weights)
        matern = r.neg().exp_().mul_(r.add_(1))
        # The added 1 is the variance of the unknown overall level.
        return matern.addmm_(a, (b * self.slopes).T, beta=self.signal).add_(1)

    def diagonal(self, x: Tensor) -> Tensor:
        return x.square() @ self.slopes + (self.signal + 1)


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    kernel: Matern
    x: Tensor
    whiten: Tensor
    """The inverse of the transposed Cholesky factor of the results' covariance."""
    whitened_y: Tensor
    trend: Tensor | None = None
    """The slope along each feature that was expected before any result."""

    def predict(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance at each line of `x`, without measurement noise."""
        v = self.kernel(x, self.x) @ self.whiten
        mean = self._mean(x, v)
        return mean, (self.kernel.diagonal(x) - v.square_().sum(1)).clamp_min(1e-9)

    def joint(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and covariance of the lines of `x`."""
        v = self.kernel(x, self.x) @ self.whiten
        return self._mean(x, v), self.kernel(x, x).addmm_(v, v.T, alpha=-1)

    def _mean(self, x: Tensor, v: Tensor) -> Tensor:
        mean = v @ self.whitened_y
        return mean if self.trend is None else mean + x @ self.trend


def fit_around(
    x: Tensor, y: Tensor, settings: SearchSettings, trends: Sequence[Trend]
) -> GaussianProcess:
    """As `fit`, where the last features have these trends."""
    slopes = x.new_tensor([0.0] * (x.shape[1] - len(trends)) + [one.slope for one in trends])
    last = np.array([one.weight for one in trends]), np.array([one.doubt for one in trends])
    return replace(fit(x, y - x @ slopes, settings, last), trend=slopes)


def fit(
    x: Tensor, y: Tensor, settings: SearchSettings, last: tuple[Floats, Floats] | None = None
) -> GaussianProcess:
    """The process at the most probable scales.

    Features should suit a length scale of about 1, except that `last` may give the likely inverse
    length scales and slopes of the last few.
    """
    width = x.shape[1]
    per_feature = [settings.gp_weight] * width + [settings.gp_slope] * width
    centre, spread = np.array([*per_feature, settings.gp_signal, settings.gp_noise]).T
    if last is not None:
        for end, medians in zip((width, 2 * width), last, strict=True):
            centre[end - len(medians) : end] = np.log(medians)
    squares = x.square()
    eye = torch.eye(len(x), dtype=x.dtype)

    def kernel_at(offsets: Floats) -> Matern:
        scales = np.exp(centre + spread * offsets)
        weights, slopes = torch.from_numpy(scales[:-2]).split(width)  # type: ignore[no-untyped-call]
        return Matern(weights, slopes.square(), float(scales[-2]), float(scales[-1]))

    # The gradient is written out: on matrices this small, autograd's overhead would dominate.
    def loss(offsets: Floats) -> tuple[float, Floats]:
        kernel = kernel_at(offsets)
        scaled = x * kernel.weights
        r = distances(scaled, scaled)
        decay = r.neg().exp_().mul_(kernel.signal)
        matern = r.add_(1).mul_(decay)
        covariance = torch.addmm(matern, x * kernel.slopes, x.T).add_(eye, alpha=kernel.noise)
        factor = torch.linalg.cholesky(covariance.add_(1))
        inverse = torch.cholesky_inverse(factor)
        alpha = inverse @ y
        pull = inverse.addr_(alpha, alpha, alpha=-1)
        near = decay.mul_(pull)
        gradient = [
            (((near @ x) * x).sum(0) - near.sum(1) @ squares) * kernel.weights.square(),
            ((pull @ x) * x).sum(0) * kernel.slopes,
            matern.mul_(pull).sum()[None] / 2,
            pull.trace()[None] * (kernel.noise / 2),
        ]
        value = float(y @ alpha) / 2 + float(factor.diagonal().log().sum()) + offsets @ offsets / 2
        return float(value), torch.cat(gradient).numpy() * spread + offsets

    bounds = Bounds(-_MAX_SPREADS, _MAX_SPREADS)
    with _THREAD_POOLS.limit(limits=1, user_api="blas"):
        best = minimize(loss, np.zeros(len(centre)), jac=True, bounds=bounds, options=_EFFORT)
    return condition(kernel_at(best.x), x, y)


def condition(kernel: Matern, x: Tensor, y: Tensor) -> GaussianProcess:
    """The process at given scales. Where `y` has several columns, so have its means."""
    eye = torch.eye(len(x), dtype=x.dtype)
    factor = torch.linalg.cholesky(kernel(x, x).add_(eye, alpha=kernel.noise))
    whiten = torch.linalg.solve_triangular(factor, eye, upper=False).T
    return GaussianProcess(kernel, x, whiten, y @ whiten if y.ndim == 1 else whiten.T @ y)


def distances(a: Tensor, b: Tensor) -> Tensor:
    lengths = a.square().sum(1, keepdim=True) + b.square().sum(1)
    return lengths.addmm_(a, b.T, alpha=-2).clamp_min_(1e-30).sqrt_()

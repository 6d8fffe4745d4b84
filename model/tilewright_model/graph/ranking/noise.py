"""How far repeated runs of one config differ, and the ranking loss that allows for it."""

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from tilewright_model.graph.program import Configs

NEGLIGIBLE = 1e-4
"""The network takes smaller relative differences for ties, however well runs repeat."""

# For files with too few repeats to tell. Whole programs repeat far better than single kernels.
_ASSUMED = {"tile": 3e-3, "layout": 1e-5}
_MIN_REPEATED = 5
_FLOOR = 1e-9


def deviation(configs: Configs) -> float:
    """The relative standard deviation of one run."""
    repeated = configs.timed[configs.runs[configs.timed] > 1]
    if len(repeated) < _MIN_REPEATED:
        return _ASSUMED[configs.kind]
    runs = configs.runs[repeated]
    # Blom's approximation of the expected range of that many normal draws.
    ranges = 2 * ndtri((runs - 0.375) / (runs + 0.25))
    each = configs.spread_ns[repeated] / configs.times_ns[repeated] / ranges
    return max(float(np.median(each)), _FLOOR)


def repeats_differ_by(configs: Configs) -> float | None:
    """The relative range that 99% of the repeated configs stay within, if there are enough."""
    repeated = configs.timed[configs.runs[configs.timed] > 1]
    if len(repeated) < _MIN_REPEATED:
        return None
    ranges = configs.spread_ns[repeated] / configs.times_ns[repeated]
    return float(np.quantile(ranges, 0.99, method="higher"))


def pair_loss(scores: Tensor, log_times: Tensor, variances: Tensor) -> Tensor:
    """Cross-entropy over all pairs, against the chance that one of the two is truly the slower.

    That chance is a half for a pair that ties within noise, which then asks for equal scores.
    """
    gaps = (log_times[:, None] - log_times) / (
        variances[:, None] + variances + NEGLIGIBLE**2
    ).sqrt()
    slower = torch.special.ndtr(gaps).to(scores)
    losses = torch.nn.functional.binary_cross_entropy_with_logits(
        scores[:, None] - scores, slower, reduction="none"
    )
    count = len(scores)
    return (losses.sum() - losses.diagonal().sum()) / (count * (count - 1))

"""Sets the confidence below which a heuristic says that it is unsure."""

import math

import numpy as np
from numpy.typing import NDArray

from tilewright_model.heuristic.features import Floats

PROMISED = 0.01
"""The most of its answers for new shapes that a heuristic should get wrong."""
_MAX_SEEN = 0.006
"""Of validation answers. The rest of the promise is a margin for chance, here and in later use."""
_MAX_ESTIMATED = 0.003
_MAX_RISK = 0.1
"""For any one answer, however safe the others make the average."""


def threshold(confidence: Floats, wrong: NDArray[np.bool_]) -> float:
    """The lowest that is safe, from the validation shapes' first choices; infinite if none is.

    Wrong answers are counted with one more than were seen. Few shapes can never pass that, so it is
    also enough that a fitted curve of risk against confidence clears a stricter limit.
    """
    order = np.argsort(-confidence, kind="stable")
    confidence, wrong = confidence[order], wrong[order]
    risk, answers = _risk(confidence, wrong), np.arange(1, len(order) + 1)
    doubt = np.cumsum(risk) > _MAX_ESTIMATED * answers
    safe = np.cumsum(wrong) + doubt <= _MAX_SEEN * answers
    # A threshold cannot part equal confidences.
    safe &= (risk <= _MAX_RISK) & np.append(confidence[:-1] > confidence[1:], True)
    return float(confidence[safe][-1]) if safe.any() else math.inf


def _risk(confidence: Floats, wrong: NDArray[np.bool_]) -> Floats:
    """Logistic regression, whose prior is that confidence is the log odds of being right."""
    from scipy.optimize import minimize
    from scipy.special import expit

    def cost(line: Floats) -> float:
        odds = line[0] + line[1] * confidence
        prior = (line[0] / 2) ** 2 + ((line[1] - 1) / 0.5) ** 2
        return float(np.logaddexp(0, np.where(wrong, odds, -odds)).sum() + prior / 2)

    offset, slope = minimize(cost, np.array([0.0, 1.0])).x
    return np.asarray(expit(-offset - slope * confidence))

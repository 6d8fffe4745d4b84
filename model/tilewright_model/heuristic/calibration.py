"""Sets the confidence below which a heuristic says that it is unsure."""

import math

import numpy as np
from numpy.typing import NDArray

from tilewright_model.heuristic.features import Floats

_ANY_ONE = 3
"""No answer may have over this many times the risk, however safe the others make the average.

The last answers that an average would admit add few to the answers and many to the wrong ones.
"""


def threshold(confidence: Floats, wrong: NDArray[np.bool_], risk: float) -> float:
    """The lowest at which at most `risk` of new answers should be wrong; infinite if none is.

    It is found from the validation shapes' first choices. Their wrong answers are few, and a
    threshold set just above one would be set by luck. So the number to expect is halfway between
    those seen and those that a fitted curve of risk against confidence gives. A standard deviation
    is added to it.
    """
    order = np.argsort(-confidence, kind="stable")
    confidence, wrong = confidence[order], wrong[order]
    fitted, answers = _risk(confidence, wrong), np.arange(1, len(order) + 1)
    expected = np.cumsum(wrong + fitted) / 2
    safe = expected + np.sqrt(expected) <= risk * answers
    # A threshold cannot part equal confidences.
    safe &= (fitted <= _ANY_ONE * risk) & np.append(confidence[:-1] > confidence[1:], True)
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

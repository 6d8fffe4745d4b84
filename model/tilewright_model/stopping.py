"""When more trials of a shape are unlikely to pay: for `--trials auto`, campaigns and replay."""

import math
from collections.abc import Sequence

from tilewright_core.history import Observation

_SMALL_GAIN = 0.003
"""A trial is quiet when its round was expected to cut the best time by less than this."""
_SURPRISE = 0.02
"""A real gain of this much shows that the model was wrong to expect none."""
_PATIENCE = 48
"""The model underrates what it has not seen, so a shape ends only after this many quiet trials."""


def has_settled(results: Sequence[Observation], expected_gains: Sequence[float | None]) -> bool:
    """`results` are oldest first, and each has the `Proposal.expected_gain` of its round.

    That is None where no model chose the config, as for the default or a random search.
    """
    quiet, best_ns = 0, math.inf
    for result, expected in zip(results, expected_gains, strict=True):
        time_ns = result.time_ns or math.inf
        if time_ns < (1 - _SURPRISE) * best_ns:
            quiet = 0
        elif expected is not None:
            quiet = quiet + 1 if expected < _SMALL_GAIN else 0
        best_ns = min(best_ns, time_ns)
    return quiet >= max(_PATIENCE, len(results) // 2)

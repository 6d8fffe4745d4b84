"""When more trials of a shape are unlikely to pay: for `--trials auto`, campaigns and replay."""

import math
from collections.abc import Sequence

from tilewright_core.history import Observation

_SURPRISE = 0.02
"""A real gain of this much starts the count again."""
_PATIENCE = (48, 128)
"""The trials without one that end a search: if the model expects nothing of them, and if it expects
`_HOPEFUL` or more. It underrates what it has not seen, and in a rough space never gives up."""
_HOPEFUL = 0.06


def has_settled(results: Sequence[Observation], expected_gains: Sequence[float | None]) -> bool:
    """`results` are oldest first, and each has the `Proposal.expected_gain` of its round.

    That is None where no model chose the config, as for the default or a random search.
    """
    (least, most), spent, best_ns = _PATIENCE, 0.0, math.inf
    for result, expected in zip(results, expected_gains, strict=True):
        time_ns = result.time_ns or math.inf
        if time_ns < (1 - _SURPRISE) * best_ns:
            spent = 0.0
        elif expected is not None:
            spent += 1 / (least + (most - least) * min(expected / _HOPEFUL, 1))
        best_ns = min(best_ns, time_ns)
    return round(spent, 9) >= 1

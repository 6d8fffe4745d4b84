"""Which of a key's launches are timed, and how much each of those counts."""

import math
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate

from tilewright_core.capture.launch import Launch

MOST_TIMED = 4
_TIMED_BYTES = 2**32
_BYTES, _PROGRAMS = 2**22, 2**10
"""Either takes a GPU about as long as a launch that does nothing."""


def weights(launches: Sequence[Launch]) -> list[float]:
    """With these, the sum of the launches' times is that of the key's mean call.

    That is exact for a few launches. Of more, those are timed that lie evenly in the key's
    estimated time, and each stands for its neighbours, in proportion to their estimates.
    """
    calls = [max(launch.calls, 1) for launch in launches]
    costs = [
        1 + max(_size(launch) / _BYTES, math.prod(launch.original.grid) / _PROGRAMS)
        for launch in launches
    ]
    for count in range(MOST_TIMED, 0, -1):
        timed = _spaced(calls, costs, count)
        if sum(_size(launches[i]) for i in timed) <= _TIMED_BYTES:
            break
    found = [0.0] * len(launches)
    for i, cost in enumerate(costs):
        near = i if i in timed else min(timed, key=lambda j: abs(math.log(costs[j] / cost)))
        found[near] += calls[i] * cost / costs[near] / sum(calls)
    return found


def _size(launch: Launch) -> int:
    return sum(buffer.size for buffer in launch.buffers)


def _spaced(calls: Sequence[int], costs: Sequence[float], count: int) -> list[int]:
    order = sorted(range(len(calls)), key=costs.__getitem__)
    if len(order) <= count:
        return order
    sums = list(accumulate(calls[i] * costs[i] for i in order))
    return sorted({order[bisect(sums, sums[-1] * (n + 0.5) / count)] for n in range(count)})

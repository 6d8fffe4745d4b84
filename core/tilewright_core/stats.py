"""From interleaved samples to a winner and its interval."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

SELECTION_BLOCKS = 6
EVIDENCE_BLOCKS = 8
BLOCKS = SELECTION_BLOCKS + EVIDENCE_BLOCKS
"""A confirmation's samples come in this many equal blocks."""

_T_975 = 2.3646  # Student's t, 97.5% point, with EVIDENCE_BLOCKS - 1 degrees of freedom.

MIN_SPEEDUP = 1.01
"""Code and data placement alone move a kernel by about 1%, so less than that is not a win."""
_FINEST = 0.003
"""A lead that clears `MIN_SPEEDUP` by less than this is not worth further samples."""
_MOST_TAKES = 32


@dataclass(frozen=True)
class Verdict:
    winner: int
    median_ns: float
    default_ns: float | None = None
    speedup: float | None = None
    low: float | None = None
    high: float | None = None


def paired_ratio(samples: Sequence[float], reference: Sequence[float]) -> float:
    """The typical time relative to the reference's. Drift that hits both cancels."""
    return math.exp(statistics.median(_log_ratios(samples, reference)))


def challenger(samples: Sequence[Sequence[float]], default: int | None) -> int:
    """The fastest but for the default, given the samples of the first blocks."""
    typical = [statistics.geometric_mean(turn) for turn in zip(*samples, strict=True)]
    others = [i for i in range(len(samples)) if i != default] or [0]
    return min(others, key=lambda i: paired_ratio(samples[i], typical))


def takes_needed(slow: Sequence[float], fast: Sequence[float]) -> int:
    """How many samples like these to average into one, for the evidence to settle this lead."""
    ratios = _log_ratios(slow, fast)
    noise, spare = statistics.stdev(ratios), statistics.fmean(ratios) - math.log(MIN_SPEEDUP)
    doubt = noise / math.sqrt(len(ratios))
    if spare + 3 * doubt <= 0:
        return 1
    # The interval reaches about 1.5 deviations of a block's mean to either side, and both it and
    # its centre vary. A block's mean must be known to a third of what the lead has to spare.
    block_noise = noise / math.sqrt(len(ratios) / SELECTION_BLOCKS)
    wanted = max(spare - 2 * doubt, _FINEST) / 3
    return max(1, min(_MOST_TAKES, math.ceil((block_noise / wanted) ** 2)))


def decide(samples: Sequence[Sequence[float]], default: int | None) -> Verdict:
    """Picks a challenger on the first blocks, and tests it against the default on the rest.

    The samples that chose the challenger flatter it, so they play no part in its interval.
    """
    cut = len(samples[0]) // BLOCKS * SELECTION_BLOCKS
    best = challenger([own[:cut] for own in samples], default)
    best_ns = statistics.median(samples[best][cut:])
    if default is None:
        return Verdict(best, best_ns)
    default_ns = statistics.median(samples[default][cut:])
    speedup, low, high = interval(samples[default][cut:], samples[best][cut:])
    if low > MIN_SPEEDUP:
        return Verdict(best, best_ns, default_ns, speedup, low, high)
    return Verdict(default, default_ns, default_ns, 1.0, 1.0, 1.0)


def describe(samples: Sequence[Sequence[float]], winner: int, default: int | None) -> Verdict:
    """The figures of a config that was chosen beforehand, whatever they turn out to be."""
    median_ns = statistics.median(samples[winner])
    if default is None:
        return Verdict(winner, median_ns)
    cut = len(samples[0]) // BLOCKS * SELECTION_BLOCKS
    lead = interval(samples[default][cut:], samples[winner][cut:])
    return Verdict(winner, median_ns, statistics.median(samples[default]), *lead)


def interval(slow: Sequence[float], fast: Sequence[float]) -> tuple[float, float, float]:
    """How many times faster `fast` is, with an interval that holds 95% of repeats of this timing.

    Samples from one process and one set of buffers share their luck, so the unit of evidence is a
    block's median. A repeat is as uncertain as this timing, which doubles the variance.
    """
    ratios = _log_ratios(slow, fast)
    size = len(ratios) // EVIDENCE_BLOCKS
    blocks = [statistics.median(ratios[i * size : (i + 1) * size]) for i in range(EVIDENCE_BLOCKS)]
    centre = statistics.fmean(blocks)
    margin = _T_975 * statistics.stdev(blocks) * math.sqrt(2 / EVIDENCE_BLOCKS)
    return math.exp(centre), math.exp(centre - margin), math.exp(centre + margin)


def _log_ratios(top: Sequence[float], bottom: Sequence[float]) -> list[float]:
    return [math.log(a) - math.log(b) for a, b in zip(top, bottom, strict=True)]

"""Turns stored sweeps into cases to learn from, and splits them by shape."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tilewright_core.errors import InputError
from tilewright_core.sweep import Sweep
from tilewright_core.values import Value, canonical

TOLERANCE = 1.02
"""A config that takes at most this many times as long as the best is a right answer."""
MAX_DEVIATION = 0.05
MIN_RUNS = 3
MIN_SHAPES = 10
PARTS = 5
"""One part of the shapes is for testing, one for validation, and the rest for training."""


@dataclass(frozen=True)
class Case:
    """One shape, with the configs whose times can be trusted, fastest first."""

    shape: dict[str, Value]
    configs: tuple[dict[str, Value], ...]
    times_ns: tuple[float, ...]


@dataclass(frozen=True)
class Filtered:
    cases: tuple[Case, ...]
    measurements: int
    unstable: int
    shapes_left_out: int


@dataclass(frozen=True)
class Split:
    train: tuple[Case, ...]
    validation: tuple[Case, ...]
    test: tuple[Case, ...]


def stable_cases(sweeps: Sequence[Sweep]) -> Filtered:
    """Keeps the shapes that have two stable configs to choose between."""
    timed = [one for sweep in sweeps for one in sweep.results if one.time_ns]
    # Many tables have no repeats. Where most results have them, the others are suspect.
    repeated = 2 * sum(len(one.runs_ns) >= MIN_RUNS for one in timed) > len(timed)
    cases, unstable = [], 0
    for sweep in sweeps:
        paired = sweep.answer.source == "measured"
        own = [(one.time_ns, one) for one in sweep.results if one.time_ns]
        kept = [(ns, one.config) for ns, one in own if _stable(one.runs_ns, repeated, paired)]
        unstable += len(own) - len(kept)
        if len(kept) > 1:
            times_ns, configs = zip(*sorted(kept, key=lambda pair: pair[0]), strict=True)
            cases.append(Case(sweep.answer.shape, configs, times_ns))
    return Filtered(tuple(cases), len(timed), unstable, len(sweeps) - len(cases))


def _stable(runs_ns: Sequence[float], repeated: bool, paired: bool) -> bool:
    if len(runs_ns) < MIN_RUNS:
        return paired or not repeated
    if paired:
        # These are raw samples, whose drift was taken out of the time by pairing. What is left is
        # the error of a median, which the quartiles give without regard to a stray interrupt.
        ordered, quarter = sorted(runs_ns), len(runs_ns) // 4
        spread = (ordered[-1 - quarter] - ordered[quarter]) / ordered[len(ordered) // 2]
        return spread / math.sqrt(len(ordered)) <= MAX_DEVIATION
    mean = sum(runs_ns) / len(runs_ns)
    variance = sum((run / mean - 1) ** 2 for run in runs_ns) / (len(runs_ns) - 1)
    return variance <= MAX_DEVIATION**2


def split(cases: Iterable[Case], seed: int) -> Split:
    ordered = sorted(cases, key=lambda case: canonical(case.shape))
    if len(ordered) < MIN_SHAPES:
        raise InputError(
            f"A heuristic needs at least {MIN_SHAPES} shapes that each have two or more configs "
            f"with stable times, and there are {len(ordered)}. Tune or import more shapes."
        )
    random.Random(seed).shuffle(ordered)
    part = len(ordered) // PARTS
    return Split(tuple(ordered[2 * part :]), tuple(ordered[part : 2 * part]), tuple(ordered[:part]))

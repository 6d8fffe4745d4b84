"""The part of a round that is picked from history."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from tilewright_core.sampling import Rows
from tilewright_model.problem import Pick, Problem
from tilewright_model.search import candidates, encoding
from tilewright_model.search.candidates import Untried
from tilewright_model.search.observations import Observations
from tilewright_model.transfer import ensemble, source_model, source_predictions
from tilewright_model.transfer.ensemble import Ensemble
from tilewright_model.transfer.source_predictions import SourcePredictions

_CHUNK = 1024
# Past this many picks in a round, history has nothing more to add.
_MAX_PICKS = 64


@dataclass(frozen=True, eq=False)
class WarmStart:
    picks: tuple[Pick, ...]
    expected_gain: float | None
    """That of these picks alone; None when no source could be modelled."""


def propose(
    problem: Problem, results: Observations, left: Untried, count: int, rng: np.random.Generator
) -> WarmStart:
    """History's picks for a round of `count`: the more it is believed, the more of them."""
    torch.set_num_threads(1)
    settings, pending = problem.settings, candidates.in_flight(problem)
    told = source_predictions.gather(problem, results, pending, left, rng)
    trials = len(left.taken)
    # Other shapes go on being tuned, so their seeds are worth a look at any time.
    seeds = [line for line, gain in told.seeds.items() if gain * settings.seed_trials > trials]
    lines = list(dict.fromkeys((told.winners if trials < settings.winner_trials else []) + seeds))
    lines = lines[: math.ceil(count * settings.winner_share)]
    if not len(told.trust):
        return WarmStart(_picks(problem, told.rows[lines], [None] * len(lines)), None)

    encode = encoding.encoder(problem.space, settings)
    model = ensemble.learn(results, told, encode, settings, rng)
    # Rounding at random keeps the share right in rounds of one or two.
    quota = int(count * np.interp(trials, *settings.warm_share) * model.credence + rng.random())
    flying = list(range(len(results.rows), told.first_candidate))
    more = min(quota, _MAX_PICKS) - len(lines)
    if results.successes and all(source.shape != problem.space.shape for source in problem.history):
        near = (told.rows != results.rows[0]).sum(axis=1) <= settings.near_changes
        nearby = math.ceil(more * settings.near_share)
        lines += _choose(model, told, flying + lines, nearby, True, rng, near)
        more = min(quota, _MAX_PICKS) - len(lines)
    lines += _choose(model, told, flying + lines, more, bool(results.successes), rng)
    if not results.successes:
        return WarmStart(_picks(problem, told.rows[lines], [None] * len(lines)), 1.0)
    if not lines:
        return WarmStart((), 0.0)
    chosen = np.array(lines)
    predicted_ns = results.time_ns[0] / source_model.share(model.lead(chosen).numpy())
    gain = float((1 - 1 / model.draw(chosen, rng).amax(0).clamp_min(1)).mean())
    return WarmStart(_picks(problem, told.rows[lines], predicted_ns.tolist()), gain)


def _choose(
    model: Ensemble,
    told: SourcePredictions,
    settled: list[int],
    count: int,
    has_best: bool,
    rng: np.random.Generator,
    among: NDArray[np.bool_] | None = None,
) -> list[int]:
    """Adds, one by one, the line that most raises the expected best of the round.

    The draws differ in which source is right and where all are wrong, so picks cover each case.
    """
    lines = np.setdiff1d(np.arange(told.first_candidate, len(told.rows)), settled)
    if among is not None:
        lines = lines[among[lines]]
    if count <= 0 or not len(lines):
        return []
    parts = np.array_split(lines, math.ceil(len(lines) / _CHUNK))
    alone = torch.cat([model.expected_improvement(p) for p in parts])
    short = lines[alone.topk(min(len(lines), model.settings.shortlist)).indices.numpy()]
    draws = model.draw(np.concatenate([short, settled]).astype(np.int64), rng)
    draws = torch.cat([draws, torch.full_like(draws[:1], float(has_best))])
    # Each draw counts by the share of its own best that is reached, so no wild one rules the round.
    draws /= draws.amax(0).clamp_min(1e-9)
    draws, best = draws[: len(short)], draws[len(short) :].amax(0)
    chosen: list[int] = []
    while len(chosen) < min(count, len(short)):
        gains = (draws - best).clamp_min_(0).sum(1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        best = best.maximum(draws[chosen[-1]])
    return [int(line) for line in short[chosen]]


def _picks(problem: Problem, rows: Rows, predicted_ns: list[float | None]) -> tuple[Pick, ...]:
    configs = map(problem.space.config, rows.tolist())
    return tuple(Pick(c, "memory", ns) for c, ns in zip(configs, predicted_ns, strict=True))

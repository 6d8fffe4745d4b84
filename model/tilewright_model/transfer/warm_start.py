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

# Memory's share of a round at full credence, by the number of trials so far. The rest goes to the
# search without history, which finds what no source knew and puts the advice to the test.
_SHARES = ((0, 16, 48), (1.0, 0.875, 0.375))
# The sources' own winners take up to this share of a round, within this many first trials.
_WINNER_SHARE = 0.5
_WINNER_TRIALS = 8
# From then until this many trials, this share of memory's picks go to challengers. With more
# switches than this, there are too many settings to give each a challenger.
_CHALLENGE_TRIALS = 24
_CHALLENGE_SHARE = 0.4
_MAX_SWITCHES = 8
# After n trials, a loan from other shapes must promise a gain of n over this.
_LOAN_SCALE = 1000
# Other shapes tell well what one change does, and poorly what a whole new config does. Where they
# are all the history, this share of picks lies within this many changes of the best result.
_NEAR_SHARE = 0.6
_NEAR_CHANGES = 1
# Only this many candidates, the best in a first pass, are weighed against each other.
_SHORTLIST = 600
# In the first trials they are also at most this share of all, so that a round in a small space
# is varied among the advisers' favourites and not beyond them.
_FAVOURITES = 0.04
_CHUNK = 1024
# Older pending configs than the last this many are only left out, not planned around.
_MAX_PENDING = 128
# Past this many picks in a round, history has nothing more to add.
_MAX_PICKS = 64


@dataclass(frozen=True, eq=False)
class WarmStart:
    picks: tuple[Pick, ...]
    expected_gain: float | None
    """That of these picks alone; None when no source could be modelled."""


def recall(
    problem: Problem, results: Observations, left: Untried, count: int, rng: np.random.Generator
) -> WarmStart:
    """History's picks for a round of `count`: the more it is believed, the more of them."""
    torch.set_num_threads(1)
    pending = candidates.on_grid(problem.space, problem.pending[-_MAX_PENDING:])
    told = source_predictions.gather(problem, results, pending, left, rng)
    trials = len(left.taken)
    # Other shapes go on being tuned, so what they lend is worth a look at any time.
    lent = [line for line, gain in told.loans.items() if gain * _LOAN_SCALE > trials]
    lines = list(dict.fromkeys((told.winners if trials < _WINNER_TRIALS else []) + lent))
    lines = lines[: math.ceil(count * _WINNER_SHARE)]
    if not len(told.trust):
        return WarmStart(_picks(problem, told.rows[lines], [None] * len(lines)), None)

    model = ensemble.learn(results, told, encoding.encoder(problem.space), rng)
    # Rounding at random keeps the share right in rounds of one or two.
    quota = int(count * np.interp(trials, *_SHARES) * model.credence + rng.random())
    flying = list(range(len(results.rows), told.first_candidate))
    if _WINNER_TRIALS <= trials < _CHALLENGE_TRIALS:
        challengers = _challengers(problem, model, told)
        lines += [line for line in challengers if line not in lines][
            : int(quota * _CHALLENGE_SHARE)
        ]
    more = min(quota, _MAX_PICKS) - len(lines)
    if results.successes and all(source.shape != problem.space.shape for source in problem.history):
        near = (told.rows != results.rows[0]).sum(axis=1) <= _NEAR_CHANGES
        lines += _choose(
            model, told, flying + lines, math.ceil(more * _NEAR_SHARE), True, rng, near
        )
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


def _challengers(problem: Problem, model: Ensemble, told: SourcePredictions) -> list[int]:
    """For each setting of the switches, an untried line that some adviser holds to be its best.

    A switch selects other code, whose worth changes most between devices, while the sizes that suit
    that code change little. The most promising settings come first.
    """
    switches = [i for i, p in enumerate(problem.space.parameters) if len(p.values) == 2]
    if not 0 < len(switches) <= _MAX_SWITCHES:
        return []
    settings = candidates.keys(told.rows[:, switches])
    found = []
    for merits in told.merits.T:
        order = np.argsort(-merits, kind="stable")
        found.append(order[np.unique(settings[order], return_index=True)[1]])
    lines = np.unique(np.concatenate(found))
    lines = lines[lines >= told.first_candidate]
    if not len(lines):
        return []
    lines = lines[model.worth(lines).argsort(descending=True).numpy()]
    return [int(line) for line in lines[np.sort(np.unique(settings[lines], return_index=True)[1])]]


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

    The draws differ in which adviser is right and where all are wrong, so picks cover each case.
    """
    lines = np.setdiff1d(np.arange(told.first_candidate, len(told.rows)), settled)
    if among is not None:
        lines = lines[among[lines]]
    if count <= 0 or not len(lines):
        return []
    parts = np.array_split(lines, math.ceil(len(lines) / _CHUNK))
    worth = torch.cat([model.worth(p) for p in parts])
    size = _SHORTLIST
    if told.first_candidate < _WINNER_TRIALS and among is None:
        size = min(size, max(count, int(len(lines) * _FAVOURITES)))
    short = lines[worth.topk(min(len(lines), size)).indices.numpy()]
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

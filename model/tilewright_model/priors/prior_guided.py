"""A round in which a prior, such as a trained graph model, has a say."""

import math
from dataclasses import replace

import numpy as np
import torch

from tilewright_core.sampling import SAMPLE_SIZE, Rows
from tilewright_model import priors
from tilewright_model.priors.prior_features import PriorFeatures, PriorRanks
from tilewright_model.problem import Pick, Problem, Proposal
from tilewright_model.search import bayesian, candidates, encoding, initial_design, surrogate
from tilewright_model.search.candidates import Untried
from tilewright_model.search.encoding import Floats
from tilewright_model.search.gp import Trend
from tilewright_model.search.observations import Observations

# Where the prior cannot score every config, it gets a sample, and then this many generations of
# variants of its few favourites and of as many of the best results.
_GENERATIONS = 3
_PARENTS = 4
# The opening keeps to this share of the candidates, and at least this many for each pick.
_FAVOURITES = 0.1
_FAVOURITES_EACH = 3
_SHORTLIST = 400
# One opening pick in this many is a pruned config. Results from the top of the prior's order alone
# could not show that the order is wrong.
_AUDIT_PERIOD = 4
# The opening supposes that the truth strays from the prior by this many of its standard deviations.
_STRAY = 1.0
_DRAWS = 512
# In the surrogate, a config one standard deviation ahead in merit is expected to be half of one
# ahead in speed. The doubt is nearly as large, so a dozen results can undo or reverse that.
_TREND = Trend(slope=0.5, doubt=0.4, weight=0.5)


def propose(
    problem: Problem,
    results: Observations,
    left: Untried,
    count: int,
    audits: int | None,
    rng: np.random.Generator,
) -> Proposal | None:
    """`audits` is None in the opening. Gives None when the prior holds all candidates equal."""
    assert problem.prior
    torch.set_num_threads(1)
    prior = priors.load(problem.prior, problem.space)
    opinions = PriorFeatures(prior)
    capacity = min(prior.capacity, SAMPLE_SIZE)
    rows = _survey(problem, results, left, opinions, max(capacity, 2 * count), rng)
    if not np.ptp(opinions.scores(rows)):
        return None
    standing = PriorRanks(opinions, rows)
    if audits is None:
        return _open(problem, results, rows, standing, count, rng)
    encode = standing.encoder(
        encoding.encoder(problem.space), results.rows[: surrogate.MAX_RESULTS]
    )
    model = surrogate.learn(results, encode, problem.timed_budget, rng, _TREND)
    scored = Untried(rows, True, left.taken)
    proposal = bayesian.from_model(problem, results, scored, model, encode, count, audits, rng)
    picks = (replace(p, origin="prior") if p.origin == "model" else p for p in proposal.picks)
    return replace(proposal, picks=tuple(picks))


def _survey(
    problem: Problem,
    results: Observations,
    left: Untried,
    opinions: PriorFeatures,
    capacity: int,
    rng: np.random.Generator,
) -> Rows:
    """The round's candidates, of which there are at most `capacity`, and half that if it can."""
    is_wide = candidates.wide_default(problem, left) is not None
    if is_wide or (left.complete and len(left.rows) <= capacity):
        return candidates.sample(left.rows, capacity, rng)
    each = capacity // (2 * _GENERATIONS)
    rows = candidates.sample(left.rows, capacity - each * _GENERATIONS, rng)
    best = results.rows[: min(_PARENTS, results.successes)]
    for _ in range(_GENERATIONS):
        liked = rows[np.argsort(opinions.scores(rows), kind="stable")[:_PARENTS]]
        for parents in (liked, best) if len(best) else (liked, liked):
            known = np.concatenate([left.taken, candidates.keys(rows)])
            new = candidates.variants(problem, parents, known, rng)
            rows = np.concatenate([rows, new[: each // 2]])
    return rows


def _open(
    problem: Problem,
    results: Observations,
    rows: Rows,
    standing: PriorRanks,
    count: int,
    rng: np.random.Generator,
) -> Proposal:
    encode, merits = encoding.encoder(problem.space), standing.merits(rows)
    taken = np.concatenate([results.rows, candidates.on_grid(problem.space, problem.pending)])
    # Among equals, such as configs that differ only in an option, fewer changes go first.
    default = candidates.on_grid(problem.space, [problem.default])
    changes = (rows != default).sum(axis=1) if len(default) else rng.random(len(rows))
    order = np.lexsort((changes, -merits))
    kept = max(math.ceil(_FAVOURITES * len(rows)), _FAVOURITES_EACH * count)
    liked, pruned = order[:kept], rows[order[kept:]]
    due = (len(taken) + count) // _AUDIT_PERIOD - len(taken) // _AUDIT_PERIOD
    due = min(due, count - 1, len(pruned)) if count > 1 else min(due, len(pruned))
    chosen = rows[liked[: count - due]]
    if count <= _SHORTLIST // _FAVOURITES_EACH:
        liked, earlier = liked[:_SHORTLIST], taken[-_SHORTLIST:]
        earlier = earlier[standing.merits(earlier) >= merits[liked[-1]]]
        both = np.concatenate([earlier, rows[liked]])
        chosen = both[_varied(encode(both), standing.merits(both), len(earlier), count - due, rng)]
    checks = pruned[:0]
    if due:
        checks = initial_design.design(encode, pruned, np.concatenate([taken, chosen]), due, rng)
    picks = [Pick(problem.space.config(row), "prior") for row in chosen.tolist()]
    picks += [Pick(problem.space.config(row), "audit") for row in checks.tolist()]
    return Proposal(tuple(picks), len(pruned) / len(rows))


def _varied(
    x: Floats, merits: Floats, settled: int, count: int, rng: np.random.Generator
) -> list[int]:
    """After the first `settled` lines, adds each that most raises the expected best of all.

    The prior is supposed to err alike on configs that are alike, so near copies add little.
    """
    points = torch.from_numpy(x)
    distance = torch.cdist(points, points)
    distance /= distance.mean().clamp_min(1e-9)
    covariance = (1 + 2 * distance) * (-2 * distance).exp() + 0.05 * torch.eye(len(x))
    noise = torch.from_numpy(rng.standard_normal((len(x), _DRAWS)))
    draws = torch.from_numpy(merits)[:, None] + _STRAY * torch.linalg.cholesky(covariance) @ noise
    # The prior's first choice is always tried.
    chosen = list(range(settled + (not settled or merits[settled] >= merits[:settled].max())))
    while len(chosen) < settled + count:
        gains = (draws - draws[chosen].amax(0)).clamp_min(0).sum(1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
    return chosen[settled : settled + count]

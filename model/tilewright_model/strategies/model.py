"""The default strategy: a warm start from history, an initial design, then Bayesian rounds."""

import copy
from dataclasses import replace
from itertools import compress

import numpy as np

from tilewright_core.sampling import Rows
from tilewright_model import priors
from tilewright_model.problem import Pick, Problem, Proposal
from tilewright_model.search import candidates, initial_design
from tilewright_model.search.candidates import Untried
from tilewright_model.search.observations import Observations
from tilewright_model.strategies import baselines
from tilewright_model.transfer import projection

# In a wide space, a warm start may also pick near the results of this many of the nearest sources.
_MAX_SOURCES = 24


def propose(problem: Problem, left: Untried, count: int, rng: np.random.Generator) -> Proposal:
    if problem.prior:
        priors.load(problem.prior, problem.space)  # One that cannot be loaded is an error.
    unused_rng = copy.deepcopy(rng)
    try:
        return _round(problem, left, count, rng)
    except Exception as error:  # A search of hours must outlive whatever breaks one fit.
        reason = str(error).partition("\n")[0] or type(error).__name__
    if problem.prior:
        plain = propose(replace(problem, prior=None), left, count, unused_rng)
        note = f"The trained model failed ({reason}), so this round was chosen without it."
        return replace(plain, note=plain.note or note)
    note = f"The model could not be fitted ({reason}), so this round's picks are random."
    return replace(baselines.at_random(problem, left, count, rng), note=note)


def _round(problem: Problem, left: Untried, count: int, rng: np.random.Generator) -> Proposal:
    results = Observations.of(problem)
    earlier = max(len(left.taken) - problem.settings.initial_results, 0)
    period = problem.settings.audit_period
    audits = (earlier + count) // period - earlier // period
    # When the round takes all that is left, there is nothing for history to choose.
    if not problem.history or (left.complete and count == len(left.rows)):
        return _from_results(problem, results, left, count, audits, rng)
    from tilewright_model.transfer import warm_start

    # History would take the whole of the first rounds, and leave a prior nothing to choose.
    share = count - count // 2 if problem.prior else count
    warm = warm_start.propose(problem, results, left, share, rng)
    if (default := candidates.wide_default(problem, left)) is not None:
        warm = replace(warm, picks=_near_results(problem, results, default, warm.picks))
    rest = Proposal(())
    if count := count - len(warm.picks):
        problem = replace(problem, pending=(*problem.pending, *(p.config for p in warm.picks)))
        left = candidates.untried(problem, count)
        rest = _from_results(problem, results, left, count, audits, rng)
    # Both parts chase the same gain, so the round promises the larger and not the sum.
    gains = [gain for gain in (warm.expected_gain, rest.expected_gain) if gain is not None]
    return replace(rest, picks=warm.picks + rest.picks, expected_gain=max(gains, default=None))


def _from_results(
    problem: Problem,
    results: Observations,
    left: Untried,
    count: int,
    audits: int,
    rng: np.random.Generator,
) -> Proposal:
    modelled = len(results.rows) >= problem.settings.initial_results and results.successes
    if (default := candidates.wide_default(problem, left)) is not None:
        best = results.rows[
            : min(problem.settings.wide_parents, results.successes) if modelled else 0
        ]
        left = candidates.nearby(problem, np.concatenate([best, default]), left, count, rng)
    if problem.prior and (modelled or count < len(left.rows)):
        from tilewright_model.priors import prior_guided

        due = audits if modelled else None
        if proposal := prior_guided.propose(problem, results, left, count, due, rng):
            return proposal
    if modelled:
        from tilewright_model.search import bayesian

        return bayesian.propose(problem, results, left, count, audits, rng)
    rows = left.rows
    if count < len(rows):
        taken = np.concatenate([results.rows, candidates.on_grid(problem.space, problem.pending)])
        if default is None:
            rows = initial_design.design(problem, rows, taken, count, rng)
        else:
            rows = initial_design.around(default, rows, taken, count, problem.settings)
    return Proposal(candidates.picks(problem.space, rows, "initial"))


def _near_results(
    problem: Problem, results: Observations, default: Rows, picks: tuple[Pick, ...]
) -> tuple[Pick, ...]:
    """History speaks of the whole space, but in a wide one knows only the part searched."""
    space = problem.space
    sources = problem.history[:_MAX_SOURCES]
    earlier = [projection.onto(space, problem.default, s.observations).rows for s in sources]
    known = np.concatenate([default, results.rows, *earlier])
    rows = candidates.on_grid(space, [pick.config for pick in picks])
    near = candidates.within_reach(rows, known, problem.settings)
    return tuple(compress(picks, near))

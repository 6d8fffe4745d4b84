"""Chooses a round of configs to try: a function of the results so far and a seed."""

import importlib
from dataclasses import replace
from itertools import compress

import numpy as np

from tilewright_core.errors import check_choice
from tilewright_core.history import Observation
from tilewright_core.job import STRATEGIES
from tilewright_core.sampling import Rows
from tilewright_model import priors
from tilewright_model.problem import Pick, Problem, Proposal
from tilewright_model.search import candidates, encoding, initial_design
from tilewright_model.search.candidates import Untried
from tilewright_model.search.observations import Observations
from tilewright_model.transfer import project

# The model takes over at this many results. Its priors make so few enough to steer by.
_OPENING = 8
# One pick in this many after the opening checks the pruning.
_AUDIT_PERIOD = 25
# A wide space is searched around the default and this many of the best results.
_PARENTS = 4
# Memory may also pick near the results of this many of the nearest sources.
_MAX_SOURCES = 24


def outlasts_opening(trials: int | None) -> bool:
    """Whether a search of this many trials comes to fit a model to its own results."""
    return trials is None or trials > _OPENING


def preload() -> None:
    """Imports torch, which takes seconds, ahead of the first round that needs it."""
    importlib.import_module("tilewright_model.search.bayesian")


def propose(problem: Problem, count: int, strategy: str = "model") -> Proposal:
    """`count` untried, valid configs, or all that are left when those are fewer."""
    check_choice("strategy", strategy, STRATEGIES)
    left = candidates.untried(problem, count)
    count = min(count, len(left.rows))
    if count <= 0:
        return Proposal(())
    if first := _suggested(problem, left)[:count]:
        pending = (*problem.pending, *(pick.config for pick in first))
        rest = propose(
            replace(problem, pending=pending, suggested=()), count - len(first), strategy
        )
        return replace(rest, picks=first + rest.picks)
    if strategy == "exhaustive":
        return Proposal(_picks(problem, left.rows[:count], "exhaustive"))
    rng = np.random.default_rng([problem.seed % 2**64, len(left.taken)])
    note = ""
    if strategy == "model":
        if problem.prior:
            priors.load(problem.prior, problem.space)  # One that cannot be loaded is an error.
        try:
            return _by_model(problem, left, count, rng)
        except Exception as error:  # A search of hours must outlive whatever breaks one fit.
            reason = str(error).partition("\n")[0] or type(error).__name__
            if problem.prior:
                plain = propose(replace(problem, prior=None), count, strategy)
                note = f"The trained model failed ({reason}), so this round was chosen without it."
                return replace(plain, note=plain.note or note)
            note = f"The model could not be fitted ({reason}), so this round's picks are random."
    drawn = left.rows[rng.choice(len(left.rows), count, replace=False)]
    return Proposal(_picks(problem, drawn, "random"), note=note)


def _suggested(problem: Problem, left: Untried) -> tuple[Pick, ...]:
    space = problem.space
    moved = [
        project.onto(space, problem.default, [Observation(config, None)]).rows
        for config in problem.suggested
        if config.keys() & set(space.names)
    ]
    if not moved:
        return ()
    [rows] = candidates.permitted(problem, [candidates.distinct(np.concatenate(moved))])
    return _picks(problem, candidates.without(rows, left.taken), "suggested")


def _by_model(problem: Problem, left: Untried, count: int, rng: np.random.Generator) -> Proposal:
    results = Observations.of(problem)
    earlier = max(len(left.taken) - _OPENING, 0)
    audits = (earlier + count) // _AUDIT_PERIOD - earlier // _AUDIT_PERIOD
    # When the round takes all that is left, there is nothing for history to choose.
    if not problem.history or (left.complete and count == len(left.rows)):
        return _from_results(problem, results, left, count, audits, rng)
    from tilewright_model.transfer import warm_start

    # History would take the whole of the first rounds, and leave a prior nothing to choose.
    share = count - count // 2 if problem.prior else count
    recalled = warm_start.recall(problem, results, left, share, rng)
    if (default := candidates.wide_default(problem, left)) is not None:
        recalled = replace(recalled, picks=_near_results(problem, results, default, recalled.picks))
    rest = Proposal(())
    if count := count - len(recalled.picks):
        problem = replace(problem, pending=(*problem.pending, *(p.config for p in recalled.picks)))
        left = candidates.untried(problem, count)
        rest = _from_results(problem, results, left, count, audits, rng)
    # Both parts chase the same gain, so the round promises the larger and not the sum.
    gains = [gain for gain in (recalled.expected_gain, rest.expected_gain) if gain is not None]
    return replace(rest, picks=recalled.picks + rest.picks, expected_gain=max(gains, default=None))


def _from_results(
    problem: Problem,
    results: Observations,
    left: Untried,
    count: int,
    audits: int,
    rng: np.random.Generator,
) -> Proposal:
    modelled = len(results.rows) >= _OPENING and results.successes
    if (default := candidates.wide_default(problem, left)) is not None:
        best = results.rows[: min(_PARENTS, results.successes) if modelled else 0]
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
            rows = initial_design.design(encoding.encoder(problem.space), rows, taken, count, rng)
        else:
            rows = initial_design.around(default, rows, taken, count)
    return Proposal(_picks(problem, rows, "initial"))


def _near_results(
    problem: Problem, results: Observations, default: Rows, picks: tuple[Pick, ...]
) -> tuple[Pick, ...]:
    """Memory draws on the whole space, and in a wide one knows only the part that was searched."""
    space = problem.space
    sources = problem.history[:_MAX_SOURCES]
    earlier = [project.onto(space, problem.default, s.observations).rows for s in sources]
    known = np.concatenate([default, results.rows, *earlier])
    near = candidates.within_reach(candidates.on_grid(space, [p.config for p in picks]), known)
    return tuple(compress(picks, near))


def _picks(problem: Problem, rows: Rows, origin: str) -> tuple[Pick, ...]:
    return tuple(Pick(problem.space.config(row), origin) for row in rows.tolist())

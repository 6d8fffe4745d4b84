"""Chooses a round of configs to try: a function of the results so far and a seed."""

import importlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tilewright_core.history import Observation
from tilewright_model.problem import Pick, Problem, Proposal
from tilewright_model.search import candidates
from tilewright_model.search.candidates import Untried
from tilewright_model.search.settings import SearchSettings
from tilewright_model.strategies import STRATEGIES
from tilewright_model.transfer import projection

Strategy = Callable[[Problem, Untried, int, np.random.Generator], Proposal]


def outlasts_initial_design(trials: int | None) -> bool:
    """Whether a search of this many trials comes to fit a model to its own results."""
    return trials is None or trials > SearchSettings.initial_results


def preload() -> None:
    """Imports torch, which takes seconds, ahead of the first round that needs it."""
    importlib.import_module("tilewright_model.search.bayesian")


def propose(problem: Problem, count: int, strategy: str = "model") -> Proposal:
    """`count` untried, valid configs, or all that are left when those are fewer."""
    choose: Strategy = STRATEGIES.load(strategy)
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
    rng = np.random.default_rng([problem.seed % 2**64, len(left.taken)])
    return choose(problem, left, count, rng)


def _suggested(problem: Problem, left: Untried) -> tuple[Pick, ...]:
    space = problem.space
    moved = [
        projection.onto(space, problem.default, [Observation(config, None)]).rows
        for config in problem.suggested
        if config.keys() & set(space.names)
    ]
    if not moved:
        return ()
    [rows] = candidates.permitted(problem, [candidates.distinct(np.concatenate(moved))])
    return candidates.picks(space, candidates.without(rows, left.taken), "suggested")

"""The strategies that look at no result."""

import numpy as np

from tilewright_model.problem import Problem, Proposal
from tilewright_model.search import candidates
from tilewright_model.search.candidates import Untried


def at_random(problem: Problem, left: Untried, count: int, rng: np.random.Generator) -> Proposal:
    drawn = left.rows[rng.choice(len(left.rows), count, replace=False)]
    return Proposal(candidates.picks(problem.space, drawn, "random"))


def in_order(problem: Problem, left: Untried, count: int, rng: np.random.Generator) -> Proposal:
    return Proposal(candidates.picks(problem.space, left.rows[:count], "exhaustive"))

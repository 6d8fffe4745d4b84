"""Where rounds are chosen. The job is plain data both ways, so it can run in another process."""

from concurrent.futures import Executor

from tilewright_model import policy
from tilewright_model.problem import Problem, Proposal


def propose(executor: Executor | None, problem: Problem, count: int, strategy: str) -> Proposal:
    """With no executor it runs on the planner's own thread, which may be pinned to spare cores."""
    if executor is None:
        return policy.propose(problem, count, strategy)
    return executor.submit(policy.propose, problem, count, strategy).result()

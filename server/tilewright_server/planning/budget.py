"""Shares one budget between a job's shapes."""

import math
import sys
from collections.abc import Mapping, Sequence

from tilewright_core.history import distance
from tilewright_core.job import JobRequest, TaskState
from tilewright_core.values import Shape
from tilewright_db.queue.tasks import Task

FIRST_GAIN = 0.2
"""What a shape's first round is taken to be worth, before the model has an opinion."""
HOPE = 0.6
"""The model underrates what it has not seen, so a shape with n trials gets this over n on top."""
CONFIRMATION_TRIALS = 6
"""Confirming a shape takes about as long as this many of its trials."""
MAX_RESERVE = 0.4
MIN_ROUND = 4
_NEIGHBOURS = 12


def expected_improvement(task: Task, request: JobRequest) -> float:
    """What the shape's next round should gain for each unit of the budget."""
    if task.state is TaskState.WAITING or not task.tried:
        return math.inf  # Every shape gets its default timed, and so has an answer.
    if request.try_configs and not task.rounds and task.tried - task.reused <= 1:
        return sys.float_info.max  # The configs that it was given come next.
    gain = FIRST_GAIN if task.gain is None else task.gain + HOPE / task.configs
    if request.weights:
        # Weights count calls, so what matters is the time saved and not the share.
        gain *= task.weight * (task.best_ns or 1.0)
    fresh = task.tried - task.reused
    return gain / max(task.spent_s / fresh, 1e-4) if request.time_s and fresh else gain


def raised_gains(
    expected: Mapping[int, tuple[Shape, float | None]], task: int, gain: float
) -> dict[int, float]:
    """A gain on one shape may repeat on its neighbours, whatever the model last expected there."""
    if task not in expected:
        return {}
    apart = {other: distance(shape, expected[task][0]) for other, (shape, _) in expected.items()}
    nearest = sorted(apart, key=apart.__getitem__)[:_NEIGHBOURS]
    hopes = ((other, gain / (1 + apart[other]) ** 2, expected[other][1]) for other in nearest)
    return {other: hope for other, hope, before in hopes if before is not None and hope > before}


def round_size(usual: int, request: JobRequest, unfinished: Sequence[Task], workers: int) -> int:
    """Smaller rounds when the budget is thin, so that each shape gets a few."""
    each = math.inf
    if request.total_trials is not None:
        each = request.total_trials / len(request.shapes)
    if request.time_s is not None and (trial_s := _trial_s(unfinished)):
        each = min(each, request.time_s * workers / trial_s / len(request.shapes))
    return max(MIN_ROUND, int(min(usual, each / 4)))


def is_out_of_time(
    budget_s: float, elapsed_s: float, unfinished: Sequence[Task], workers: int
) -> bool:
    """Whether what is left of the budget is needed for confirming the shapes."""
    finalists = sum(min(task.tried + 1, CONFIRMATION_TRIALS) for task in unfinished)
    reserve_s = _trial_s(unfinished) * finalists / min(workers, len(unfinished))
    return elapsed_s + min(reserve_s, MAX_RESERVE * budget_s) >= budget_s


def _trial_s(tasks: Sequence[Task]) -> float:
    return sum(task.spent_s for task in tasks) / max(1, sum(t.tried - t.reused for t in tasks))

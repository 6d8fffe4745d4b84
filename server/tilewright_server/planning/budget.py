"""Shares one budget between a job's shapes."""

import math
import sys

from tilewright_core.job import JobRequest
from tilewright_db.queue.tasks import Task

FIRST_GAIN = 0.2
"""What a shape's first round is taken to be worth, before the model has an opinion."""
HOPE = 0.6
"""The model underrates what it has not seen, so a shape with n trials gets this over n on top."""
MIN_ROUND = 4


def expected_improvement(task: Task, request: JobRequest, usual_s: float = 1.0) -> float:
    """What the shape's next round should gain for each unit of the budget.

    The unit of time is `usual_s`, which a trial is taken to cost until the shape has had one.
    """
    if not task.tried:
        return math.inf
    if request.try_configs and not task.rounds and task.tried - task.reused <= 1:
        return sys.float_info.max  # The configs that it was given come next.
    gain = FIRST_GAIN if task.gain is None else task.gain + HOPE / task.configs
    if request.weights:
        # Weights count calls, so what matters is the time saved and not the share.
        gain *= task.weight * (task.best_ns or 1.0)
    fresh = task.tried - task.reused
    return gain * usual_s / max(task.spent_s / fresh, 1e-4) if request.time_s and fresh else gain


def round_size(usual: int, request: JobRequest, trial_s: float, workers: int) -> int:
    """Smaller rounds when the budget is thin, so that each shape gets a few."""
    each = math.inf
    if request.total_trials is not None:
        each = request.total_trials / len(request.shapes)
    if request.time_s is not None and trial_s:
        each = min(each, request.time_s * workers / trial_s / len(request.shapes))
    return max(MIN_ROUND, int(min(usual, each / 4)))

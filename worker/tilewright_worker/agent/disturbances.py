"""Waits out a GPU that is throttled or shared, for a worker and for `bench` alike."""

import logging
import threading
from collections.abc import Callable

from tilewright_core import clock
from tilewright_core.trial import Lease, Report
from tilewright_worker.agent.logs import about
from tilewright_worker.agent.runner import Runner
from tilewright_worker.sandbox.faults import WAITS_LOGGER, Abandoned, Disturbed

_waits = logging.getLogger(WAITS_LOGGER)

_STARTS = 3
_DISTURBED_S = 20.0
"""How long a trial waits for its GPU, which may only have to cool."""


def past_disturbances(
    worker: str,
    runner: Runner,
    lease: Lease,
    run: Callable[[], Report | None],
    abandoned: threading.Event,
) -> Report | None:
    """Runs a trial afresh once its GPU is well. Raises `Disturbed` if that takes too long."""
    left_s = _DISTURBED_S
    for _ in range(_STARTS):
        try:
            return run()
        except Disturbed as fault:
            if runner.trouble:
                raise
            cause = str(fault)
        keys = {"worker": worker, **about(lease)}
        _waits.warning("%s: %s Waiting for that to end.", worker, cause, extra=keys)
        deadline = clock.awake_s() + left_s
        while (finding := runner.disturbance()) and clock.awake_s() < deadline:
            if abandoned.wait(0.25):
                raise Abandoned
        if finding:
            cause = finding
            break
        left_s = deadline - clock.awake_s()
    runner.trouble = cause  # Before the next lane has its turn.
    raise Disturbed(cause)

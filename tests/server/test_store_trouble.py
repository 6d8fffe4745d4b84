"""What the coordinator does when the store refuses a write."""

from unittest import mock

import sqlalchemy as sa

from faults import triggers
from simulated import CPU, Simulated
from support import wait_for
from tilewright_core.job import JobRequest, JobState
from tilewright_core.trial import WorkerInfo
from tilewright_server import planner

WORKER = WorkerInfo("w", CPU)
REQUEST = JobRequest("fake", ({"m": 1},), strategy="exhaustive")


def honest():
    return Simulated(lambda _, config: 100 + 10 * abs(config["x"] - 2), {"x": range(4)})


def test_a_job_waits_out_a_refused_write(coordinator, store, caplog):
    coordinator.lease(WORKER, 0)
    with triggers.refusing(store, "INSERT", "trials", "not today"):
        job = coordinator.submit(REQUEST, None).job
        wait_for(lambda: "not today" in caplog.text)
        coordinator._planner.step()
        assert coordinator.job(job).state.is_open
    [answer] = honest().run(coordinator, REQUEST)
    assert answer.config == {"x": 2} and coordinator.job(job).state is JobState.DONE


def test_a_job_whose_write_is_never_taken_fails_with_the_reason(coordinator):
    refusal = sa.exc.IntegrityError("INSERT", {}, Exception("never"))
    coordinator.lease(WORKER, 0)
    with (
        mock.patch.object(planner, "_REFUSAL_PATIENCE_S", 0.1),
        mock.patch.object(planner.trials, "enqueue", side_effect=refusal),
    ):
        job = coordinator.submit(REQUEST, None).job
        wait_for(lambda: coordinator.job(job).state is JobState.FAILED)
    assert "never" in coordinator.job(job).message

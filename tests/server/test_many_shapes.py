"""Jobs of thousands of shapes: what a result costs, and where a thin budget goes."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import sqlalchemy as sa

from support.many_shapes import time_all_defaults
from support.simulated import CPU, Simulated
from support.simulated_capture import Captured, request_for
from tilewright_core.answer import Query
from tilewright_core.history import distance
from tilewright_core.job import JobRequest, JobState
from tilewright_core.shape_index import ShapeIndex
from tilewright_core.shape_runs import briefly
from tilewright_core.trial import TrialKind, WorkerInfo
from tilewright_db.engine import tables
from tilewright_db.engine.database import Database
from tilewright_db.queue import jobs
from tilewright_db.results import history
from tilewright_model import policy
from tilewright_server.coordinator import Coordinator
from tilewright_server.planning import steps
from tilewright_server.planning.owned_job import Disowned, OwnedJob

WORKER = WorkerInfo("w", CPU)
SPACE = {"x": list(range(30))}


def slope(shape, config):
    return 1000 - 20 * config["x"]


def request(count, **options):
    shapes = tuple({"m": m} for m in range(1, count + 1))
    return JobRequest("fake", shapes, **{"strategy": "random"} | options)


class Stepped:
    """One worker, on a clock that only its trials move."""

    def __init__(self, coordinator, worker=None, trial_s=1.0, read_s=0.0):
        self.coordinator, self.worker = coordinator, worker or Simulated(slope, SPACE)
        self.trial_s, self.read_s, self.leases = trial_s, read_s, []
        coordinator.maintenance.draining = True  # The planner's thread then takes no step.
        coordinator.lease(WORKER, 0)

    def serve(self):
        """Says whether there was a trial."""
        coordinator = self.coordinator
        while coordinator._planner.step():
            pass
        if not (lease := coordinator.lease(WORKER, 0)):
            return False
        self.leases.append(lease)
        report, cost_s = self.worker(lease), self.trial_s * len(lease.configs)
        taken = tuple(replace(one, timing_s=self.trial_s) for one in report.measurements)
        with mock.patch.object(coordinator._dispatcher, "held_s", return_value=self.read_s):
            coordinator.report(replace(report, measurements=taken))
        with coordinator.database.write() as connection:
            later = sa.update(tables.jobs).values(started_at=tables.jobs.c.started_at - cost_s)
            connection.execute(later.filter_by(id=lease.job))
        return True

    def run(self, request):
        self.leases.clear()
        job = self.coordinator.submit(request, None).job
        while self.serve():
            pass
        return self.coordinator.store.job(job), self.coordinator.store.find(Query(job=job))

    def searched(self):
        return [one.shapes[0]["m"] for one in self.leases if one.kind is TrialKind.SEARCH]


def work_for_results(path, case, count):
    """SQLite's steps, which grow with every row that it looks at, returned or not."""
    steps = Counter()

    def count_steps(connection, *_):
        if isinstance(connection, sqlite3.Connection):
            connection.set_progress_handler(lambda: steps.update(all=1), 100)

    with closing(Coordinator(Database(path))) as coordinator:
        kernel = Captured("k", dict.fromkeys(range(1, count + 1), 1), Simulated(slope, SPACE))
        run = Stepped(coordinator, lambda lease: kernel(lease, CPU), trial_s=0.001)
        coordinator._stopping.set()  # No housekeeping is counted.
        if case == "capture":
            job = coordinator.submit_capture(request_for([kernel], time_s=1e6), [kernel.bundle]).job
        else:
            options = {"trials": 3} if case == "plain" else {"time_s": 1e6, "strategy": case}
            job = coordinator.submit(request(count, **options), None).job
        run.serve()
        if case == "model":
            time_all_defaults(coordinator.database, job, {"x": 0})
        run.serve()
        sa.event.listen(sa.pool.Pool, "checkout", count_steps)
        try:
            assert all(run.serve() for _ in range(10))
        finally:
            sa.event.remove(sa.pool.Pool, "checkout", count_steps)
        return steps["all"]


@pytest.mark.parametrize("case", ["plain", "random", "model", "capture"])
def test_a_result_costs_the_store_no_more_at_five_times_the_shapes(tmp_path, monkeypatch, case):
    propose = policy.propose
    monkeypatch.setattr(policy, "propose", lambda problem, n, _: propose(problem, n, "random"))
    monkeypatch.setattr(policy, "preload", lambda: None)
    few, many = (work_for_results(tmp_path / f"{n}.db", case, n) for n in (160, 800))
    assert 0 < many < 1.2 * few


def test_a_thin_budget_times_the_heaviest_defaults_and_a_rerun_goes_on(alone):
    run, weights = Stepped(alone, trial_s=4.0, read_s=40.0), tuple(map(float, range(1000)))
    thin = request(1000, time_s=200.0, weights=weights)
    status, found = run.run(thin)
    first = run.searched()
    assert status.state is JobState.DONE and 190 < status.elapsed_s < 210
    assert 30 < len(first) <= 36 and first == list(range(1000, 1000 - len(first), -1))
    assert f"{1000 - len(first)} of 1,000 shapes: m=1..{first[-1] - 1}." in status.message
    assert {a.shape["m"] for a in found.answers if a.config} == set(first) and not found.complete
    confirmed = [a.shape["m"] for a in found.answers if a.confirmed]
    assert confirmed == list(range(1001 - len(confirmed), 1001)) and len(confirmed) > 2
    assert "Only defaults were timed" in status.message

    status, found = run.run(thin)
    again = run.searched()
    assert again == list(range(first[-1] - 1, first[-1] - 1 - len(again), -1)) and len(again) > 30
    assert {a.shape["m"] for a in found.answers if a.config} == {*first, *again}
    assert f"m=1..{again[-1] - 1}." in status.message and status.elapsed_s < 210


def test_no_more_shapes_are_searched_than_can_be_confirmed_in_time(coordinator):
    status, found = Stepped(coordinator, trial_s=10.0).run(request(12, time_s=600.0))
    searched = [answer for answer in found.answers if answer.trials > 1]
    assert status.elapsed_s < 660 and found.complete and not status.message
    assert 1 < len(searched) < 12 and all(answer.confirmed for answer in searched)


def test_hundreds_of_shapes_that_cannot_be_confirmed_end_at_once(alone):
    run = Stepped(alone)
    job = alone.submit(request(300, time_s=20.0), None).job
    run.serve()
    time_all_defaults(alone.database, job, {"x": 0})
    with mock.patch.object(steps, "ShapeView", wraps=steps.ShapeView) as read:
        while run.serve():
            pass
    status, found = alone.store.job(job), alone.store.find(Query(job=job))
    assert status.state is JobState.DONE and status.elapsed_s < 30 and read.call_count < 100
    assert found.complete and any("before it was confirmed" in note for note in found.notes)


def test_a_round_learns_from_the_same_shapes_with_a_catalog_as_without(alone, monkeypatch):
    run = Stepped(alone)
    job = alone.submit(request(200, time_s=1e6), None).job
    run.serve()
    time_all_defaults(alone.database, job, {"x": 0})
    with alone.database.write() as connection:
        searched = sa.update(tables.answers).where(tables.answers.c.problem_id % 9 == 0)
        connection.execute(searched.values(trials=5))

    def sources():
        past = history.History()
        with alone.database.read() as connection:
            found = [past.around(connection, problem, {}) for problem in (1, 99, 200)]
        return [[source.shape["m"] for source in each] for each in found]

    with_catalog = sources()
    monkeypatch.setattr(history, "_READ_WHOLE", 1000)
    assert with_catalog == sources() and len(with_catalog[0]) == 64


def test_the_index_measures_as_distance_does():
    shapes = [{"m": 8}, {"m": 0, "t": "a"}, {"m": -4.0, "t": "b"}, {"n": 3}, {"m": True}, {}]
    index = ShapeIndex(shapes)
    for shape in [*shapes, {"m": 100, "t": "c"}, {"m": -1}]:
        found = dict(index.nearest(shape, 9, np.ones(len(shapes), bool)))
        assert found == pytest.approx({i: distance(shape, one) for i, one in enumerate(shapes)})


def test_thousands_of_shapes_are_named_in_a_line():
    grid = [{"m": m, "n": n} for m in range(1, 101) for n in range(4, 401, 4)]
    assert briefly(grid[98:]) == (
        "m=1,n=396; m=1,n=400; m=2,n=4..400:4; m=3,n=4..400:4; and 9,700 more"
    )


def test_a_job_that_has_gone_to_another_coordinator_is_not_written_to(coordinator):
    job = coordinator.submit(request(1), None).job
    with pytest.raises(Disowned):
        OwnedJob(coordinator.database, "the one before", job).finish(JobState.FAILED, "Late.")
    assert coordinator.store.job(job).state.is_open


def resumed(coordinator, capture, gone_s, state=JobState.INTERRUPTED):
    """The rerun of a job of 100 s that ended when it had timed its three defaults."""
    kernel = Captured("k", dict.fromkeys((1, 2, 3), 1), Simulated(slope, SPACE | {"y": range(9)}))
    run = Stepped(coordinator, lambda lease: kernel(lease, CPU), trial_s=0.1)

    def submit():
        if capture:
            asked = request_for([kernel], time_s=100.0)
            return coordinator.submit_capture(asked, [kernel.bundle]).job
        return coordinator.submit(request(3, time_s=100.0, weights=(1.0,) * 3), None).job

    first = submit()
    assert all(run.serve() for _ in range(4))
    with coordinator.database.write() as connection:
        jobs.finish(connection, first, state)
        connection.execute(sa.update(tables.jobs).values(started_at=0.0, finished_at=gone_s))
    run.leases.clear()
    return run, submit()


@pytest.mark.parametrize("capture", [False, True])
@pytest.mark.parametrize("state", [JobState.INTERRUPTED, JobState.DONE])
def test_a_rerun_shares_its_time_between_the_shapes(alone, capture, state):
    run, _ = resumed(alone, capture, 40.0, state)
    assert any(run.serve() and set(run.searched()) == {1, 2, 3} for _ in range(60))


@pytest.mark.parametrize("capture", [False, True])
def test_a_rerun_with_no_time_left_still_confirms(alone, capture):
    run, job = resumed(alone, capture, 101.0)
    while run.serve():
        pass
    assert [one.confirmed for one in alone.store.find(Query(job=job)).answers] == [True] * 3
    assert not run.searched()


def test_no_default_is_confirmed_late_once_others_have_missed_their_turn(alone):
    _, found = Stepped(alone, trial_s=1.0).run(request(20, time_s=26.0))
    confirmed = [answer.confirmed for answer in found.answers]
    assert confirmed == sorted(confirmed, reverse=True) and 0 < sum(confirmed) < 14

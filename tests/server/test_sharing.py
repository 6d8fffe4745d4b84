"""Priorities, fair shares and round sizes."""

import heapq
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import query, wait_for
from support.simulated import CPU, Simulated
from tilewright_core.errors import InputError, UnreachableError
from tilewright_core.job import JobRequest
from tilewright_core.trial import Receipt, TrialKind, WorkerInfo
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator
from tilewright_server.planning.round_size import RoundSizer
from tilewright_server.scheduling.batching import Batcher
from tilewright_server.scheduling.shares import TURN_S, Shares

WORKER = WorkerInfo("w", CPU)
honest = Simulated(lambda _, config: 100 + config["x"], {"x": range(200)})


def request(m, **options):
    return JobRequest("fake", ({"m": m},), **{"strategy": "exhaustive", "trials": 20} | options)


def play(workers, trial_s, arrivals, until_s):
    """Each job always has a trial to run. Returns (start, job) for every trial."""
    shares, log = Shares(), []
    free = [(0.0, worker, None) for worker in range(workers)]
    while free[0][0] < until_s:
        now, worker, last = heapq.heappop(free)
        if last is not None:
            shares.end(last, now)
        job = shares.choose("t", {j: 0 for j, at in enumerate(arrivals) if at <= now}, last, now)
        shares.begin(job, now)
        log.append((now, job))
        heapq.heappush(free, (now + trial_s[job], worker, job))
    return log


@settings(max_examples=25)
@given(st.integers(1, 8), st.lists(st.floats(0.5, 20), min_size=2, max_size=4))
def test_jobs_get_equal_device_time_however_long_their_trials(workers, trial_s):
    counts = Counter(job for _, job in play(workers, trial_s, [0] * len(trial_s), 2000))
    used_s = [counts[job] * seconds for job, seconds in enumerate(trial_s)]
    assert min(used_s) > 0.85 * max(used_s)


@pytest.mark.parametrize("workers", [1, 16])
def test_a_late_job_is_served_at_once_and_has_saved_up_nothing(workers):
    late = [job for now, job in play(workers, [1, 1], [0, 500], 700) if now >= 500]
    assert late[0] == 1
    assert 0.4 < sum(late) / len(late) < 0.6


def test_a_lone_worker_does_not_change_kernel_at_every_trial():
    jobs = [job for _, job in play(1, [0.1, 0.1], [0, 0], 200)]
    assert 5 < sum(a != b for a, b in pairwise(jobs)) < 200 / TURN_S


def serve_next(coordinator, worker=WORKER):
    while coordinator._planner.step():
        pass
    lease = coordinator.lease(worker, 0)
    assert coordinator.report(honest(lease)) is Receipt.ACCEPTED
    return lease.shapes[0]["m"]


@pytest.fixture
def stepped(coordinator, monkeypatch):
    """The test takes the planner's steps itself."""
    monkeypatch.setattr(coordinator.maintenance, "draining", True)
    coordinator.lease(WORKER, 0)
    return coordinator


def test_a_higher_priority_goes_first_and_a_repeat_raises_it(stepped):
    low = stepped.submit(request(1), None).job
    assert {serve_next(stepped) for _ in range(4)} == {1}
    high = stepped.submit(request(2, priority=5), None).job
    assert {serve_next(stepped) for _ in range(6)} == {2}
    assert stepped.submit(request(1, priority=9), None).job == low
    assert {serve_next(stepped) for _ in range(6)} == {1}
    assert [stepped.store.job(job).priority for job in (low, high)] == [9, 5]
    with pytest.raises(InputError, match="priority must be"):
        stepped.submit(request(3, priority=101), None)


def test_workers_are_split_between_equal_jobs(stepped):
    workers = [WorkerInfo(f"w{i}", CPU) for i in range(6)]
    for m in (1, 2):
        stepped.submit(request(m, trials=200), None)
    for _ in range(2):  # Each kernel is read, and then each default is timed.
        while stepped._planner.step():
            pass
        for lease in [stepped.lease(worker, 0) for worker in workers[:2]]:
            stepped.report(honest(lease))
    while stepped._planner.step():
        pass
    held = Counter(stepped.lease(worker, 0).shapes[0]["m"] for worker in workers)
    assert min(held[1], held[2]) >= 2
    assert Counter(worker.job for worker in stepped.workers()) == {**held, None: 1}
    assert [(one.device_kinds, one.workers) for one in stepped.demand()] == [(("cpu",), 8)] * 2


def test_a_returned_trial_loses_no_attempt(stepped):
    stepped.submit(request(1), None)
    assert [serve_next(stepped), serve_next(stepped)] == [1, 1]
    while stepped._planner.step():
        pass
    for _ in range(5):
        lease = stepped.lease(WORKER, 0)
        stepped.take_back(lease.trial, lease.attempt)
        assert stepped.report(honest(lease)) is Receipt.STALE
    # Asking again while holding a trial loses it.
    assert [stepped.lease(WORKER, 0).attempt for _ in range(4)] == [6, 7, 8, 1]


def test_many_workers_at_once_time_each_config_once(coordinator, store):
    shapes = tuple({"m": m} for m in range(3))
    job = coordinator.submit(replace(request(0, trials=120), shapes=shapes), None).job

    def work(name):
        accepted = 0
        while coordinator.store.job(job).state.is_open:
            if lease := coordinator.lease(WorkerInfo(name, CPU), 0.1):
                assert coordinator.report(honest(lease)) is Receipt.ACCEPTED
                accepted += lease.kind is TrialKind.SEARCH
        return accepted

    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(work, "abcdefghijklmnop")) == 360 == coordinator.store.job(job).tried
    rows = query(store, "SELECT shape, config FROM results WHERE phase = 'search'")
    assert len({tuple(row.values()) for row in rows}) == len(rows) == 360


@pytest.mark.parametrize(("error", "spared"), [(InputError, [2, 6]), (UnreachableError, [])])
def test_a_bad_item_fails_alone_and_an_outage_fails_the_batch(error, spared):
    batches, gate = [], threading.Event()

    def double(items):
        batches.append(sorted(items))
        gate.wait()
        if 2 in items:
            raise error("two")
        return [2 * item for item in items]

    batcher = Batcher(double)
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(batcher, 0)
        wait_for(lambda: batches)
        rest = [pool.submit(batcher, item) for item in (1, 2, 3)]
        wait_for(lambda: len(batcher._waiting) == 3)
        gate.set()
    assert first.result() == 0 and batches[:2] == [[0], [1, 2, 3]]
    assert isinstance(rest[1].exception(), error)
    assert [one.result() for one in rest if not one.exception()] == spared


def test_rounds_grow_only_when_a_large_fleet_would_outrun_the_model():
    def size(workers, think_s, planned=100):
        return RoundSizer(workers, 2.0, think_s, learns=True).round_size(100, planned)

    assert size(4, 30.0) == size(32, 0.1) == 8
    assert size(32, 1.0) > 32 / 2.0 * 1.0
    assert size(32, 30.0) == 34 and size(32, 30.0, None) == 64


def test_a_job_raised_to_its_rivals_priority_starts_level():
    shares = Shares()
    for now in range(3600):
        shares.begin(shares.choose("t", {1: 0}, 1, now), now)
        shares.end(1, now + 1)
    assert shares.choose("t", {1: 0, 2: 5}, 1, 3600) == 2
    shares.begin(2, 3600)
    shares.end(2, 3630)
    assert shares.choose("t", {1: 5, 2: 5}, 2, 3630) == 1


def test_an_equal_job_waits_for_a_shape_and_a_higher_one_takes_it_over(stepped, store):
    def finish_first(job):
        while stepped.store.job(job).state.is_open:
            serve_next(stepped)
            while stepped._planner.step():
                pass

    first = stepped.submit(request(1, trials=40), None).job
    assert {serve_next(stepped) for _ in range(5)} == {1}
    equal = stepped.submit(request(1, trials=41), None).job
    brief = stepped.submit(request(1, time_s=1e-3), None).job
    assert {serve_next(stepped) for _ in range(5)} == {1}
    assert stepped.store.job(equal).message.startswith(f"Waiting for job {first},")
    assert "Time ran out waiting" in stepped.store.job(brief, 1).tasks[0].message
    finish_first(stepped.submit(request(1, trials=20, priority=1), None).job)
    assert stepped.store.job(first).state.is_open and stepped.store.job(first).tried <= 20
    finish_first(first)
    finish_first(equal)
    rows = query(store, "SELECT config FROM results WHERE phase = 'search'")
    assert len({row["config"] for row in rows}) == len(rows) == 41


def test_a_job_goes_to_the_server_that_has_its_workers(coordinator, store):
    job = coordinator.submit(request(1), None).job
    with closing(Coordinator(Database(store))) as staffed:
        lease = wait_for(lambda: staffed.lease(WORKER, 0.2), 20)
        assert lease.job == job and coordinator.demand() == []

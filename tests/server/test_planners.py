"""Rounds that are chosen elsewhere, several at once."""

import json
import os
import subprocess
import sys
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing

import psutil
import pytest

from support import is_gone, wait_for
from support.simulated import CPU, Simulated
from tilewright_core.history import Observation
from tilewright_core.job import JobRequest, JobState
from tilewright_core.space import Space
from tilewright_core.trial import WorkerInfo
from tilewright_db.engine.database import Database
from tilewright_model.problem import Problem
from tilewright_server.coordinator import Coordinator
from tilewright_server.planning import executor, pool
from tilewright_server.planning.executor import PlannerLost
from tilewright_server.planning.pool import ProcessPool, RelayedPool
from tilewright_server.planning.round_size import RoundSizer

GRID = {"a": range(12), "b": range(12)}
BARE = """
import os, sys
from tilewright_server.planning import pool_child
pool_child.serve(sys.argv[1:], lambda: pool_child.call)
"""
CALLS = """
import os, time
kept = []
def pid(): return str(os.getpid()).encode()
def variables(): return " ".join(os.environ).encode()
def grow(): kept.append(b"x" * (32 << 20)); return pid()
def die(unless=""):
    if os.path.exists(unless): return b"lived"
    if unless: open(unless, "w").close()
    os.kill(os.getpid(), 9)
"""


def bowl(shape, config):
    return 100 + (config["a"] - 7) ** 2 + (config["b"] - 3) ** 2


def shapes(count):
    return tuple({"m": m + 1} for m in range(count))


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Functions for a pool whose processes load no model, and so start quickly."""
    (tmp_path / "bare.py").write_text(BARE)
    (tmp_path / "pool_calls.py").write_text(CALLS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), os.pathsep)
    return __import__("pool_calls")


@pytest.mark.system
def test_rounds_chosen_in_the_pool_are_the_same(tmp_path):
    def tried(name, **where):
        worker = Simulated(bowl, GRID)
        with closing(Coordinator(Database(tmp_path / name), **where)) as coordinator:
            plan = coordinator._planner.step

            def plan_and_wait():  # Or the simulated worker would spin while a round is chosen.
                moved = plan()
                wait(list(coordinator._rounds._out))
                return moved

            coordinator._planner.step = plan_and_wait
            worker.run(coordinator, JobRequest("fake", shapes(2), trials=18, seed=3))
        return [lease.configs for lease in worker.leases]

    with ProcessPool(2) as there:
        assert not there._children
        assert tried("there.db", executor=there, planners=2) == tried("here.db")
        assert there._children


@pytest.mark.system
def test_a_process_that_dies_or_grows_is_replaced(calls, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "MAX_GROWTH_BYTES", 16 << 20)
    monkeypatch.setenv("TILEWRIGHT_TOKEN", "secret")
    with ProcessPool(2, ["bare"]) as planners:
        assert b"TILEWRIGHT_TOKEN" not in planners.submit(calls.variables).result()
        assert planners.submit(calls.die, str(tmp_path / "once")).result() == b"lived"
        first = planners.submit(calls.pid).result()
        assert planners.submit(calls.grow).result() == first != planners.submit(calls.pid).result()
        with pytest.raises(PlannerLost, match="died"):
            planners.submit(calls.die).result()
        last = int(planners.submit(calls.pid).result())
    assert not psutil.pid_exists(last)


@pytest.mark.system
def test_a_pool_ends_with_a_parent_that_is_killed(calls):
    script = (
        "import pool_calls; from tilewright_server.planning.pool import ProcessPool; "
        "pool = ProcessPool(1, ['bare']); print(int(pool.submit(pool_calls.pid).result())); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", script], **pipes) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    wait_for(lambda: is_gone(child))


@pytest.mark.system
def test_this_host_takes_over_from_a_cluster_that_fails(calls, caplog):
    with RelayedPool(2, ["bare"], ProcessPool(1, ["bare"])) as planners:
        relay = planners._relay.process
        wait_for(lambda: int(planners.submit(calls.pid).result()) == relay.pid)
        relay.kill()
        assert int(planners.submit(calls.pid).result()) != relay.pid
    assert "chosen on this host" in caplog.text


class Held(Executor):
    """Finishes nothing by itself."""

    def __init__(self):
        self.calls = []

    def submit(self, fn, *args):
        future = Future()
        if args:
            self.calls.append((future, args))
        return future


def test_several_rounds_are_out_at_once_and_a_lost_one_is_picked_at_random(tmp_path):
    held, worker = Held(), Simulated(bowl, GRID)
    fleet = [WorkerInfo(f"w{i}", CPU) for i in range(64)]
    with closing(Coordinator(Database(tmp_path / "a.db"), executor=held, planners=2)) as served:
        served.maintenance.draining = True  # The planner's thread then takes no step.
        for one in fleet:
            served.lease(one, 0)

        def serve_all():
            while True:
                while served._planner.step():
                    pass
                if not (lease := served.lease(fleet[0], 0)):
                    return
                served.report(worker(lease))

        job = served.submit(JobRequest("fake", shapes(5), trials=6), None).job
        serve_all()
        assert len({args[0].space for _, args in held.calls}) == len(held.calls) == 3
        while held.calls:
            held.calls.pop()[0].set_exception(PlannerLost("its process died"))
            serve_all()
        status = served.store.job(job, 5)
    assert (status.state, status.tried) == (JobState.DONE, 30)
    assert "could not be run (its process died)" in status.tasks[-1].message


def test_rounds_are_hurried_only_when_more_planners_would_be_needed_and_the_queue_is_low():
    def hurried(workers, planners, queued):
        sizer = RoundSizer(workers, 2.0, 0.6, True, planners)
        return sizer.is_hurried(sizer.round_size(100, 100), queued)

    assert hurried(256, 2, 0)
    assert not (hurried(256, 2, 200) or hurried(256, 4, 0) or hurried(8, 1, 0))


def reply(*configs, **more):
    picks = [{"config": config, "origin": "model"} for config in configs]
    return json.dumps({"proposal": {"picks": picks, **more}}).encode()


@pytest.mark.parametrize(
    "result",
    [
        b"\x80\x04N.",
        b"[]",
        reply({"a": 0}),
        reply({"a": 1}, {"a": 1}),
        reply({"a": 1}, {"a": 2}, {"a": 3}),
        reply({"a": 9}),
        reply({"a": [1]}),
        reply({"a": 1, "other": 1}),
        reply({"a": 1}, expected_gain=float("nan")),
        reply({"a": 1}, pruned_share=None),
        reply({"a": 1}, note=5),
    ],
)
def test_only_a_sound_round_is_taken_from_an_executor(result):
    problem = Problem(Space.of({"a": range(5)}, (), {}), (Observation({"a": 0}, 1.0),))
    assert len(executor.read(reply({"a": 1}, {"a": 2}), problem, 2).proposal.picks) == 2
    with pytest.raises(PlannerLost):
        executor.read(result, problem, 2)


def test_rounds_grow_when_the_planners_thread_is_the_limit_however_many_planners_there_are():
    def size(workers, handling_s):
        return RoundSizer(workers, 2.0, 0.5, True, 64, handling_s).round_size(100, 100)

    assert size(256, 0.01) == size(8, 1.0) == 8 and size(256, 0.125) == 24


def test_a_fleet_gets_its_first_round_while_the_planners_are_still_starting(tmp_path):
    held, worker = Held(), Simulated(bowl, GRID)
    fleet = [WorkerInfo(f"w{i}", CPU) for i in range(64)]
    with closing(Coordinator(Database(tmp_path / "a.db"), executor=held, planners=2)) as served:
        served.maintenance.draining = True  # The planner's thread then takes no step.
        for one in fleet:
            served.lease(one, 0)
        job = served.submit(JobRequest("fake", shapes(3), trials=20), None).job
        for _ in range(5):  # The kernel is read, three defaults are timed, and a round begins.
            while served._planner.step():
                pass
            served.report(worker(lease := served.lease(fleet[0], 0)))
        assert lease.reference and served.store.job(job).tried == 4
        assert not held.calls


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere threads share one priority.")
@pytest.mark.parametrize(("workers", "lowered"), [(2, 0), (3, 10)])
def test_only_a_large_fleets_rounds_have_a_low_priority(tmp_path, monkeypatch, workers, lowered):
    seen, own = set(), os.nice(0)

    def as_json(problem, count, _, as_json=executor._choose_as_json):
        seen.add(os.nice(0))
        return as_json(problem, count, "random")

    monkeypatch.setattr(executor, "_choose_as_json", as_json)
    monkeypatch.setattr(executor, "warm_up", bytes)
    monkeypatch.setattr("tilewright_server.planning.rounds._LARGE_FLEET", 3)
    with (
        ThreadPoolExecutor(1) as threads,
        closing(Coordinator(Database(tmp_path / "store.db"), executor=threads)) as coordinator,
    ):
        for number in range(workers - 1):
            coordinator.lease(WorkerInfo(f"idle{number}", CPU), 0)
        Simulated(bowl, GRID).run(coordinator, JobRequest("fake", shapes(1), trials=30))
        assert seen == {min(19, own + lowered)}
        assert threads.submit(os.nice, 0).result() == own

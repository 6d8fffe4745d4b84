"""Time for which a coordinator was stopped, or its host asleep, is held against nothing."""

import os
import signal
import sys
import time
from contextlib import closing
from subprocess import PIPE, Popen
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from support import wait_for
from support.simulated import CPU, Simulated
from tilewright_core import clock
from tilewright_core.errors import UnreachableError
from tilewright_core.job import JobRequest, JobState
from tilewright_core.trial import Receipt, WorkerInfo
from tilewright_db.engine import tables
from tilewright_db.engine.database import Database
from tilewright_db.queue import ownership
from tilewright_server.coordinator import Coordinator

REQUEST = JobRequest("fake", ({"m": 1},), time_s=60.0, strategy="exhaustive")
WORKER = Simulated(lambda shape, config: 100, {"x": range(4)})
HOUR_S = 3600


@pytest.mark.parametrize("steady_s", [0.1, HOUR_S], ids=["suspend", "stop"])
def test_the_clock_leaves_out_a_pause(monkeypatch, steady_s):
    now = {"steady": 0.0, "wall": 1e9}
    fake = SimpleNamespace(
        monotonic=lambda: now["steady"], time=lambda: now["wall"], sleep=time.sleep
    )
    watch = clock.Clock()
    monkeypatch.setattr(watch, "_ticker", SimpleNamespace(is_alive=lambda: True))
    monkeypatch.setattr(watch, "_seen", tuple(now.values()))
    with clock._clock._lock, monkeypatch.context() as patch:
        patch.setattr(clock, "time", fake)
        now.update(steady=0.5, wall=1e9 + 0.5)
        assert (watch.awake_s(), watch.paused_s()) == (0.5, 0)
        now.update(steady=0.5 + steady_s, wall=1e9 + 0.5 + HOUR_S)
        assert watch.awake_s() < 1 and watch.paused_s() == pytest.approx(HOUR_S, abs=1)


def first_search(coordinator):
    job = coordinator.submit(REQUEST, None).job
    coordinator.report(WORKER(wait_for(lambda: coordinator.lease(WorkerInfo("w", CPU), 1))))
    return job, wait_for(lambda: coordinator.lease(WorkerInfo("w", CPU), 1))


def age(connection, seconds):
    times = {name: tables.jobs.c[name] - seconds for name in ("started_at", "owner_seen_at")}
    connection.execute(sa.update(tables.jobs).values(times))
    connection.execute(sa.update(tables.trials).values(deadline=tables.trials.c.deadline - seconds))


def test_a_lease_and_a_budget_outlast_a_suspend(store, monkeypatch):
    with closing(Coordinator(Database(store), fleet=[CPU])) as coordinator:
        job, lease = first_search(coordinator)
        with coordinator.maintenance._catching_up, coordinator.database.write() as connection:
            age(connection, HOUR_S)
            paused_s = clock.paused_s() + HOUR_S
            monkeypatch.setattr(clock, "paused_s", lambda: paused_s)
        coordinator.maintenance.step()
        status = coordinator.store.job(job)
        assert status.state is JobState.RUNNING and status.elapsed_s < REQUEST.time_s
        assert coordinator.report(WORKER(lease)) is Receipt.ACCEPTED


@pytest.mark.parametrize("host", ["this", "another"])
def test_a_paused_command_keeps_its_job_and_holds_up_no_other(store, monkeypatch, host):
    here = ownership._host
    with closing(Coordinator(Database(store), fleet=[CPU])) as paused:
        job, lease = first_search(paused)
        paused.stop()
        for thread in paused._threads:
            thread.join()
        with paused.database.write() as connection:
            age(connection, ownership.OWNER_TIMEOUT_S + 1)
        monkeypatch.setattr("psutil.Process.create_time", lambda _: 0.0)
        if host == "another":
            monkeypatch.setattr(ownership, "_host", lambda: "another")
        with closing(Coordinator(Database(store), fleet=[CPU])) as other:
            [answer] = WORKER.run(other, JobRequest("fake", ({"m": 1},), strategy="exhaustive"))
        monkeypatch.setattr(ownership, "_host", here)
        assert answer.confirmed and paused.store.job(job).state is JobState.RUNNING
        assert paused.report(WORKER(lease)) is Receipt.ACCEPTED


def test_a_process_that_came_later_is_not_the_owner():
    assert ownership.is_alive(ownership.new_owner(), 0, shared=False)
    assert not ownership.is_alive(ownership.new_owner(), 365 * 24 * HOUR_S, shared=False)


WRITER = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("BEGIN IMMEDIATE")
print(flush=True)
input()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the kernel's list of locks.")
@pytest.mark.parametrize("end", [signal.SIGCONT, signal.SIGKILL], ids=["resumed", "killed"])
def test_a_stopped_writer_of_sqlite_is_named_and_waited_out(tmp_path, monkeypatch, caplog, end):
    monkeypatch.setattr("tilewright_db.engine.database.LOCK_WAIT_S", 0)
    monkeypatch.setattr(Coordinator, "_repeat", lambda *_: None)
    caplog.set_level("INFO", "tilewright_server")
    path = tmp_path / "store.db"
    with (
        closing(Coordinator(Database(path))) as coordinator,
        Popen([sys.executable, "-Sc", WRITER, path], stdin=PIPE, stdout=PIPE) as writer,
    ):
        writer.stdout.readline()
        try:
            for _ in range(2):
                with pytest.raises(UnreachableError):
                    coordinator.maintenance.step()
            writer.send_signal(signal.SIGSTOP)
            os.waitpid(writer.pid, os.WUNTRACED)
            with pytest.raises(UnreachableError):
                coordinator.maintenance.step()
            assert not coordinator.maintenance.ready
        finally:
            writer.send_signal(end)
            writer.communicate(b"\n")
        coordinator.maintenance.step()
        assert coordinator.maintenance.ready
    running, stopped, back = caplog.messages
    assert running.endswith(f"That is process {writer.pid}.")
    assert stopped.endswith(f"process {writer.pid}, which is stopped: resume it or kill it.")
    assert back == "The store is back."

"""The checks of a fault run pass on a sound store, and each fails on the damage that it is for."""

import os
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from functools import cache
from subprocess import PIPE, Popen
from unittest import mock

import psutil
import pytest
import sqlalchemy as sa

from support import wait_for
from support.simulated import Simulated
from system.faults import run as dealing
from system.faults.checks import Audit
from system.faults.host import Host, Stuck, frozen
from system.faults.kernel import CONFIGS, WRONG, winner
from system.faults.ledger import Ledger
from system.faults.system import Client
from tilewright_core.job import JobRequest
from tilewright_core.trial import Receipt, Status
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator

KEPT, ONCE = "no acknowledged result is lost", "none is counted twice"
WON, BLAMELESS = "every job ends on the right winner", "no config is blamed for a fault"
A_ROW = "id = (SELECT max(id) FROM measurements WHERE phase = 'reference')"
NO_TIME = "median_ns = NULL"
COLUMNS = (
    "problem_id, job_id, trial_id, config, phase, status, message, samples_ns, build_s, check_s, "
    "timing_s, median_ns, measured_at"
)


def time_ns(shape, config):
    return None if config["x"] == WRONG else 100 if config["x"] == winner(shape) else 800


class Run:
    """One job on a real store, with a simulated worker whose reports go into the ledger."""

    def __init__(self, store, coordinator):
        self.store, self.database, self.ledger = store, coordinator.database, Ledger()
        self._worker = Simulated(time_ns, {"x": range(CONFIGS)})
        request = JobRequest("fake", ({"id": 3},), strategy="exhaustive")
        answers = self._worker.run(coordinator, request, self._answer)
        self.client = Client(self._worker.status.id, [3], 0, list(map(asdict, answers)))

    def _answer(self, lease):
        report = self._worker(lease)
        taken = (
            m if m.samples_ns else replace(m, status=Status.WRONG_RESULT)
            for m in report.measurements
        )
        report = replace(report, measurements=tuple(taken))
        self.ledger.leases.append(lease)
        self.ledger.sent.append(report)
        self.ledger.answered.append((report, Receipt.ACCEPTED))
        return report

    def failed(self):
        verdicts = Audit(self.store, self.ledger, [self.client]).verdicts()
        return {check for check, found in verdicts.items() if found}


@pytest.fixture
def run(tmp_path):
    store = tmp_path / "store.db"
    with closing(Coordinator(Database(store))) as coordinator:
        sound = Run(store, coordinator)
        assert not sound.failed()
        yield sound


DAMAGE = {
    "deleted": (f"DELETE FROM measurements WHERE {A_ROW}", KEPT),
    "other samples": (f"UPDATE measurements SET samples_ns = '[1.0]' WHERE {A_ROW}", KEPT),
    "doubled": (
        f"INSERT INTO measurements ({COLUMNS}) SELECT {COLUMNS} FROM measurements WHERE {A_ROW}",
        ONCE,
    ),
    "miscounted": ("UPDATE tasks SET tried = tried + 1", ONCE),
    "charged twice": ("UPDATE tasks SET spent_s = spent_s + 0.1", ONCE),
    "blamed": (f"UPDATE measurements SET status = 'crash', {NO_TIME} WHERE {A_ROW}", BLAMELESS),
    "lost": (f"UPDATE measurements SET status = 'lost', {NO_TIME} WHERE {A_ROW}", BLAMELESS),
    "not done": ("UPDATE trials SET state = 'queued'", KEPT),
    "never tried": ("DELETE FROM measurements WHERE status = 'wrong_result'", WON),
    "failed": ("UPDATE jobs SET state = 'failed'", WON),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_the_store_is_found(run, damage):
    statement, check = DAMAGE[damage]
    with run.database.write() as connection:
        connection.execute(sa.text(statement))
    assert check in run.failed()


def test_a_bad_answer_a_bad_exit_and_a_second_acceptance_are_found(run):
    sound = run.client
    for change in ({"config": {"x": 0}}, {"confirmed": False}):
        run.client = replace(sound, answers=[sound.answers[0] | change])
        assert run.failed() == {WON}
    run.client = replace(sound, status=3)
    assert run.failed() == {"clients exit 0"}
    run.client = sound
    run.ledger.answered.append(run.ledger.answered[-1])
    assert run.failed() == {ONCE}


def test_a_lost_winner_does_not_excuse_another(run):
    [answer] = run.client.answers
    lost = f"UPDATE measurements SET status = 'lost', samples_ns = '[]', {NO_TIME}"
    with run.database.write() as connection:
        connection.execute(sa.text(f"{lost} WHERE phase = 'search' AND median_ns = 100"))
    run.client = replace(run.client, answers=[answer | {"config": {"x": 0}}])
    assert run.failed() >= {WON, BLAMELESS}


@pytest.mark.parametrize("fault", [[False] * 20, Stuck("No worker came."), KeyboardInterrupt()])
def test_a_fault_that_never_hits_or_is_never_got_over_is_not_counted(monkeypatch, fault):
    monkeypatch.setitem(dealing.KINDS, "odd", mock.Mock(side_effect=fault))
    system, outcome = mock.Mock(**{"plan.faults": {"odd": 2}}), dealing.Outcome()
    system.name = "sqlite"
    dealing._injure(system, "1", outcome)
    assert list(outcome.wrong) == [dealing.RECOVERS] and not outcome.hits["sqlite"].total()


@pytest.mark.skipif(sys.platform != "linux", reason="It reads other processes' environments.")
def test_a_process_that_is_left_is_found(tmp_path):
    with closing(Host(tmp_path, mounts=False)) as host:
        process = host.start("idle", "-c", "print(flush=True); input()", stdin=PIPE, stdout=PIPE)
        process.stdout.readline()
        [left] = host.left(wait_s=0)
        assert f"pid={process.pid}," in left and "input()" in left
        process.communicate("\n")
        assert not host.left(wait_s=0)


@pytest.mark.parametrize("looks_before", [0, 1, 2])
def test_an_agent_of_ray_that_is_seen_as_it_ends_is_not_left(tmp_path, looks_before):
    looks = [{"agent": "ray::DashboardAgent"}] * looks_before + [{"agent": ""}, {}, {}]
    with closing(Host(tmp_path, mounts=False)) as host:
        with mock.patch.object(host, "processes", side_effect=looks):
            assert not host.left()
        with mock.patch.object(host, "processes", return_value={"nameless": ""}):
            assert host.left(wait_s=0.05) == ["nameless: "]


SLOW_TO_STOP = """
import os, sys, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
opening = [(os.POSIX_SPAWN_OPEN, 0, sys.argv[1], os.O_RDONLY, 0)]
os.posix_spawnp("true", ["true"], {}, file_actions=opening)
input()
"""
"""Until the pipe is opened, its main thread takes no signal, as if it were waiting for a core."""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the states of threads.")
def test_a_process_counts_as_frozen_only_once_all_its_threads_have_stopped(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with Popen([sys.executable, "-Sc", SLOW_TO_STOP, pipe], stdin=PIPE) as slow, ExitStack() as end:
        process = psutil.Process(slow.pid)
        wait_for(process.children)
        go_on = cache(lambda: end.callback(os.close, os.open(pipe, os.O_RDWR)))
        clock = mock.Mock(monotonic=time.monotonic, sleep=lambda s: (go_on(), time.sleep(s)))

        try:
            with mock.patch("system.faults.host.time", clock), frozen(lambda: [process]):
                states = [psutil.Process(thread.id).status() for thread in process.threads()]
        finally:
            go_on()
            slow.communicate(b"\n")
    assert states == [psutil.STATUS_STOPPED] * 2

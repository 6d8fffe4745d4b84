"""A worker that is stopped loses nothing."""

import os
import signal
import subprocess
import threading
import time

import pytest

from support import wait_for
from support.fleet import TOKEN, Workers, ended, given_back, serving, submit
from support.ports import free_address
from tilewright_proto.credentials import Credentials
from tilewright_server.coordinator import Coordinator
from tilewright_worker.agent.loop import Worker
from tilewright_worker.devices import discovery

RETURNED = [{"state": "queued", "attempt": 1, "returns": 1}]


@pytest.fixture
def at_gate(cli, tmp_path):
    """Starts workers, and returns them once they are in the middle of a trial."""

    def start(*options):
        submit(server)
        env = {"SLEEPY_GATE": str(tmp_path / "gate")}
        workers = Workers(cli, server.address, *options, env=env)
        wait_for((tmp_path / "gate.reached").exists)
        return workers

    with serving(cli.db) as server:
        yield start


def test_sigterm_finishes_the_trial_in_hand_and_takes_no_other(cli, at_gate, tmp_path):
    workers = at_gate("--no-ray")
    workers.process.terminate()
    assert workers.says("1 in hand")["worker"].endswith("/" + discovery.cpu_slots()[0].name)
    (tmp_path / "gate").touch()
    workers.exits()
    assert cli.results()[-1]["config"] == '{"x": 5}' and cli.results()[-1]["status"] == "ok"
    assert not cli.results("phase = 'confirm'") and not given_back(cli.db)
    assert not cli.processes()


def test_a_signal_to_every_process_is_blamed_on_no_config(cli, at_gate, tmp_path):
    workers, signalled = at_gate("--no-ray"), set()
    workers.process.terminate()
    workers.says("1 in hand")

    def has_ended():  # A child that dies may be given a second chance.
        for line in set((tmp_path / "gate.reached").read_text().splitlines()) - signalled:
            signalled.add(line)
            os.kill(int(line.split()[0]), signal.SIGTERM)
        return workers.process.poll() is not None

    wait_for(has_ended)
    workers.exits()
    assert given_back(cli.db) == RETURNED and not cli.results("status != 'ok'")


def test_idle_workers_exit_but_not_in_a_long_trial(cli, at_gate, tmp_path):
    workers = at_gate("--no-ray", "--exit-when-idle", "--idle", "2s")
    with pytest.raises(subprocess.TimeoutExpired):
        workers.process.wait(2.5)
    assert not workers.said("No worker has had a trial")
    (tmp_path / "gate").touch()
    workers.exits()
    assert workers.said("No worker has had a trial") and not cli.processes()


def test_what_is_unfinished_after_the_drain_is_given_back_on_ray(cli, at_gate):
    workers = at_gate("--drain", "1s")
    workers.process.terminate()
    started = time.monotonic()
    wait_for(lambda: given_back(cli.db), 10)
    assert time.monotonic() - started >= 1
    workers.exits()
    assert given_back(cli.db) == RETURNED and not cli.processes()


def test_ctrl_c_cuts_a_drain_short(cli, at_gate):
    workers = at_gate("--no-ray", "--drain", "1h")
    workers.process.terminate()
    workers.says("1 in hand")
    workers.process.send_signal(signal.SIGINT)
    workers.exits()
    assert {"worker", "trial"} <= workers.says("gave back").keys()
    assert given_back(cli.db) == RETURNED and not cli.processes()


def test_a_lease_that_arrives_while_stopping_is_given_back(cli):
    class Late(Coordinator):
        def lease(self, *arguments):
            if lease := super().lease(*arguments):
                worker.stop()
            return lease

    with serving(cli.db, kind=Late) as server:
        submit(server)
        worker = Worker(server.address, Credentials(TOKEN), discovery.cpu_slots()[0], "w")
        (thread := threading.Thread(target=worker.run, daemon=True)).start()
        thread.join(20)
    assert given_back(cli.db) == RETURNED


def test_a_worker_says_once_that_it_waits_and_once_that_it_is_back(cli):
    address = free_address()
    workers = Workers(cli, address, "--no-ray", "--builders", 2)
    workers.says("Waiting for it")
    time.sleep(0.5)  # Each of its three lanes tries again meanwhile.
    with serving(cli.db, address) as server:
        assert ended(server, submit(server, n=1)).state == "done"
        assert len(workers.said("Waiting for it")) == len(workers.said("is back")) == 1


def test_a_refused_token_ends_the_workers(cli):
    with serving(cli.db) as server:
        workers = Workers(cli, server.address, "--no-ray", env={"TILEWRIGHT_TOKEN": "wrong"})
        workers.exits(2)
    assert [entry["level"] for entry in workers.said("TILEWRIGHT_TOKEN")] == ["error"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--drain", "soon"], "not a length of time"),
        (["--autoscale"], "--ray-address"),
        (["--ray-address", "auto", "--exit-when-idle"], "give --autoscale"),
        (["--ray-address", "auto", "--no-cpu"], "--num-cpus=0"),
        (["--ray-address", "ray://head:10001"], "HOST:PORT"),
    ],
)
def test_bad_options_are_explained(inline, options, words):
    assert words in inline("workers", *options, status=2).stderr

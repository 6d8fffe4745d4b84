"""`graph train` on a manifest, `graph estimate`, and the coordinator's call."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import grpc
import psutil
import pytest

from support import InlineCli, command_lines, wait_for
from support.timed_programs import COLLECTIVES, chain, drawn, timed
from tilewright_core.blob import Blob
from tilewright_core.errors import InputError, UnreachableError
from tilewright_core.estimate import MAX_MODULE_BYTES
from tilewright_db.engine.database import Database
from tilewright_proto import coordinator_pb2 as pb
from tilewright_proto.coordinator_pb2_grpc import CoordinatorStub
from tilewright_proto.remote import Remote
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc import estimates
from tilewright_server.rpc.service import Server

pytestmark = pytest.mark.system

MODULE = COLLECTIVES.encode()


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("estimate"), ["file,time,split"]
    for i, program in enumerate(drawn(6, 0)):
        (folder / f"{i}.hlo").write_text(chain(*program))
        rows.append(f"{i}.hlo,{timed(*program).time_ns / 1e3},{'train' if i else 'test'}")
    (folder / "times.csv").write_text("\n".join(rows) + "\n")
    (folder / "talk.hlo").write_bytes(MODULE)
    with closing(InlineCli(folder)) as cli:
        report = cli.json("graph", "train", "times.csv", "--unit", "us", "--out", "m", "--steps", 5)
        assert (report["estimators"]["programs"], report["estimators"]["held_out"]) == (5, 1)
        yield cli


@pytest.fixture(scope="module")
def model(commands):
    return Blob.read(commands.folder / "m")


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    coordinator = Coordinator(Database(tmp_path_factory.mktemp("store") / "a.db"))
    with closing(Server(coordinator, "127.0.0.1:0")) as server:
        with closing(Remote(server.address)) as client:
            yield client
        assert children()
    assert not children()


def children():
    lines = command_lines(psutil.Process().children())
    return [one for one, line in lines.items() if "tilewright_server.rpc.estimates_child" in line]


def test_the_command_gives_the_same_here_and_through_a_server(commands, remote):
    asked = "graph", "estimate", "talk.hlo", "--model", "m", "--estimator", "table"
    here = commands.json(*asked)
    assert 0 < here["collectives_ns"] < here["time_ns"] and here["costliest"]
    process = commands.start(*asked, "--json", "--server", remote.address)
    assert json.loads(commands.finish(process).stdout) == here
    shown = commands(*asked, "--server", remote.address)
    assert "Collectives: " in shown.stdout and "never saw all-reduce" in shown.stderr


def test_a_model_that_was_sent_can_be_named_by_its_key(remote, model):
    sent = remote.estimate(MODULE, model, "network", 2)
    assert sent.time_ns > 0 and len(sent.costliest) == 2 and sent.fallback_share is None
    assert remote.estimate(MODULE, model.key, "network", 2) == sent


def test_a_failure_is_a_status(remote, model):
    foreign = Blob(b"not a model")
    cases = {
        "no entry computation": {"module": b""},
        "at most 32 MiB": {"module": bytes(MAX_MODULE_BYTES + 1)},
        "not a graph model": {"model": foreign.content},
        "has no model": {"model": None, "model_key": foreign.key},
        "Give a model": {"model": None},
        "no estimator 'tables'": {"estimator": "tables"},
        "not -1": {"top": -1},
    }
    with grpc.insecure_channel(remote.address) as channel:
        for message, change in cases.items():
            request = pb.EstimateRequest(**{"module": MODULE, "model": model.content} | change)
            with pytest.raises(grpc.RpcError) as raised:
                CoordinatorStub(channel).EstimateRunTime(request)
            assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT
            assert message in raised.value.details()


def test_a_stuck_estimate_holds_up_no_other_call_and_few_may_wait(remote, model):
    expected = remote.estimate(MODULE, model, "table", 1)
    [child] = children()
    os.kill(child.pid, signal.SIGSTOP)
    with ThreadPoolExecutor(estimates.MAX_CALLS + 1) as pool:
        asked = MODULE, model.key, "table", 1
        calls = [pool.submit(remote.estimate, *asked) for _ in range(estimates.MAX_CALLS + 1)]
        try:
            refused = next(as_completed(calls, 30))
            assert isinstance(refused.exception(), UnreachableError)
            assert remote.jobs(1) == []
        finally:
            os.kill(child.pid, signal.SIGCONT)
        assert {call.result() for call in calls if call is not refused} == {expected}


def test_an_estimate_past_its_time_is_ended_and_the_next_is_served(remote, model, monkeypatch):
    expected = remote.estimate(MODULE, model, "table", 1)
    [child] = children()
    os.kill(child.pid, signal.SIGSTOP)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="limit of 0 s"):
        patch.setattr(estimates, "MAX_WORK_S", 0)
        remote.estimate(MODULE, model, "table", 1)
    wait_for(lambda: not child.is_running())
    assert remote.estimate(MODULE, model, "table", 1) == expected

"""Health, reflection, metrics, logs and draining, of a real `tilewright serve`."""

import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from prometheus_client.parser import text_string_to_metric_families

import tilewright as tw
from support import need, wait_for
from support.postgres import Postgres, programs
from support.simulated import CPU, Simulated
from tilewright_core.job import JobRequest
from tilewright_core.trial import Receipt, WorkerInfo
from tilewright_db.engine.database import Database
from tilewright_proto.credentials import Credentials
from tilewright_proto.remote import Remote
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc.service import Server

WORKER = WorkerInfo("w", CPU)
REQUEST = JobRequest("fake", ({"m": 1},), strategy="exhaustive")
honest = Simulated(lambda _, c: None if c["x"] == 2 else 100 + c["x"], {"x": range(12)})


class Served:
    def __init__(self, cli, *options):
        options += ("--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0", "--log-format", "json")
        self.process = cli.start("serve", *options, env={"TILEWRIGHT_TOKEN": "sesame"})
        self.address = self.process.stdout.readline().split()[-1]
        self._url = self.process.stdout.readline().split()[-1].removesuffix("/metrics")
        self.remote = Remote(self.address, Credentials("sesame"))
        self.channel = grpc.insecure_channel(self.address)

    def get(self, path):
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(self._url + path) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""

    def metrics(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return {
            (s.name.removeprefix("tilewright_"), *s.labels.values()): s.value
            for family in families
            for s in family.samples
        }

    def states(self):
        """By gRPC's health service, and by the two probes."""
        reply = health_pb2_grpc.HealthStub(self.channel).Check(health_pb2.HealthCheckRequest())
        return reply.status == reply.SERVING, self.get("/readyz")[0], self.get("/healthz")[0]

    def lease(self):
        return wait_for(lambda: self.remote.lease(WORKER, 1))


def test_it_shows_its_work_and_drains_on_sigterm(cli):
    served = Served(cli)
    assert served.states() == (True, 200, 200)
    services = ProtoReflectionDescriptorDatabase(served.channel).get_services()
    assert "tilewright.v1.Coordinator" in services
    served.remote.submit(REQUEST, None)
    for _ in range(5):
        served.remote.report(honest(served.lease()))
    lease, figures = served.lease(), served.metrics()
    assert (figures["trials_total", "ok"], figures["trials_total", "crash"]) == (3, 1)
    assert (figures["queue_trials",], figures["leases",], figures["jobs_open",]) == (4, 1, 1)
    assert figures["workers", "Test CPU", "busy"] == 1 and figures["model_seconds_total",] > 0
    assert 0 < figures["device_busy_ratio", "Test CPU"] <= 1
    at = ("--server", served.address)
    [worker] = cli.json("workers", "--list", *at, env={"TILEWRIGHT_TOKEN": "sesame"})
    assert (worker["name"], worker["job"], worker["trials"]) == ("w", 1, 5)

    served.process.terminate()
    wait_for(lambda: served.states() == (False, 503, 200))
    assert served.remote.lease(WorkerInfo("other", CPU), 0) is None
    assert served.remote.report(honest(lease)) is Receipt.ACCEPTED
    log = [json.loads(line) for line in cli.finish(served.process).stderr.splitlines()]
    assert len(cli.results()) == 5
    assert any(entry.get("job") == 1 for entry in log) and "sesame" not in str(log)
    assert any(entry.get("worker") == "w" for entry in log)


@pytest.fixture
def own_postgres():
    need(programs(), "PostgreSQL's server")
    with closing(Postgres(durable=False)) as server:
        yield server


def test_it_is_unready_while_its_database_is_away_and_keeps_the_leases(cli, own_postgres):
    served = Served(cli, "--db", own_postgres.new_database())
    served.remote.submit(REQUEST, None)
    lease = served.lease()
    own_postgres.stop(crash=True)
    wait_for(lambda: served.states() == (False, 503, 200))
    assert served.metrics()["ready",] == 0
    own_postgres.start()
    wait_for(lambda: served.states() == (True, 200, 200))
    assert served.remote.report(honest(lease)) is Receipt.ACCEPTED


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--listen", "0.0.0.0:0"), "Give --tokens"),
        (("--tokens", "missing"), "missing cannot be read"),
        (("--log-format", "xml"), "no log format"),
    ],
)
def test_bad_options_are_refused_before_a_store_is_made(cli, options, words):
    assert words in cli("serve", *options, status=2).stderr and not cli.db.exists()


def test_a_python_caller_hears_that_its_job_was_cancelled(tmp_path):
    with (
        closing(Server(Coordinator(Database(tmp_path / "a.db")), "127.0.0.1:0")) as server,
        ThreadPoolExecutor() as pool,
    ):
        call = pool.submit(tw.tune, "smm", "4x4x4", server=server.address)
        server.coordinator.store.cancel(wait_for(lambda: server.coordinator.store.jobs(1))[0].id)
        with pytest.raises(tw.TilewrightError, match="was cancelled"):
            call.result()

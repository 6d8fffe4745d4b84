"""`serve`, `workers`, `tune --server` and `jobs` as separate processes."""

import json
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

from support import KERNELS, kernel, wait_for
from support.ports import free_address

SLEEPY = ("tune", kernel("sleepy"), "--shape", "n=20", "--strategy", "exhaustive")

TWO_NODES = """
import os, pathlib, sys
from tilewright_worker.fleet.ray_settings import embedded_environment
os.environ.update(embedded_environment(pathlib.Path("home").absolute()))
os.environ["RAY_TMPDIR"] = sys.argv[1]
from ray.cluster_utils import Cluster
node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 * 2**20}
cluster = Cluster(True, head_node_args=node | {"include_dashboard": False})
other = cluster.add_node(**node)
print(cluster.address, flush=True)
sys.stdin.read()
exec(sys.argv[2])
cluster.shutdown()
"""

# Two builders have one core between them, so the second goes to the other node, while that lives.
BUILD_ON_BOTH = """
import dataclasses, json, threading, time, ray
from tilewright_core.bundle import gather
from tilewright_core.trial import Lease, TrialKind
from tilewright_worker.devices import discovery
from tilewright_worker.fleet.ray_builder import RayBuilders
ray.init(cluster.address)
slot = dataclasses.replace(discovery.cpu_slots()[0], builder_cores=(0, 0))
bundle = gather(pathlib.Path(sys.argv[3]))
shape = {"log": os.path.abspath("log"), "build_s": 0, "faults": False}
lease = Lease(1, 1, TrialKind.SEARCH, "staged", bundle.key, (shape,), 60, 1)
make = RayBuilders(slot, None)
lanes = [make(slot.builder(0), {}, lambda key: bundle, threading.Event()) for _ in range(2)]
for lane in lanes:
    lane.compile(lease, {"x": 1})
cluster.remove_node(other, allow_graceful=False)
last = lambda: json.loads(open("log").readlines()[-1])["parent"]
away, deadline = last(), time.monotonic() + 20
while last() == away and time.monotonic() < deadline:  # An actor outlives its node by a second.
    assert lanes[1].compile(lease, {"x": 2}).content == b"2"
    time.sleep(0.2)
ray.shutdown()
"""


def serve(cli, address="127.0.0.1:0", **options):
    process = cli.start("serve", "--listen", address, **options)
    return process, ("--server", process.stdout.readline().split()[-1])


@pytest.mark.system
def test_a_detached_job_waits_for_workers_and_says_why(inline, store):
    server, at = serve(inline)
    job = inline.json(*SLEEPY, *at, "--detach")["job"]
    assert inline.json(*SLEEPY, *at, "--detach")["job"] == job
    wait_for(lambda: "No worker is connected" in inline("jobs", "show", job, *at).stdout)
    gpu_job = inline("tune", "triton-matmul", "--shape", "8x8x8", *at, "--detach").stdout.strip()

    workers = inline.start("workers", *at, "--no-ray", env={"CUDA_VISIBLE_DEVICES": ""})
    [answer] = json.loads(inline.finish(inline.start("jobs", "watch", job, *at, "--json")).stdout)
    assert answer["config"] == {"x": 13}
    assert inline.json("best", "sleepy", *at) == inline.json("best", "sleepy") == [answer]
    wait_for(
        lambda: "needs a cuda or hip device" in inline.json("jobs", "show", gpu_job, *at)["message"]
    )

    assert "is cancelled" in inline("jobs", "cancel", gpu_job, *at).stdout
    assert [j["state"] for j in inline.json("jobs", *at, "list")] == ["cancelled", "done"]
    assert [j["id"] for j in inline.json("jobs", "list", "--before", gpu_job)] == [job]
    assert "was cancelled" in inline("jobs", "watch", gpu_job, *at, status=1).stderr
    assert "no job 99" in inline("jobs", "show", 99, *at, status=2).stderr
    workers.terminate()
    inline.finish(workers)
    assert all(server.pid in (left.pid, left.ppid()) for left in inline.processes())


def test_a_job_survives_a_killed_coordinator(cli, tmp_path):
    server, at = serve(cli, free_address())
    cli.start("workers", *at, "--no-ray", env={"SLEEPY_GATE": str(tmp_path / "gate")})
    client = cli.start(*SLEEPY, *at, "--json")
    wait_for((tmp_path / "gate.reached").exists)
    server.kill()
    server.wait()
    (tmp_path / "gate").touch()
    serve(cli, at[1])
    [answer] = json.loads(cli.finish(client).stdout)
    assert answer["config"] == {"x": 13} and len(cli.results()) == 20


def test_cancelling_stops_the_trial_that_is_running(cli, tmp_path):
    _, at = serve(cli)
    cli.start("workers", *at, "--no-ray", env={"SLEEPY_GATE": str(tmp_path / "gate")})
    client = cli.start(*SLEEPY, *at)
    reached = tmp_path / "gate.reached"
    child = int(wait_for(lambda: reached.exists() and reached.read_text().split())[0])
    client.send_signal(signal.SIGINT)
    cli.finish(client, 130)
    wait_for(lambda: child not in [process.pid for process in cli.processes()], 30)
    assert {row["status"] for row in cli.results()} == {"ok"}


def test_workers_and_builders_run_on_every_node_of_an_existing_ray_cluster(cli, tmp_path):
    _, at = serve(cli)
    folder = tempfile.mkdtemp(dir="/tmp")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", TWO_NODES, folder, BUILD_ON_BOTH, KERNELS / "staged.py"],
        cwd=tmp_path,
        env=cli.env,
        **pipes,
    ) as ray:
        address = ray.stdout.readline().strip()
        assert address
        env = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "HOME": str(tmp_path / "home")}
        env["RAY_AUTH_MODE"] = "token"
        workers = cli.start("workers", *at, "--ray-address", address, env=env)
        assert cli.json(*SLEEPY, *at)[0]["config"] == {"x": 13}
        wait_for(lambda: sum("WorkerActor" in line for line in cli.processes().values()) == 2)
        workers.terminate()
        cli.finish(workers)
        wait_for(lambda: not any("WorkerActor" in line for line in cli.processes().values()))
        ray.communicate()
    shutil.rmtree(folder, ignore_errors=True)
    lines = (tmp_path / "log").read_text().splitlines()
    home, away, *_, after = (json.loads(line)["parent"] for line in lines)
    assert ray.returncode == 0 and home == after != away


@pytest.mark.system
def test_a_token_is_needed_when_the_server_has_one(inline):
    _, at = serve(inline, env={"TILEWRIGHT_TOKEN": "sesame"})
    assert "TILEWRIGHT_TOKEN" in inline("jobs", "list", *at, status=2).stderr
    assert inline.json("jobs", "list", *at, env={"TILEWRIGHT_TOKEN": "sesame"}) == []
    assert "TILEWRIGHT_TOKEN" in inline("workers", *at, "--no-ray", status=2).stderr


def test_a_taken_port_and_a_stopped_server_are_explained(cli):
    server, at = serve(cli)
    assert "port is taken" in cli("serve", "--listen", at[1], status=2).stderr
    server.terminate()
    cli.finish(server)
    assert "No Tilewright server" in cli("best", "smm", *at, status=3).stderr


@pytest.mark.parametrize("address", ["http://localhost:1", "localhost:port", ":7421"])
def test_a_bad_address_is_refused(inline, address):
    assert "HOST:PORT" in inline("jobs", "list", "--server", address, status=2).stderr

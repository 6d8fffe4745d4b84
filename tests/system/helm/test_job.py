"""A real job, through the containers of a release that was upgraded from an earlier chart."""

import json
import os
import re
import ssl
import subprocess
import sys
import urllib.request
import warnings
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from support import need, query, wait_for
from support.network import Capture, own_network
from support.ports import free_port
from support.postgres import Postgres, programs
from system.helm.chart import CHART, EARLIER, containers, program
from system.helm.local_pods import LocalPods

RAY_NODE = Path(__file__).with_name("ray_node.py")
# Ray's own fixed ports, which only a pod's own network makes safe to keep.
ANY_PORTS = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
TLS_HANDSHAKE = b"\x16\x03"
POSTGRESQL_TLS = bytes.fromhex("0000000804d2162f") + b"S"


@pytest.fixture(scope="module", autouse=True)
def can_capture():
    with own_network() as is_private:
        yield is_private


@pytest.fixture
def database():
    need(programs(), "PostgreSQL's server")
    with closing(Postgres(durable=False)) as server:
        yield server


def set_up_like_the_image(database, env):
    """The image's entry point makes this role and database, and asks for the password."""
    user, name = env["POSTGRES_USER"], env["POSTGRES_DB"]
    with psycopg.connect(database.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {user} LOGIN PASSWORD '{env['POSTGRES_PASSWORD']}'")
        connection.execute(f"CREATE DATABASE {name} OWNER {user}")
    database.stop()


def start_like_the_image(database, pods):
    """The entry point runs the container's arguments."""
    command = ["env", f"PATH={programs()}", f"PGDATA={database.folder}"]
    place = ["-h", "127.0.0.1", "-p", str(pods.port("postgresql", 5432)), "-k", "", "-F"]
    user = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
    return pods.start("postgresql", "postgresql", command=command, extra=place, **user)


def check_traffic(connections, pods, secrets):
    probes = pods.port("coordinator", "metrics")
    assert any(b"GET /readyz" in data for _, data in connections), "the capture sees nothing"
    links = [
        ("head", 6379),
        ("cpu", 6380),
        ("postgresql", 5432),
        ("coordinator", 7421),
        ("coordinator", 7422),
    ]
    assert {pods.port(*link) for link in links} <= {port for port, _ in connections}
    assert not {
        name for name, value in secrets for _, data in connections if value.encode() in data
    }
    # Nor could one be there in another encoding.
    encrypted = (TLS_HANDSHAKE, POSTGRESQL_TLS)
    assert {port for port, data in connections if not data.startswith(encrypted)} == {probes}


def check_the_database_insists_on_tls(pods):
    """Returns a URL that works."""
    env = pods.environment("coordinator", "coordinator")
    url = f"{env['TILEWRIGHT_DB']}?hostaddr=127.0.0.1&password={env['PGPASSWORD']}"
    with pytest.raises(psycopg.OperationalError, match="no encryption"):
        psycopg.connect(url, sslmode="disable")
    assert env["PGSSLMODE"] == "verify-full"
    return url


def forwarded(notes, pods):
    """The notes, with each port that they forward replaced by the one that it would lead to."""
    for service, near, far in re.findall(r"port-forward service/(\S+) (\d+):(\d+)", notes):
        port = pods.service_port(service, int(far))
        notes = notes.replace(f"localhost:{near}", f"localhost:{port}")
    return notes


def commands(notes):
    """A script for each block. With no pod, there is no rollout to wait for."""
    kept = re.sub(r".*(rollout|port-forward).*\n", "", notes)
    return [block.rstrip() for block in re.findall(r"(?m)(?:^  .*\n)+", kept)]


def page(notes, token, authority):
    trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority))
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)
    url = re.search(r"https://localhost:\d+/", notes)[0] + "jobs"
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    with browser.open(request, timeout=30) as reply:
        return reply.read().decode()


def test_the_first_command_of_the_notes_tunes_a_kernel(namespace, database, tmp_path, can_capture):
    program("kubectl")
    namespace.helm("install", "tilewright", EARLIER, pools={"cpu": {"cpu": 1}}, coresPerWorker=1)
    with closing(LocalPods(namespace, "tilewright")) as earlier:
        set_up_like_the_image(database, earlier.environment("postgresql", "postgresql"))
    # This takes none of the new chart's default values.
    notes = namespace.helm("upgrade", "tilewright", CHART, "--reuse-values")
    secrets = [
        (f"{name}/{key}", value)
        for name, data in namespace.secrets().items()
        for key, value in data.items()
    ]
    with closing(LocalPods(namespace, "tilewright")) as pods:
        capture = can_capture and Capture()
        for pod in ("head", "cpu"):
            assert pods.start(pod, "certificate").wait(30) == 0

        # All at once, as on a cluster: each must wait for what it needs.
        migration = pods.start("coordinator", "migrate")
        pods.start("head", "ray", extra=[*ANY_PORTS, f"--ray-client-server-port={free_port()}"])
        driver = pods.start("head", "driver")
        node = containers(pods.pods["cpu"])["ray"]
        assert node["command"][:2] == ["ray", "start"]
        joiner = [sys.executable, str(RAY_NODE), *node["command"][2:]]
        pods.start("cpu", "ray", command=joiner, extra=ANY_PORTS)

        wait_for(lambda: "cannot be used" in pods.log("coordinator", "migrate"))
        postgresql = start_like_the_image(database, pods)
        assert migration.wait(60) == 0
        coordinator = pods.start("coordinator", "coordinator")
        for container in [("coordinator", "coordinator"), ("head", "ray"), ("cpu", "ray")]:
            pods.wait_for_probes(*container)

        laptop = pods.image_env | {"KUBECONFIG": str(namespace.kubeconfig), "HOME": str(tmp_path)}

        def shell(script):
            command = ["bash", "-euo", "pipefail", "-c", script]
            return subprocess.check_output(
                command, env=laptop, cwd=tmp_path, text=True, timeout=100
            )

        notes = forwarded(notes, pods)
        tune, show_token = commands(notes)
        [answer] = json.loads(shell(f"{tune} --trials 4 --json"))
        assert answer["confirmed"]
        assert "smm" in page(notes, shell(show_token).strip(), tmp_path / "tilewright-ca.pem")

        # `helm test`. The head has no worker; the pool's pod has one for its core.
        assert pods.start("test", "list-workers", extra=["--json"]).wait(60) == 0
        [worker] = json.loads(pods.log("test", "list-workers"))
        assert worker["trials"] > 0

        hook = node["lifecycle"]["preStop"]["exec"]["command"]
        # Here both nodes have one address, so the hook is told which is its own.
        [node_id] = re.findall(r"^Node (\w+)", pods.log("cpu", "ray"), re.MULTILINE)
        assert pods.execute("cpu", "ray", [*hook, "--node", node_id]).wait(30) == 0
        assert "Workers drained: 1." in pods.log("cpu", "ray")
        for process in (driver, coordinator):
            process.terminate()
        assert [driver.wait(35), coordinator.wait(35)] == [0, 0]

        if capture:
            # The API server's own store is no part of the release.
            seen = [each for each in capture.finish() if each[0] not in namespace.server_ports]
            check_traffic(seen, pods, secrets)
        else:
            warnings.warn("The release's traffic was not checked, which takes root.", stacklevel=1)
        store = check_the_database_insists_on_tls(pods)
        assert len(query(store, "SELECT * FROM results WHERE phase = 'search'")) == 4
        postgresql.terminate()
        postgresql.wait(30)

        shown = "".join(pods.log(*key) + str(process.args) for key, process in pods.started.items())
        assert not [name for name, value in secrets if value in shown]

"""A real job, through the containers of an installed and upgraded release."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from support import need, query, wait_for
from support.postgres import Postgres, free_port, programs
from system.helm.chart import CHART, containers, program
from system.helm.local_pods import LocalPods

RAY_NODE = Path(__file__).with_name("ray_node.py")
# Ray's own fixed ports, which only a pod's own network makes safe to keep.
ANY_PORTS = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]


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
    rules = f"host all {user} 127.0.0.1/32 scram-sha-256\nhost all tester 127.0.0.1/32 trust\n"
    (database.folder / "pg_hba.conf").write_text(rules)
    return database.url(name)


def first_commands(notes, pods):
    """With no pod, there is no rollout to wait for, and the port is forwarded here."""
    lines = [line for line in notes.splitlines() if line.startswith("  ")]
    service, near, far = re.search(r"port-forward service/(\S+) (\d+):(\d+)", notes).groups()
    script = "\n".join(line for line in lines if not re.search("rollout|port-forward", line))
    return script.replace(f"localhost:{near}", f"localhost:{pods.service_port(service, int(far))}")


def test_the_first_command_of_the_notes_tunes_a_kernel(namespace, database, tmp_path):
    program("kubectl")
    notes = namespace.helm("install", "tilewright", CHART)
    namespace.helm("upgrade", "tilewright", CHART, pools={"cpu": {"cpu": 1}}, coresPerWorker=1)
    with closing(LocalPods(namespace, "tilewright", database.port)) as pods:
        store = set_up_like_the_image(database, pods.environment("postgresql", "postgresql"))
        database.stop()

        # All at once, as on a cluster: each must wait for what it needs.
        migration = pods.start("coordinator", "migrate")
        pods.start("head", "ray", extra=[*ANY_PORTS, f"--ray-client-server-port={free_port()}"])
        driver = pods.start("head", "driver")
        node = containers(pods.pods["cpu"])["ray"]
        assert node["command"][:2] == ["ray", "start"]
        joiner = [sys.executable, str(RAY_NODE), *node["command"][2:]]
        pods.start("cpu", "ray", command=joiner, extra=ANY_PORTS)

        wait_for(lambda: "cannot be used" in pods.log("coordinator", "migrate"))
        database.start()
        assert migration.wait(60) == 0
        coordinator = pods.start("coordinator", "coordinator")
        for container in [("coordinator", "coordinator"), ("head", "ray"), ("cpu", "ray")]:
            pods.wait_for_probes(*container)

        laptop = pods.image_env | {"KUBECONFIG": str(namespace.kubeconfig), "HOME": str(tmp_path)}
        tuned = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", first_commands(notes, pods) + " --trials 4 --json"],
            env=laptop,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            check=True,
            timeout=100,
        )
        [answer] = json.loads(tuned.stdout)
        assert answer["confirmed"]
        assert len(query(store, "SELECT * FROM results WHERE phase = 'search'")) == 4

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

        logs = "".join(pods.log(pod, name) for pod, name in pods.started)
        values = [value for data in namespace.secrets().values() for value in data.values()]
        assert not [value for value in values if value in logs]

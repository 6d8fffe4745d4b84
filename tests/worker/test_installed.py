"""Kernels that a package offers by name, and what a kernel can see of the workers' secrets."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from support import kernel
from support.fleet import TOKEN, Workers, ended, serving, submit
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.errors import InputError
from tilewright_server.coordinator import Coordinator
from tilewright_worker.child.loading import load_built_in

# It records its own environment, and those of the fleet's processes above it.
NOSY = """
import json, os, psutil
import tilewright as tw

@tw.kernel(space={"x": [0]}, default={"x": 0}, inputs=lambda shape, rng: rng.standard_normal(4),
           reference=lambda a: a + 1)
def nosy(shape, config):
    fleet = [p for p in psutil.Process().parents() if "tilewright_worker.fleet" in p.cmdline()]
    with open(os.environ["SEEN"], "w") as file:
        json.dump([dict(os.environ), *(p.environ() for p in fleet)], file)
    return lambda a: a + 1
"""
SECRETS = dict.fromkeys(["PGPASSWORD", "PGSSLPASSWORD", "RAY_AUTH_TOKEN", "REDIS_PASSWORD"], "hush")


def offer(site, package, entries):
    (info := site / f"{package}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[tilewright.kernels]\n{entries}\n")


@pytest.fixture
def site(tmp_path, monkeypatch):
    (package := tmp_path / "site" / "acme").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "spy.py").write_text(NOSY)
    offer(package.parent, "acme", "acme-spy = acme.spy:nosy\nplain = acme.spy:json")
    monkeypatch.syspath_prepend(package.parent)
    yield package.parent
    for name in ("acme", "acme.spy"):
        sys.modules.pop(name, None)


@pytest.fixture
def env(site):
    paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    return SECRETS | {"PYTHONPATH": paths, "SEEN": str(site / "seen"), "TILEWRIGHT_TOKEN": TOKEN}


def assert_saw_no_secret(site, cli):
    seen = json.loads((site / "seen").read_text())
    assert len(seen) == 3 and all("SEEN" in environment for environment in seen)
    for secret in (TOKEN, "hush", str(cli.db)):
        assert secret not in json.dumps(seen)


def test_tune_runs_an_installed_kernel_and_shows_it_no_secret(cli, site, env):
    options = ("--shape", "n=1", "--strategy", "exhaustive", "--no-ray", "--workers", 1)
    [answer] = cli.json("tune", "acme-spy", *options, env=env)
    assert (answer["kernel"], answer["kernel_version"]) == (
        "acme-spy",
        load_built_in("acme-spy")[1],
    )
    assert_saw_no_secret(site, cli)


class Picky(Coordinator):
    """Spoils the measurements that reach it while `spoils` is set, so that it refuses them."""

    spoils = False

    def report(self, report):
        if self.spoils:
            spoilt = tuple(replace(one, samples_ns=(-1.0,)) for one in report.measurements)
            report = replace(report, measurements=spoilt)
        return super().report(report)


def test_a_worker_outlives_what_an_installed_only_server_refuses(cli, site, env):
    with serving(cli.db) as server:
        of_a_file = submit(server, kernel("sleepy"))
    with serving(cli.db, kind=Picky, installed_only=True) as server:
        workers = Workers(cli, server.address, "--no-ray", env=env)
        job = ended(server, of_a_file)
        assert job.state == "failed" and "only kernels that are installed" in job.message

        server.coordinator.spoils = True
        job = ended(server, submit(server, "acme-spy", n=1))
        assert job.state == "failed" and "-1.0 ns is not a time" in job.message

        server.coordinator.spoils = False
        options = ("--shape", "n=2", "--strategy", "exhaustive", "--server", server.address)
        [answer] = cli.json("tune", "acme-spy", *options, env={"TILEWRIGHT_TOKEN": TOKEN})
        assert answer["config"] == {"x": 0} and not workers.said("starting it again")
        assert_saw_no_secret(site, cli)
        assert not any(TOKEN in line for line in cli.processes().values())


def test_the_version_follows_every_file_of_the_package(site):
    before = load_built_in("acme-spy")[1]
    assert load_built_in("acme-spy")[1] == before
    (site / "acme" / "helper.c").write_text("int x;")
    assert load_built_in("acme-spy")[1] != before


def test_mistakes_in_entry_points_are_explained(site):
    with pytest.raises(InputError, match="Did you mean 'acme-spy'"):
        KernelSource.of("acme-spi").runnable_entry()
    with pytest.raises(InputError, match="no built-in or installed kernel 'other'"):
        load_built_in("other")
    with pytest.raises(InputError, match=r"acme\.spy:json, which is not a kernel"):
        load_built_in("plain")
    offer(site, "rival", "acme-spy = rival:spy")
    with pytest.raises(InputError, match="Two packages offer"):
        load_built_in("acme-spy")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_the_same_user_cannot_read_the_token_from_the_workers_process(cli):
    # Root reads anything, so it gives up its capabilities, on both sides.
    plain_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.getuid() == 0)

    def environ(process):
        command = [*plain_user, "cat", f"/proc/{process.pid}/environ"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    env = {"TILEWRIGHT_TOKEN": TOKEN}
    with (
        serving(cli.db) as server,
        subprocess.Popen([*plain_user, "sleep", "60"], env=os.environ | env) as control,
    ):
        at = ("--server", server.address, "--no-ray", "--workers", 1)
        workers = cli.start("workers", *at, env=env, prefix=plain_user)
        assert "cpu" in workers.stderr.readline()
        seen = environ(control), environ(workers)
        control.kill()
    assert TOKEN in seen[0] and TOKEN not in seen[1] and workers.poll() is None

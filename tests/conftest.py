import gc
import itertools
import json
import os
import shutil
import warnings
from collections import Counter
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace

import pytest
from hypothesis import settings

import tilewright as tw
from support import ROOT, Cli, InlineCli, need, query, stores
from support import gpu as double
from support.cores import own_slot
from tilewright._workflows.session import LocalFleet
from tilewright_db.engine.database import Database
from tilewright_proto.credentials import Credentials
from tilewright_server.coordinator import Coordinator
from tilewright_server.rpc.service import Server
from tilewright_worker.devices import lock
from tilewright_worker.fleet.handle import Fleet

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
# No test may reach the server that a developer's shell names.
os.environ.pop("TILEWRIGHT_SERVER", None)

SYSTEM_FIXTURES = {"api_server", "cli", "cluster", "gpu", "gpu_cluster", "postgres"}
SYSTEM_FOLDER = ROOT / "tests" / "system" / "helm"


def is_system(item):
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return (
        item.path.is_relative_to(SYSTEM_FOLDER)
        or not SYSTEM_FIXTURES.isdisjoint(item.fixturenames)
        or "postgresql" in [value for value in values if isinstance(value, str)]
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries that load here stay for good, so the garbage collector need not scan them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)  # By default it runs after every 700 new objects.
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the system tests, and puts the files that may take longest first."""
    for item in filter(is_system, items):
        item.add_marker("system")
    seconds = Counter()
    for item in items:
        if limit := item.get_closest_marker("timeout"):
            seconds[item.path] += limit.args[0]
        seconds[item.path] += 5 if item.get_closest_marker("system") else 0
    items.sort(key=lambda item: -seconds[item.path])


@pytest.fixture(scope="session", autouse=True)
def data_folder(tmp_path_factory):
    """Servers leave their tokens there, and it is not to be the developer's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session", autouse=True)
def own_locks(tmp_path_factory):
    """Test kernels mostly sleep, and would idle the cores whose locks other tests wait for."""
    folder = tmp_path_factory.mktemp("locks")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_LOCKS", str(folder))
        patch.setattr(lock, "_FOLDER", folder)
        yield


@pytest.fixture(scope="module", autouse=True)
def store_shortcuts(request):
    """A file that tests how a store is made or kept says `PLAIN_STORES = True`."""
    with nullcontext() if getattr(request.module, "PLAIN_STORES", False) else stores.shortcuts():
        yield


@pytest.fixture(scope="session")
def postgres():
    # A host that only runs the device tests has no driver.
    from support.postgres import Postgres, programs

    need(programs(), "PostgreSQL's server")
    with closing(Postgres(durable=False)) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def new_store(request, tmp_path):
    """A test that takes this, or `store`, runs on both databases."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database
    paths = (tmp_path / f"store{number}.db" for number in itertools.count())
    return lambda: next(paths)


@pytest.fixture
def store(new_store):
    return new_store()


@pytest.fixture(scope="session")
def originals():
    return {}


@pytest.fixture
def filled_store(request, new_store, originals):
    """Gives a new copy of the store that `fill(store)` makes, which runs once on each database."""

    def copy(fill):
        key = fill, request.node.callspec.params["new_store"]
        if key not in originals:
            fill(original := new_store())
            originals[key] = original
        if "postgresql" in key:
            return new_store(copy_of=originals[key])
        return shutil.copy(originals[key], new_store())

    return copy


@pytest.fixture
def cli(request, tmp_path):
    db = request.getfixturevalue("store") if "store" in request.fixturenames else None
    with closing(Cli(tmp_path, db)) as commands:
        yield commands


@pytest.fixture
def inline(request, tmp_path):
    """As `cli`, with the same folder and store, but only `start` makes a process."""
    db = request.getfixturevalue("store") if "store" in request.fixturenames else None
    with closing(InlineCli(tmp_path, db)) as commands:
        yield commands


@pytest.fixture
def device():
    """The GPU's double, in this process."""
    with double.installed() as modelled:
        yield modelled


def show_gpu(patch, folder):
    from support.gpu import nvml

    nvml.install(patch, folder)
    patch.setenv("PYTHONPATH", double.environment()["PYTHONPATH"])


@pytest.fixture
def gpu(request, monkeypatch, tmp_path):
    """The GPU's double, for the commands that a test runs. Gives the folder of NVML's side."""
    before = set(os.environ.items())
    show_gpu(monkeypatch, tmp_path / "nvml")
    for name in {"cli", "inline"}.intersection(request.fixturenames):
        request.getfixturevalue(name).env |= dict(set(os.environ.items()) - before)
        request.getfixturevalue(name).env.pop("CUDA_VISIBLE_DEVICES", None)
    return tmp_path / "nvml"


class Cluster:
    def __init__(self, address, db):
        self.address, self.db = address, db

    def tune(self, kernel, shapes, **options):
        """Returns the answers, and keeps the job's notes and result rows."""
        options.setdefault("strategy", "exhaustive")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            answers = tw.tune(kernel, shapes, server=self.address, **options)
        self.notes = [str(warning.message) for warning in caught if warning.category is UserWarning]
        self.rows = query(self.db, "SELECT * FROM results WHERE job = (SELECT max(id) FROM jobs)")
        for row in self.rows:
            row["config"] = json.loads(row["config"])
        self.searched = [row for row in self.rows if row["phase"] == "search"]
        self.failed = [row for row in self.rows if row["status"] != "ok"]
        return answers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A real server and one plain worker, so that trials run in a known order in one child."""
    with _cluster(tmp_path_factory.mktemp("cluster") / "results.db") as running:
        yield running


@pytest.fixture(scope="module")
def gpu_cluster(tmp_path_factory):
    """As `cluster`, and with a worker on the GPU's double. `.nvml` is the folder of NVML's side."""
    folder = tmp_path_factory.mktemp("gpu_cluster")
    with pytest.MonkeyPatch.context() as patch:
        show_gpu(patch, folder / "nvml")
        with _cluster(folder / "results.db") as running:
            running.nvml = folder / "nvml"
            yield running


@contextmanager
def _cluster(db):
    with closing(Server(Coordinator(Database(db)), "127.0.0.1:0")) as server:
        spec = LocalFleet(ray=False, workers=1).spec(server.address, Credentials())
        spec = replace(spec, slots=(*spec.slots[:-1], own_slot()))
        with closing(Fleet(spec, quiet=False)):
            yield Cluster(server.address, db)

from contextlib import closing

import pytest

from support.simulated import Simulated
from tilewright_core.job import JobRequest
from tilewright_core.target import Target
from tilewright_db.engine.database import Database
from tilewright_server.coordinator import Coordinator

PARAMETERS = {"tile": [1, 2, 4, 8, 16, 32], "order": ["rows", "columns"], "idle": [0, 1, 2]}


def time_ns(shape, config):
    if config["tile"] == 32 and config["idle"] == 2:
        return None
    slow = 1 + abs(config["tile"] - shape["m"]) / 8
    return 100 * shape["m"] * shape["n"] * slow * (1.1 if config["order"] == "rows" else 1)


def tune(
    db, device="Test CPU", scale=1, shapes=((8, 4), (8, 8), (16, 4)), toolchain="cc 1", **request
):
    def scaled(shape, config):
        return (found := time_ns(shape, config)) and found * scale

    worker = Simulated(scaled, PARAMETERS, target=Target("cpu", device, toolchain))
    wanted = tuple({"m": m, "n": n, "k": 4} for m, n in shapes)
    with closing(Coordinator(Database(db))) as coordinator:
        return worker.run(coordinator, JobRequest("fake", wanted, **request))


@pytest.fixture(scope="session")
def tuner():
    return tune

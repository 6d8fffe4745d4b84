"""A fleet on a Ray of its own: one actor for each of this host's devices."""

import logging
import os
import site
import tempfile
import threading
import time
from pathlib import Path

from tilewright_core.errors import TilewrightError, UnreachableError
from tilewright_worker.fleet import outcome, ray_settings
from tilewright_worker.fleet.ray_worker import RayWorker, last_line
from tilewright_worker.fleet.shutdown import Shutdown
from tilewright_worker.fleet.spec import FleetSpec


def run(spec: FleetSpec, order: Shutdown) -> None:
    for_kernels, started = dict(os.environ), threading.Event()
    order.follow(lambda _: None if started.is_set() else outcome.declare())
    node = _start_ray(spec)
    order.take_from_sigterm(spec.drain_s)  # Ray has put its own handler in place.
    started.set()
    workers = [
        RayWorker(spec, f"{spec.name}/{slot.name}", slot, node, {"num_cpus": 1}, for_kernels)
        for slot in spec.slots
    ]
    while workers:
        if order.given.wait(0.5):
            for worker in workers:
                worker.drain(order.left_s)
            time.sleep(0.05)
        for worker in [worker for worker in workers if worker.has_ended()]:
            workers.remove(worker)
            if (error := worker.close()) and not worker.draining:
                if isinstance(error, TilewrightError):
                    raise error
                raise UnreachableError(f"The worker {worker.name} failed: {last_line(error)}")


def _start_ray(spec: FleetSpec) -> str:
    """Returns the id of its one node."""
    folder = tempfile.gettempdir()
    os.environ.pop("RAY_ADDRESS", None)
    # With another HOME, Python would lose packages installed with `pip install --user`.
    os.environ["PYTHONUSERBASE"] = site.getuserbase()
    os.environ.update(ray_settings.embedded_environment(Path(folder, "home")))
    os.environ.update(ray_settings.authentication())
    import ray

    try:
        ray.init(
            address="local",
            # Ray starts this many processes ahead, and no more than this at a time.
            num_cpus=sum(1 + bool(slot.builder_cores) for slot in spec.slots),
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=80 * 2**20,
            logging_level=logging.ERROR,
            _temp_dir=folder,
        )
    except Exception as error:
        cause = " ".join(str(error).split())
        raise UnreachableError(f"Ray did not start ({cause:.300}). Try --no-ray.") from None
    return str(ray.get_runtime_context().get_node_id())

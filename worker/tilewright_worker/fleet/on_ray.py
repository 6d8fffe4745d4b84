"""Workers as Ray actors: one for each device, placed on its node and restarted if it dies."""

import logging
import os
import site
import tempfile
import time
from pathlib import Path
from typing import Any

from tilewright_core.errors import InputError, UnreachableError
from tilewright_core.logs import log_to_stderr
from tilewright_worker import accelerators, devices
from tilewright_worker.fleet import ray_settings
from tilewright_worker.fleet.ray_builder import RayBuilders
from tilewright_worker.fleet.spec import FleetSpec
from tilewright_worker.slot import Slot

log = logging.getLogger(__name__)

_SURVEY_S = 2.0


class WorkerActor:
    def run(
        self,
        spec: FleetSpec,
        slot: Slot | None,
        node: str,
        environment: dict[str, str] | None,
        sharing: int = 0,
    ) -> None:
        """With no `slot`, takes the accelerator that Ray gave it, one of the node's `sharing`."""
        from tilewright_worker.loop import Worker

        log_to_stderr(spec.log_format)
        if slot is None:
            if not (found := accelerators.slots()[:1]):
                raise InputError("Ray gave a worker an accelerator that the system does not list.")
            [slot] = devices.with_own_builders(found, spec.builders, sharing)
        name = f"{spec.name}/{node}{slot.name}"
        Worker(
            spec.address, spec.credentials, slot, name, environment, RayBuilders(slot, environment)
        ).run()


def run(spec: FleetSpec) -> None:
    if spec.ray_address:
        _run_on_cluster(spec)
    else:
        _run_embedded(spec)


def _run_embedded(spec: FleetSpec) -> None:
    for_kernels, folder = dict(os.environ), tempfile.gettempdir()
    os.environ.pop("RAY_ADDRESS", None)
    # With another HOME, Python would lose packages installed with `pip install --user`.
    os.environ["PYTHONUSERBASE"] = site.getuserbase()
    os.environ.update(ray_settings.embedded_environment(Path(folder, "home")))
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
    running = dict(_launch({"num_cpus": 1}, spec, slot, "", for_kernels) for slot in spec.slots)
    while True:
        _watch(running)


def _run_on_cluster(spec: FleetSpec) -> None:
    os.environ.update(ray_settings.QUIET)
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    try:
        ray.init(address=spec.ray_address, logging_level=logging.ERROR)
    except Exception as error:
        cause = " ".join(str(error).split())
        raise UnreachableError(f"No Ray cluster answers at {spec.ray_address}: {cause}") from None
    find_cores: Any = ray.remote(num_cpus=0)(devices.cpu_slots)
    running: dict[Any, Any] = {}
    staffed: set[str] = set()
    while True:
        for node in ray.nodes():  # type: ignore[no-untyped-call]
            if not node["Alive"] or node["NodeID"] in staffed:
                continue
            staffed.add(node["NodeID"])
            here = {"scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], False)}
            name, has = f"{node['NodeID'][:8]}/", node["Resources"]
            cpus = int(has.get("CPU", 0)) // spec.cores_each
            try:
                cores = ray.get(find_cores.options(**here).remote(spec.cores_each)) if cpus else []
            except ray.exceptions.RayError as error:
                log.warning("node %s cannot run workers: %s", name[:-1], _last_line(error))
                continue
            for slot in cores[:cpus][: spec.limit]:
                running.update(
                    [_launch(here | {"num_cpus": spec.cores_each}, spec, slot, name, None)]
                )
            for kind, needs in (("GPU", {"num_gpus": 1}), ("TPU", {"resources": {"TPU": 1}})):
                count = int(has.get(kind, 0))
                for _ in range(count)[: spec.limit]:
                    options = here | needs | {"num_cpus": 0}
                    running.update([_launch(options, spec, None, name, None, count)])
            log.info("node %s: workers started", name[:-1])
        _watch(running)


def _launch(options: dict[str, Any], *arguments: Any) -> tuple[Any, Any]:
    import ray

    kind: Any = ray.remote(WorkerActor)
    actor = kind.options(max_restarts=-1, max_task_retries=-1, **options).remote()
    return actor.run.remote(*arguments), actor


def _watch(running: dict[Any, Any]) -> None:
    """Ray restarts a killed actor by itself. A call ends only with its node, or with an error."""
    import ray

    if not running:
        time.sleep(_SURVEY_S)
        return
    for call in ray.wait(list(running), timeout=_SURVEY_S)[0]:
        del running[call]
        try:
            ray.get(call)
        except ray.exceptions.RayTaskError as error:
            raise UnreachableError(str(error.cause)) from None
        except ray.exceptions.RayError as error:
            log.warning("a worker is gone: %s", _last_line(error))


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]

"""Keeps workers on the nodes of an existing Ray cluster, as those come, fail and go."""

import logging
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from tilewright_proto.remote import RefusedError
from tilewright_worker.devices import discovery
from tilewright_worker.devices.slot import Slot
from tilewright_worker.fleet.ray_builder import on_node
from tilewright_worker.fleet.ray_worker import RayWorker, Seat, is_leaving, last_line
from tilewright_worker.fleet.spec import FleetSpec

log = logging.getLogger("tilewright_worker.fleet.staffing")

RESOURCES = ("CPU", "GPU", "TPU")
_SURVEY_S = 120.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 2.0, 120.0


@dataclass
class _Crew:
    """The workers for one resource of one node."""

    node: str
    label: str
    resource: str
    size: int
    places: list[Slot] | list[Seat] | None = None
    survey: tuple[Any, float] | None = None
    workers: dict[str, RayWorker] = field(default_factory=dict)
    launches: Counter[str] = field(default_factory=Counter)
    pause_s: float = 0.0
    retry_at: float = 0.0

    def put_off(self, what: str, error: BaseException, **about: str) -> None:
        now = time.monotonic()
        if now >= self.retry_at:
            again = now - self.retry_at < 2 * _LONGEST_PAUSE_S
            self.pause_s = min(max(_FIRST_PAUSE_S, 2 * self.pause_s * again), _LONGEST_PAUSE_S)
            self.retry_at = now + self.pause_s
        text = "node %s: %s; trying again in %g s: %s"
        about["node"] = self.label
        log.warning(text, self.label, what, self.pause_s, last_line(error), extra=about)


class WorkerPlacement:
    def __init__(self, spec: FleetSpec) -> None:
        self._spec = spec
        self._crews: list[_Crew] = []
        self._labels: dict[str, str] = {}

    def workers(self) -> list[RayWorker]:
        return [worker for crew in self._crews for worker in crew.workers.values()]

    def room(self) -> Counter[str]:
        """How many workers the live nodes can hold, with the resources that have some first."""
        room: Counter[str] = Counter()
        for crew in sorted(self._crews, key=lambda c: (not c.workers, RESOURCES.index(c.resource))):
            room[crew.resource] += crew.size
        return room

    def follow_nodes(self) -> None:
        import ray

        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        alive = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
        for crew in [crew for crew in self._crews if crew.node not in alive]:
            self._crews.remove(crew)
            for worker in crew.workers.values():
                worker.close()
            if crew.workers:
                log.warning("node %s is gone", crew.label, extra={"node": crew.label})
        for node in [node for node in alive if node not in self._labels]:
            # Ids are random unless a node provider makes them up.
            taken = node[:8] in self._labels.values()
            label = self._labels[node] = f"{node[:8]}-{len(self._labels)}" if taken else node[:8]
            for resource in RESOURCES:
                each = (self._spec.cores_each or 1) if resource == "CPU" else 1
                if size := int(alive[node].get(resource, 0)) // each:
                    self._crews.append(_Crew(node, label, resource, size))

    def keep(self, wanted: Collection[str]) -> None:
        """Starts the missing workers of the `wanted` resources, and drains those of others."""
        for crew in self._crews:
            self._collect(crew)
            if crew.resource in wanted:
                if crew.size and time.monotonic() >= crew.retry_at:
                    self._fill(crew)
            elif working := [worker for worker in crew.workers.values() if not worker.draining]:
                text = "node %s: ending its %s workers"
                log.info(text, crew.label, crew.resource, extra={"node": crew.label})
                for worker in working:
                    worker.drain(self._spec.drain_s)

    def _collect(self, crew: _Crew) -> None:
        for place, worker in list(crew.workers.items()):
            if worker.has_ended():
                del crew.workers[place]
                error = worker.close()
                if isinstance(error, RefusedError):
                    raise error  # Every worker has the same token.
                if error and not worker.draining:
                    crew.put_off(f"its worker for {place} failed", error, worker=worker.name)

    def _fill(self, crew: _Crew) -> None:
        if crew.places is None:
            self._survey(crew)
        places = (crew.places or [])[: crew.size][: self._spec.limit]
        if not (vacant := [place for place in places if place.name not in crew.workers]):
            return
        about = {"node": crew.label}
        if is_leaving(crew.node):
            log.info("node %s is leaving", crew.label, extra=about)
            crew.size = 0
            return
        needs: dict[str, dict[str, Any]] = {
            "CPU": {"num_cpus": self._spec.cores_each or 1},
            "GPU": {"num_gpus": 1},
            "TPU": {"resources": {"TPU": 1}},
        }
        options = on_node(crew.node) | needs[crew.resource]
        for place in vacant:
            # A worker that was given up for lost may still run, so its name is not used again.
            crew.launches[place.name] += 1
            again = f".{count}" if (count := crew.launches[place.name]) > 1 else ""
            name = f"{self._spec.name}/{crew.label}/{place.name}{again}"
            crew.workers[place.name] = RayWorker(self._spec, name, place, crew.node, options)
        text = "node %s: starting %s workers: %d"
        log.info(text, crew.label, crew.resource, len(vacant), extra=about)

    def _survey(self, crew: _Crew) -> None:
        """Asks a node for its cores, without holding up the other nodes."""
        import ray

        if crew.resource != "CPU":
            crew.places = [Seat(crew.resource, index, crew.size) for index in range(crew.size)]
            return
        if crew.survey is None:
            task: Any = ray.remote(discovery.cpu_slots)
            call = task.options(**on_node(crew.node)).remote(self._spec.cores_each)
            crew.survey = call, time.monotonic() + _SURVEY_S
        call, deadline = crew.survey
        if ray.wait([call], timeout=0)[0] or time.monotonic() > deadline:
            crew.survey = None
            try:
                crew.places = ray.get(call, timeout=1)
            except ray.exceptions.RayError as error:
                ray.cancel(call, force=True)
                crew.put_off("its cores could not be listed", error)

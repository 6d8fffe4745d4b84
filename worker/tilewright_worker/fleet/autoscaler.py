"""Carries the coordinator's demand to Ray's autoscaler."""

import logging
import threading
import time
from collections.abc import Mapping

from tilewright_core.errors import TilewrightError, UnreachableError
from tilewright_core.fleet import Demand
from tilewright_proto.remote import Remote
from tilewright_worker.agent.logs import Absence
from tilewright_worker.fleet.scaling import Scaling
from tilewright_worker.fleet.spec import FleetSpec

log = logging.getLogger(__name__)

_POLL_S = 1.0


class Autoscaler:
    def __init__(self, spec: FleetSpec) -> None:
        self._spec, self._scaling = spec, Scaling(spec.idle_s)
        self._jobs: list[Demand] = []
        self._error: TilewrightError | None = None
        self._request: dict[str, int] | None = None
        # Apart from the driver's loop, which a silent coordinator must not hold up.
        threading.Thread(target=self._poll, daemon=True).start()

    def step(self, have: Mapping[str, int]) -> set[str]:
        """Returns the resources whose workers are to run."""
        if self._error:
            raise self._error
        jobs = self._jobs
        wanted, request = self._scaling.plan(jobs, have, time.monotonic())
        if self._ask(request):
            text = ", ".join(f"{count} {resource}" for resource, count in request.items())
            about = {"request": request, "jobs": [job.job for job in jobs]}
            log.info("asking Ray for room for workers: %s", text or "none", extra=about)
        return wanted

    def withdraw(self) -> None:
        """A request outlives the driver that made it."""
        self._ask({})

    def _ask(self, request: dict[str, int]) -> bool:
        """A request is for the cluster's total, and replaces the one before."""
        from ray.autoscaler.sdk import request_resources

        if request == self._request:
            return False
        sizes = {"CPU": self._spec.cores_each or 1}
        request_resources(
            bundles=[{key: sizes.get(key, 1)} for key, n in request.items() for _ in range(n)]
        )
        self._request = request
        return True

    def _poll(self) -> None:
        """While the coordinator is away, its last answer stands."""
        remote = Remote(self._spec.address, self._spec.credentials)
        absence = Absence(self._spec.name)
        while not self._error:
            try:
                self._jobs = remote.demand()
                absence.end()
            except UnreachableError as error:
                absence.begin(error)
            except TilewrightError as error:
                self._error = error
            time.sleep(_POLL_S)

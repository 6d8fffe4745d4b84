"""A coordinator to submit to: a server that is running, or the whole system started here."""

import logging
import os
import secrets
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeVar

from tilewright._workflows.connect import chosen_server
from tilewright_core import clock
from tilewright_core.answer import Found, Query
from tilewright_core.errors import InputError, TilewrightError, UnreachableError
from tilewright_core.job import JobState, JobStatus, Submitted
from tilewright_proto.credentials import Credentials
from tilewright_proto.remote import Remote
from tilewright_worker.devices import discovery
from tilewright_worker.fleet.handle import Fleet
from tilewright_worker.fleet.spec import FleetSpec

log = logging.getLogger("tilewright._session")

T = TypeVar("T")

_STORE_PATIENCE_S = 30.0


@dataclass(frozen=True)
class LocalFleet:
    ray: bool = True
    workers: int | None = None
    cores: int | None = None
    builders: int | None = None

    def spec(self, address: str, credentials: Credentials, ray_address: str = "") -> FleetSpec:
        slots = [] if ray_address else discovery.discover(self.workers, self.cores, self.builders)
        return FleetSpec(
            address=address,
            credentials=credentials,
            name=f"{socket.gethostname()}-{secrets.token_hex(3)}",
            slots=tuple(slots),
            use_ray=self.ray,
            ray_address=ray_address,
            limit=self.workers,
            cores_each=self.cores,
            builders=self.builders,
        )


class Session:
    def __init__(
        self,
        db: str | os.PathLike[str] | None,
        server: str | None,
        fleet: LocalFleet,
        create: bool = True,
    ) -> None:
        server = chosen_server(db, server)
        if server and fleet not in (LocalFleet(fleet.ray), LocalFleet(fleet.ray, cores=1)):
            raise InputError(
                f"The job goes to the server {server}, so give --workers, --cores and --builders "
                "to `tilewright workers`. To run it on this host, give --db."
            )
        if "tilewright_worker.child.operations" in sys.modules:
            raise InputError(
                "The kernel's file calls tune() when a worker imports it. "
                'Put that call under `if __name__ == "__main__":`.'
            )
        self._check: Callable[[], None] | None = None
        with ExitStack() as stack:
            self.remote = Remote(server) if server else self._start(stack, db, fleet, create)
            stack.callback(self.remote.close)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start(
        self, stack: ExitStack, db: str | os.PathLike[str] | None, local: LocalFleet, create: bool
    ) -> Remote:
        from tilewright_db.engine.database import Database
        from tilewright_server.coordinator import Coordinator
        from tilewright_server.rpc.access import Tokens
        from tilewright_server.rpc.service import Security, Server

        # The port is open to every user of this host, so it gets a token of its own.
        spec = local.spec("", Credentials(secrets.token_hex(16)))
        database = Database(db, create=create)
        stack.callback(database.close)
        targets, spare = [slot.target for slot in spec.slots], discovery.spare_cores(spec.slots)
        coordinator = Coordinator(database, fleet=targets, cores=spare)
        server = Server(coordinator, "127.0.0.1:0", Security(Tokens(master=spec.credentials.token)))
        stack.callback(server.close)
        fleet = Fleet(replace(spec, address=server.address), quiet=True)
        stack.callback(fleet.close)
        healthy_at = clock.awake_s()

        def check() -> None:
            nonlocal healthy_at
            fleet.check()
            if not (trouble := coordinator.maintenance.trouble):
                healthy_at = clock.awake_s()
            elif clock.awake_s() - healthy_at > _STORE_PATIENCE_S:
                raise UnreachableError(trouble)

        self._check = check
        return Remote(server.address, spec.credentials)

    def finish(
        self,
        submitted: Submitted,
        show: Callable[[JobStatus, str], None] | None = None,
        tasks: int = 0,
    ) -> JobStatus:
        """Waits for a job's end. Ctrl-C ends it too, unless someone else submitted it first."""

        def until_over(job: int) -> JobStatus:
            fetch = partial(self.remote.job, job, tasks)
            return follow(retry(fetch, self._check), fetch, show, self._check)

        try:
            first = until_over(submitted.job)
            others = list(map(until_over, first.siblings))
            worst = next((job for job in others if job.state is not JobState.DONE), None)
            if worst and first.state is JobState.DONE:
                return replace(first, state=worst.state, message=worst.message)
            return first
        except KeyboardInterrupt:
            if submitted.created:
                with suppress(TilewrightError):
                    self.remote.cancel(submitted.job, interrupt=True)
            raise

    def cores(self, device: str) -> int:
        """How many cores the workers of a device model time on; 0 if that is no CPU, or unknown."""
        with suppress(TilewrightError):
            return next((w.cores for w in self.remote.workers() if w.target.device == device), 0)
        return 0

    def answers(self, job: int) -> Found:
        return retry(partial(self.remote.find, Query(job=job)), self._check)


def retry(call: Callable[[], T], check: Callable[[], None] | None = None) -> T:
    """For a server that has answered before, and so is expected back."""
    said = False
    while True:
        try:
            return call()
        except UnreachableError as error:
            if not said:
                log.warning("%s Waiting for it.", error)
            said = True
        time.sleep(0.25)
        if check:
            check()


def follow(
    status: JobStatus,
    fetch: Callable[[], JobStatus],
    show: Callable[[JobStatus, str], None] | None,
    check: Callable[[], None] | None = None,
) -> JobStatus:
    """Polls until the job ends, and waits out a server or a store that is away for a while."""
    trouble, pause_s = "", 0.02
    while True:
        if show:
            show(status, trouble)
        if not status.state.is_open:
            return status
        time.sleep(pause_s)
        # A short job is not kept waiting, and a long one is not asked after too often.
        pause_s = min(0.25, 1.05 * pause_s)
        if check:
            check()
        try:
            status, trouble = fetch(), ""
        except UnreachableError as error:
            if not (show or trouble):
                log.warning("%s Waiting for it.", error)
            trouble = f"{error} Waiting for it."

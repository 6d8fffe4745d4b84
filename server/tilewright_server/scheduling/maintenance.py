"""Keeps a coordinator's hold on its jobs, takes back lost leases, and notices outages."""

import logging
import threading
import time
from collections.abc import Callable

import sqlalchemy as sa

from tilewright_core import clock
from tilewright_core.errors import UnreachableError
from tilewright_core.trial import Status
from tilewright_db.engine.database import Database
from tilewright_db.queue import jobs, trials
from tilewright_server.scheduling import ingest
from tilewright_server.scheduling.activity import Activity
from tilewright_server.scheduling.dispatch import Dispatcher
from tilewright_server.scheduling.private_files import PrivateFiles
from tilewright_server.scheduling.worker_registry import WorkerRegistry

log = logging.getLogger("tilewright_server.upkeep")


class Maintenance:
    def __init__(
        self,
        database: Database,
        owner: str,
        lease_s: float,
        registry: WorkerRegistry,
        dispatcher: Dispatcher,
        activity: Activity,
        replan: Callable[[], None],
        private: PrivateFiles,
        adopt: Callable[[int], None],
    ) -> None:
        self._private, self._adopt = private, adopt
        self._database, self._owner, self._lease_s = database, owner, lease_s
        self._registry, self._dispatcher, self._activity = registry, dispatcher, activity
        self._replan, self._shared = replan, not registry.fixed
        self._kept_at = time.monotonic()
        self._paused_s, self._catching_up = clock.paused_s(), threading.Lock()
        self._watchers: list[Callable[[bool], None]] = []
        self.draining = False
        self.trouble: str | None = None
        """Why the store could not be written when that was last tried."""

    @property
    def ready(self) -> bool:
        return not (self.draining or self.trouble)

    def watch_readiness(self, watcher: Callable[[bool], None]) -> None:
        self._watchers.append(watcher)
        watcher(self.ready)

    def _tell_watchers(self) -> None:
        for watcher in self._watchers:
            watcher(self.ready)

    def begin_draining(self) -> None:
        self.draining = True
        self._tell_watchers()

    def keep_jobs(self, connection: sa.Connection) -> None:
        adopted = jobs.keep(connection, self._owner, adopt=self._shared and not self.draining)
        if self._shared and not self.draining:
            adopted += [
                j for j in jobs.stranded(connection, self._owner) if self._rescue(connection, j)
            ]
        for job in adopted:
            self._adopt(job)
            log.info("job %d: taken up from another coordinator", job, extra={"job": job})
        if adopted or self._was_away():
            trials.extend(connection, self._owner, self._lease_s / 2)

    def _rescue(self, connection: sa.Connection, number: int) -> bool:
        """A job goes to the server that has its workers, whichever came upon it first."""
        job, live = jobs.load(connection, number), self._registry.targets()
        if job.kernels:  # Only the server that it was sent to has its launches.
            return False
        if job.target is None and live:
            live = self._registry.suitable(job, jobs.request(connection, number).device)
        served = job.target in live if job.target else bool(live)
        return served and jobs.take(connection, number, self._owner)

    def _was_away(self) -> bool:
        """Whether workers may have been unable to renew their leases."""
        late = time.monotonic() - self._kept_at > self._lease_s / 4
        return bool(self.trouble) or late or clock.paused_s() > self._paused_s

    def catch_up(self) -> None:
        """After a pause or a suspend, gives the lost time back to leases and to budgets."""
        with self._catching_up:
            if (paused_s := clock.paused_s()) > self._paused_s:
                with self._database.write() as connection:
                    jobs.postpone(connection, self._owner, paused_s - self._paused_s)
                    trials.extend(connection, self._owner, self._lease_s / 2)
                self._paused_s = paused_s

    def step(self) -> None:
        try:
            self.catch_up()
            holds = self._dispatcher.holds()
            with self._database.write() as connection:
                self.keep_jobs(connection)
                owned = jobs.owned(connection, self._owner)
                self._private.keep(owned)  # Before the next write, which may add a job.
            self.reclaim()
        except UnreachableError as error:
            self._set_trouble(str(error))
            raise
        self._kept_at = time.monotonic()
        self._set_trouble(None)
        for hold in holds:  # A cancelled job's workers report nothing.
            if hold.trial.job_id not in owned:
                self._dispatcher.end(hold.trial.id)
        timers = {worker.name for worker in self._registry.workers()}
        self._dispatcher.keep(owned, timers)
        self._activity.keep(timers)
        self._dispatcher.offer()

    def _set_trouble(self, trouble: str | None) -> None:
        before, self.trouble = self.trouble, trouble
        if bool(before) != bool(trouble):
            self._tell_watchers()
        if trouble and trouble != before:
            log.warning("Waiting for the store. %s", trouble)
        elif before and not trouble:
            log.info("The store is back.")

    def reclaim(self, worker: str | None = None) -> None:
        holds = [hold for hold in self._dispatcher.holds() if hold.worker == worker]
        with self._database.write() as connection:
            if worker is None and self._was_away():  # This very transaction may have been held up.
                trials.extend(connection, self._owner, self._lease_s / 2)
            taken = trials.reclaim(connection, self._owner, worker)
            for trial in taken:
                if trial.state == trials.LOST:
                    ingest.file_loss(connection, trial)
            for number in {*(trial.id for trial in taken), *(hold.trial.id for hold in holds)}:
                self._dispatcher.end(number)  # Before the commit lets another worker claim it.
        for trial in taken:
            about = {"job": trial.job_id, "trial": trial.id}
            log.warning("job %d: the lease on trial %d was lost", *about.values(), extra=about)
            self._activity.add("leases", "lost")
            self._activity.add("trials", Status.LOST, trial.state == trials.LOST)
        if taken:
            self._dispatcher.offer()
            self._replan()

"""The coordinator: takes jobs, leases their trials and files the reports."""

import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace

from tilewright_core.blob import Blob
from tilewright_core.bundle import Bundle, has_private
from tilewright_core.errors import InputError, UnreachableError
from tilewright_core.fleet import Demand, WorkerStatus
from tilewright_core.job import JobRequest, Submitted
from tilewright_core.target import Target
from tilewright_core.trial import Lease, Receipt, Report, Status, WorkerInfo
from tilewright_core.wording import count
from tilewright_db.engine.database import Database
from tilewright_db.queue import bundles, jobs, ownership, trials
from tilewright_db.store import SqlStore
from tilewright_model import policy, strategies
from tilewright_server.planning import priors, rechecks
from tilewright_server.planning.planner import Planner
from tilewright_server.planning.rounds import Rounds
from tilewright_server.rpc.estimates import Estimates
from tilewright_server.scheduling import ingest
from tilewright_server.scheduling.activity import Activity
from tilewright_server.scheduling.batching import Batcher
from tilewright_server.scheduling.dispatch import Dispatcher
from tilewright_server.scheduling.maintenance import Maintenance
from tilewright_server.scheduling.private_files import PrivateFiles
from tilewright_server.scheduling.worker_registry import WorkerRegistry

log = logging.getLogger(__name__)

LEASE_S = 16.0
MAX_WAIT_S = 5.0
_TICK_S = 0.5
_INSTALLED_ONLY = (
    "This server runs only kernels that are installed on its workers; give one's name, not a file."
)


class Coordinator:
    """Serves the jobs that it owns. Any number of coordinators may share one store."""

    def __init__(
        self,
        database: Database,
        *,
        fleet: Sequence[Target] = (),
        cores: Collection[int] = (),
        lease_s: float = LEASE_S,
        installed_only: bool = False,
        executor: Executor | None = None,
        planners: int = 1,
    ) -> None:
        """With a `fleet` it is embedded in one command: its jobs are that command's alone.

        Given `cores`, the model thinks on those only, and so disturbs no timing on the others.
        Given an `executor`, rounds are chosen there, `planners` of them at once.
        """
        self.database, self.store = database, SqlStore(database)
        self._cores = cores
        self._owner = ownership.new_owner()
        self._shared = not fleet
        self._lease_s = lease_s
        self._registry = WorkerRegistry(max(lease_s, 2 * MAX_WAIT_S), fleet)
        self._installed_only = installed_only
        self.activity = Activity()
        self.estimates = Estimates(database)
        self._dispatcher = Dispatcher(database, self._owner, lease_s, self._registry)
        self._private = PrivateFiles()
        self._stopping, self._to_plan = threading.Event(), threading.Event()
        self._rounds = Rounds(
            database, executor, planners, self._to_plan.set, lambda: len(self._registry.targets())
        )
        self._planner = Planner(
            database,
            self._owner,
            self._registry,
            self.activity,
            self._dispatcher.trial_s,
            self._dispatcher.offer,
            self._rounds,
            self._private,
        )
        self._file = Batcher(self._file_all)
        self._renew = Batcher(self._renew_all)
        self.maintenance = Maintenance(
            database,
            self._owner,
            lease_s,
            self._registry,
            self._dispatcher,
            self.activity,
            self._to_plan.set,
            self._private,
            self._planner.adopt,
        )
        self.maintenance.step()
        self._threads = [
            threading.Thread(target=self._repeat, args=loop, name=name, daemon=True)
            for name, loop in {
                "planner": (self._plan, self._to_plan),
                "maintenance": (self.maintenance.step, self._stopping),
            }.items()
        ]
        for thread in self._threads:
            thread.start()

    def drain(self, within_s: float) -> None:
        """Leases no more, and waits for the reports of the trials that are out."""
        deadline = time.monotonic() + within_s
        self._dispatcher.stop()
        self.maintenance.begin_draining()
        while self._dispatcher.holds() and time.monotonic() < deadline:
            time.sleep(0.05)

    def stop(self) -> None:
        """Stops planning and leasing. Reports are taken until `close`."""
        self.drain(0)
        self._stopping.set()
        self._to_plan.set()
        self.estimates.close()

    def close(self) -> None:
        self.stop()
        for thread in self._threads:
            thread.join()
        try:
            with self.database.write() as connection:
                jobs.release(connection, self._owner)
        except UnreachableError as error:
            log.warning("%s", error)
        self.store.close()

    def submit(
        self, request: JobRequest, bundle: Bundle | None, model: Blob | None = None
    ) -> Submitted:
        request = replace(
            request, bundle=bundle.key if bundle else "", model=model.key if model else ""
        )
        request.validate()
        if request.kernels or (bundle and bundle.private):
            raise InputError("A capture's job is sent with SubmitCapture.")
        strategies.check(request.strategy, bool(request.model), request.auto_trials)
        if model:
            priors.check_model(model)
        with self.database.write() as connection:
            self.maintenance.keep_jobs(connection)
            if bundle:
                bundles.save(connection, bundle)
            if model:
                bundles.save_blob(connection, model)
            if request.recheck:
                request = rechecks.resolve(connection, request, bundle, self._registry.targets())
            if request.bundle and self._installed_only:
                raise InputError(_INSTALLED_ONLY)
            submitted = jobs.submit(connection, request, self._owner, self._shared)
        return self._begun(request, submitted)

    def submit_capture(self, request: JobRequest, files: Iterable[Bundle]) -> Submitted:
        """The kernels' sources are stored, and their launches are not."""
        request.validate()
        strategies.check(request.strategy, auto_trials=request.auto_trials)
        if not request.kernels or request.bundle:
            raise InputError("A capture's job lists its kernels, each with its own bundle.")
        wanted = {kernel.bundle for kernel in request.kernels} - {""}
        if wanted and self._installed_only:
            raise InputError(_INSTALLED_ONLY)
        received = self._private.receive(files, wanted)
        with self.database.write() as connection:
            self.maintenance.keep_jobs(connection)
            for bundle in received.values():
                bundles.save(connection, bundle)
            if request.recheck:
                request = rechecks.with_timeout(connection, request, request.entry)
            submitted = jobs.submit(connection, request, self._owner, self._shared)
            self._private.hold(submitted.job, received)  # Before the planner can see the job.
        return self._begun(request, submitted)

    def _begun(self, request: JobRequest, submitted: Submitted) -> Submitted:
        if submitted.created:
            log.info(
                "job %d: %s, %s",
                submitted.job,
                request.entry,
                count(len(request.shapes), "shape"),
                extra={"job": submitted.job, "state": "queued"},
            )
        else:
            self._dispatcher.offer()  # Its priority may have risen.
        long = not request.recheck and policy.outlasts_initial_design(request.trial_limit)
        if (long or request.retune) and strategies.learns(request.strategy):
            self._warm_up()
        self._to_plan.set()
        return submitted

    def _warm_up(self) -> None:
        """Torch takes seconds to import; the first trials run meanwhile."""
        if not self._rounds.warm_up() and len(self._threads) == 2:
            self._threads.append(threading.Thread(target=self._preload, daemon=True))
            self._threads[-1].start()

    def bundle(self, key: str) -> Bundle:
        if self._installed_only:  # A job from before the rule was made.
            raise InputError(_INSTALLED_ONLY)
        if has_private(key):
            return self._private.bundle(key)
        with self.database.read() as connection:
            return bundles.load(connection, key)

    def lease(
        self, worker: WorkerInfo, wait_s: float, is_waiting: Callable[[], bool] = lambda: True
    ) -> Lease | None:
        restarted = self._note(worker) and self._shared
        if restarted or self._dispatcher.is_holding(worker.name):
            # It was restarted, or never heard of its last lease. No need to wait for the deadline.
            self.maintenance.reclaim(worker.name)
        if self._planner.slack <= 1:
            self._to_plan.set()
        lease = self._dispatcher.lease(worker, min(max(0.0, wait_s), MAX_WAIT_S), is_waiting)
        if lease:
            self.activity.add("leases", "given")
            self._planner.slack -= 1
            if self._planner.slack <= 0:
                self._to_plan.set()
        return lease

    def _note(self, worker: WorkerInfo) -> bool:
        worker.validate()
        if new := self._registry.note(worker):
            state = worker.trouble and f"out of service: {worker.trouble}"
            if not worker.ahead:
                text = f"{worker.target.device}, {state or worker.target.toolchain}"
                log.info("worker %s: %s", worker.name, text, extra={"worker": worker.name})
            self._to_plan.set()
        return new

    def heartbeat(self, worker: WorkerInfo, trial: int, attempt: int) -> bool:
        self._note(worker)
        return self._renew((trial, attempt))

    def _renew_all(self, leases: Sequence[tuple[int, int]]) -> list[bool]:
        with self.database.write() as connection:
            return trials.renew(connection, leases, self._lease_s)

    def report(self, report: Report) -> Receipt:
        """It returns only once the report is committed."""
        if report.description:
            report.description.validate()
        if report.trouble and self._dispatcher.pass_on(report.trial):
            self.take_back(report.trial, report.attempt)
            return Receipt.STALE
        receipt = self._file((report, self._dispatcher.held_s(report.trial)))
        self.activity.add("reports", receipt)
        if receipt is Receipt.ACCEPTED:
            self.activity.reported(report)
        if receipt is not Receipt.STALE:
            self._end(report.trial, sum(m.check_s + m.timing_s for m in report.measurements))
        if self._planner.slack <= 0 or report.error:
            self._to_plan.set()
        return receipt

    def _file_all(self, reports: Sequence[tuple[Report, float]]) -> list[Receipt]:
        held_s = {report.trial: seconds for report, seconds in reports}
        with self.database.write() as connection:
            return ingest.file_reports(connection, [report for report, _ in reports], held_s)

    def _end(self, trial: int, on_device_s: float) -> None:
        if hold := self._dispatcher.end(trial, reported=True):
            # With builders, most of a lease is spent off the device.
            timer, has_builders = self._registry.timer_of(hold.worker)
            self.activity.worked(
                timer, on_device_s if has_builders else time.monotonic() - hold.since
            )

    def match_binary(self, trial: int, attempt: int, binary: str) -> bool:
        with self.database.write() as connection:
            matched = ingest.file_duplicate(connection, trial, attempt, binary)
        if matched:
            self.activity.add("trials", Status.OK)
            self._end(trial, 0.0)
            self._to_plan.set()
        return matched

    def take_back(self, trial: int, attempt: int) -> None:
        with self.database.write() as connection:
            if returned := trials.give_back(connection, trial, attempt):
                self._dispatcher.end(trial)  # Before the commit lets another worker claim it.
        if returned:
            self.activity.add("leases", "returned")
            self._dispatcher.offer()

    def workers(self) -> list[WorkerStatus]:
        builders = Counter(lane.timer for lane in self._registry.lanes() if lane.ahead)
        holds = {self._registry.timer_of(hold.worker)[0]: hold for hold in self._dispatcher.holds()}
        found = []
        for worker in self._registry.workers():
            name, hold = worker.name, holds.get(worker.name)
            here_s, silent_s = self._registry.ages_s(name)
            since = hold.since if hold and not builders[name] else None
            done, share = self.activity.of(name, here_s, since)
            job = hold.trial.job_id if hold else None
            found.append(
                WorkerStatus(
                    name,
                    worker.target,
                    worker.trouble,
                    job,
                    builders[name],
                    done,
                    share,
                    silent_s,
                    worker.cores,
                )
            )
        return found

    def demand(self) -> list[Demand]:
        return self._planner.demand()

    def queue_size(self) -> tuple[int, int]:
        """How many trials are queued, and how many leased."""
        with self.database.read() as connection:
            queued = trials.queued(connection, self._owner)
            return len(queued), len(trials.leased(connection, self._owner))

    def _plan(self) -> None:
        self._to_plan.clear()
        while not self._stopping.is_set() and not self.maintenance.draining:
            self.maintenance.catch_up()  # Or a pause would be taken for the end of a budget.
            if not self._planner.step():
                break

    def _pin(self) -> None:
        if self._cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, self._cores)  # This thread alone.

    def _preload(self) -> None:
        self._pin()
        policy.preload()

    def _repeat(self, work: Callable[[], None], wake: threading.Event) -> None:
        self._pin()
        while not self._stopping.is_set():
            try:
                work()
            except UnreachableError as error:
                if not self.maintenance.trouble:
                    log.warning("Trying again. %s", error)
            except Exception:
                log.exception("the coordinator failed, and is trying again")
            wake.wait(_TICK_S)

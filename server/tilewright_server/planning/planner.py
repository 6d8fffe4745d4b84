"""Decides, job by job, what to put in the queue next."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import lru_cache, partial

import sqlalchemy as sa

from tilewright_core.errors import UnreachableError
from tilewright_core.fleet import Demand
from tilewright_core.job import EACH_DEVICE, JobRequest, JobState, TaskState
from tilewright_core.target import Target, key_of
from tilewright_core.trial import TrialKind
from tilewright_core.trial_budget import trials_left
from tilewright_db.engine.database import Database
from tilewright_db.queue import conflicts, jobs, tasks, trials
from tilewright_db.queue.jobs import Job
from tilewright_db.queue.tasks import Task
from tilewright_db.queue.trials import Trial
from tilewright_db.results.history import History
from tilewright_model import strategies
from tilewright_server.planning import budget
from tilewright_server.planning.capture_job import CaptureJob
from tilewright_server.planning.outcomes import explain, finish, mark_blocked
from tilewright_server.planning.priors import Priors
from tilewright_server.planning.round_size import ROUND_SIZE, RoundSizer
from tilewright_server.planning.search import Allowance, Search
from tilewright_server.scheduling.activity import Activity
from tilewright_server.scheduling.private_files import LOST, PrivateFiles
from tilewright_server.scheduling.worker_registry import WorkerRegistry

log = logging.getLogger("tilewright_server.planner")

_REFUSAL_PATIENCE_S = 600.0
"""A write that a working store refuses for this long is taken to be wrong in itself."""


class Planner:
    def __init__(
        self,
        database: Database,
        owner: str,
        registry: WorkerRegistry,
        activity: Activity,
        trial_s: Callable[[int], float | None],
        offer: Callable[[], None],
        executor: Executor | None,
        private: PrivateFiles,
    ) -> None:
        """`trial_s` says how long a job's trials take, and `offer` is told of each new round."""
        self._activity, self._trial_s, self._offer = activity, trial_s, offer
        self._think_s: dict[int, float] = {}
        self._database, self._owner, self._registry = database, owner, registry
        self._request = lru_cache(maxsize=256)(self._load_request)
        self._history, self._priors, self._executor = History(), Priors(database), executor
        self.slack = 0
        """How many leases can be given before some job's queue may run low."""
        self._spare: dict[int, int] = {}
        self._refused_at: dict[int, float] = {}
        self._private = private
        self._captures: dict[int, CaptureJob] = {}

    def _load_request(self, job: int) -> JobRequest:
        with self._database.read() as connection:
            return jobs.request(connection, job)

    def step(self) -> bool:
        """Takes each open job one step further, and says whether any moved."""
        with self._database.read() as connection:
            owned = jobs.owned(connection, self._owner)
        self._spare = dict.fromkeys(owned, 0)
        self._think_s = {job: self._think_s.get(job, 0.0) for job in owned}
        self._captures = {job: one for job, one in self._captures.items() if job in owned}
        moved = False
        for job in owned:
            if self._guarded(job):
                moved = True
                self._offer()
        self.slack = min(self._spare.values(), default=0)
        return moved

    def demand(self) -> list[Demand]:
        with self._database.read() as connection:
            owned = [jobs.load(connection, job) for job in jobs.owned(connection, self._owner)]
            return [one for job in owned for one in self._demand_of(connection, job)]

    def _demand_of(self, connection: sa.Connection, job: Job) -> Iterator[Demand]:
        """One for each device that its kernels are on, or that they could use."""
        groups: dict[tuple[Target | None, tuple[str, ...]], list[int]] = {}
        for index, kernel in enumerate(job.kernels or ()):
            if not kernel.error:
                kinds = () if kernel.target else kernel.device_kinds
                groups.setdefault((kernel.target, kinds), []).append(index)
        wanted = groups if job.kernels else {(job.target, job.device_kinds): []}
        for (target, kinds), indexes in wanted.items():
            if not target:
                yield Demand(job.id, kinds, self._request(job.id).device, 1)
            elif (room := tasks.room(connection, job.id, ROUND_SIZE, indexes)) or not indexes:
                yield Demand(job.id, (target.kind,), target.device, max(1, room))

    def _advance_capture(self, job: Job, open_trials: list[Trial]) -> bool:
        if not self._private.has_all(job.id, [kernel.bundle for kernel in job.kernels or ()]):
            return finish(self._database, job.id, JobState.INTERRUPTED, LOST)
        if job.id not in self._captures:
            request = self._request(job.id)
            search, sizer = partial(self._search, request), partial(self._sizer, job.id)
            self._captures[job.id] = CaptureJob(
                self._database, self._registry, request, search, sizer
            )
        return self._captures[job.id].step(job, open_trials)

    def _sizer(self, job: int, workers: int) -> RoundSizer:
        learns = strategies.learns(self._request(job).strategy)
        return RoundSizer(workers, self._trial_s(job), self._think_s.get(job, 0.0), learns)

    def _guarded(self, number: int) -> bool:
        refused_at = self._refused_at.pop(number, None)
        try:
            with self._database.read() as connection:
                open_trials = trials.unfinished(connection, number)
                # Read after the trials: a report changes both in one transaction.
                job = jobs.load(connection, number)
            if job.kernels:
                return self._advance_capture(job, open_trials)
            if job.target is None:
                return self._find_target(job, open_trials)
            return self._advance(job, job.target, open_trials)
        except UnreachableError:
            raise
        except Exception as error:  # One job's trouble must not stop the others.
            if isinstance(error, sa.exc.DBAPIError):  # A trigger, say, or a migration under way.
                if refused_at is None:
                    text = "job %d: waiting for the store, which refused a statement: %s"
                    log.warning(text, number, error.orig, extra={"job": number})
                    refused_at = time.monotonic()
                if time.monotonic() - refused_at < _REFUSAL_PATIENCE_S:
                    self._refused_at[number] = refused_at
                    return False
            log.exception("job %d could not be planned", number, extra={"job": number})
            return finish(
                self._database, number, JobState.FAILED, f"The job could not be planned: {error!r}"
            )

    def _find_target(self, job: Job, open_trials: list[Trial]) -> bool:
        """Has a worker read the kernel. The first that can ties the job to its device."""
        device = self._request(job.id).device
        suitable = self._registry.suitable(job, device)
        if any(trial.target_key == key_of(target) for trial in open_trials for target in suitable):
            return False
        if not suitable and (job.declined or self._registry.fixed):
            reason = next(iter(job.declined.values()), self._registry.why_unserved(job, device))
            if not (device or self._registry.fixed):
                reason += (
                    " If it needs a kind of worker that is not running, name it with --device."
                )
            return finish(self._database, job.id, JobState.FAILED, reason)
        if not suitable:
            explain(self._database, job, self._registry.why_unserved(job, device))
            return False
        with self._database.write() as connection:
            if jobs.load(connection, job.id).target is None and jobs.update(
                connection, job.id, message=""
            ):
                trials.drop(connection, job.id)
                trials.enqueue(connection, [Trial(job.id, TrialKind.DESCRIBE, key_of(suitable[0]))])
        return True

    def _advance(self, job: Job, target: Target, open_trials: list[Trial]) -> bool:
        request, workers = self._request(job.id), self._registry.capacity(job)
        if request.device == EACH_DEVICE and job.siblings is None:
            return self._spread(job, target, request)
        if self._registry.fixed and not workers:
            return finish(
                self._database, job.id, JobState.FAILED, self._registry.why_unserved(job, "")
            )
        explain(
            self._database, job, "" if workers else self._registry.why_unserved(job, request.device)
        )
        workers = max(workers, 1)
        queued = [trial for trial in open_trials if trial.state == trials.QUEUED]
        sizer = self._sizer(job.id, workers)
        self._spare[job.id] = len(queued) - sizer.low_water + 1
        if len(queued) >= sizer.low_water and request.time_s is None:
            return False
        with self._database.read() as connection:
            unfinished = tasks.unfinished(connection, job.id)
            error = None if unfinished else tasks.first_error(connection, job.id)
            waiting = any(task.state is TaskState.WAITING for task in unfinished)
            blocked = conflicts.blocking(connection, job.id) if waiting else {}
        if not unfinished:
            return finish(
                self._database, job.id, JobState.FAILED if error else JobState.DONE, error or ""
            )

        usual = sizer.round_size(len(unfinished), request.trial_limit)
        size: int | None = usual
        if request.is_campaign:
            size = self._within_budget(usual, job, request, unfinished, workers)
            # A default is never withdrawn: without it, a shape has no answer at all.
            if size is None and (late := [trial.id for trial in queued if trial.round]):
                with self._database.write() as connection:
                    trials.drop_queued(connection, late)
                return True
            if len(queued) >= sizer.low_water:
                return False

        if mark_blocked(self._database, unfinished, blocked, out_of_time=size is None):
            return True
        if len(blocked) == len(unfinished):
            del self._spare[job.id]  # Its queue is empty, but no lease changes that.
        busy = {trial.task_id for trial in open_trials}
        ready = [
            t for t in unfinished if t.state is not TaskState.CONFIRMING and t.id not in blocked
        ]
        if request.is_campaign and size:
            # A round in flight may bring the gain that the next was expected to.
            ready.sort(
                key=lambda task: (
                    -budget.expected_improvement(task, request) / (1 + (task.id in busy))
                )
            )
        else:
            # A shape with nothing in flight has the most to learn from, so it goes first.
            ready.sort(key=lambda task: task.id in busy)
        if request.total_trials and size and all(t.tried or t.id in busy for t in ready):
            # What a shape is worth depends on its default's time, so the trials wait for all.
            ready = ready if all(task.tried for task in ready) else []
        for task in ready:
            if task.id in busy and queued and not sizer.overlaps(len(queued)):
                if request.is_campaign and size and task.rounds:
                    return False
                continue
            count = size or 0
            if size is not None and not task.tried:
                count = max(count, 1)  # Its default, for which a trial was set aside.
            if task.id in busy and task.rounds and self._is_all_out(task, open_trials):
                continue
            if self._search(request, target, task, count, Allowance(0 if size is None else None)):
                return True
        return False

    @staticmethod
    def _is_all_out(task: Task, open_trials: list[Trial]) -> bool:
        """Whether there is only waiting to do, which is told without reading every result."""
        out = sum(trial.task_id == task.id for trial in open_trials)
        return task.planned is not None and trials_left(task.planned, task.tried, task.twins) <= out

    def _search(
        self, request: JobRequest, target: Target, task: Task, count: int, allowance: Allowance
    ) -> bool:
        started = time.perf_counter()
        search = Search(
            self._database,
            self._owner,
            request,
            target,
            task,
            self._history,
            self._priors,
            self._executor,
            allowance,
        )
        moved = search.step(count)
        if search.model_s:
            self._activity.add("model_s", amount=search.model_s)
            self._activity.add("rounds")
            before = self._think_s.get(task.job_id, 0.0)
            self._think_s[task.job_id] = before + (time.perf_counter() - started - before) / 3
        return moved

    def _spread(self, job: Job, target: Target, request: JobRequest) -> bool:
        """Begins the same job on every other model, since times never compare across models."""
        models = dict.fromkeys(other.device for other in self._registry.suitable(job, EACH_DEVICE))
        with self._database.write() as connection:
            shared = jobs.is_shared(connection, job.id)
            siblings = [
                jobs.submit(connection, replace(request, device=model), self._owner, shared).job
                for model in models
                if model != target.device
            ]
            jobs.update(connection, job.id, siblings=siblings)
        return True

    def _within_budget(
        self,
        usual: int,
        job: Job,
        request: JobRequest,
        unfinished: list[Task],
        workers: int,
    ) -> int | None:
        """A campaign's next round size: 0 when its trials are spent, None when its time is."""
        if request.time_s and budget.is_out_of_time(
            request.time_s, job.elapsed_s, unfinished, workers
        ):
            return None
        size = budget.round_size(usual, request, unfinished, workers)
        if request.total_trials is not None:
            with self._database.read() as connection:
                in_flight = sum(bool(t.round) for t in trials.unfinished(connection, job.id))
                left = tasks.left_of(connection, job.id, request.total_trials) - in_flight
            size = max(0, min(size, left))
        return size

"""Plans a capture's job: finds each kernel its device, and keeps each device's queue filled."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from tilewright_core.job import OUT_OF_BUDGET, JobRequest, JobState, TaskState
from tilewright_core.target import Target, key_of
from tilewright_core.trial import TrialKind
from tilewright_db.engine.database import Database
from tilewright_db.queue import captures, conflicts, jobs, tasks, trials
from tilewright_db.queue.jobs import Job
from tilewright_db.queue.tasks import Task
from tilewright_db.queue.trials import Trial
from tilewright_server.planning import budget
from tilewright_server.planning.capture_budget import CaptureBudget
from tilewright_server.planning.outcomes import explain, finish
from tilewright_server.planning.round_size import RoundSizer
from tilewright_server.planning.search import Allowance
from tilewright_server.planning.shape_notes import PASSED_OVER
from tilewright_server.scheduling.worker_registry import WorkerRegistry

_MAX_FAILED = 5
"""A kernel is given up when this many of its shapes have failed, and none has been timed."""
_BEGUN_AT_ONCE = 50
_ENDED = (TaskState.DONE, TaskState.FAILED)


class CaptureJob:
    """Keeps only what it could read from the store again."""

    def __init__(
        self,
        database: Database,
        registry: WorkerRegistry,
        request: JobRequest,
        search: Callable[[Target, Task, int, Allowance], bool],
        sizer: Callable[[int], RoundSizer],
    ) -> None:
        self._database, self._registry, self._request = database, registry, request
        self._search, self._sizer = search, sizer
        self._facts: dict[int, captures.TaskFacts] = {}
        self._ended, self._confirmations_s = 0, dict[int, float]()

    def step(self, job: Job, open_trials: list[Trial]) -> bool:
        """Says whether anything changed."""
        kernels, waits = job.kernels or (), list[str]()
        unread = [i for i, kernel in enumerate(kernels) if not (kernel.target or kernel.error)]
        if [i for i in unread if self._find_target(job, i, open_trials, waits)]:
            return True
        with self._database.read() as connection:
            states, active = (
                captures.states(connection, job.id),
                tasks.under_way(connection, job.id),
            )
            if len(states) != len(self._facts):
                self._facts = captures.facts(connection, job.id)
            if (ended := sum(row.state in _ENDED for row in states)) != self._ended:
                self._ended = ended
                self._confirmations_s = captures.confirmations_s(connection, job.id)
        if not unread and ended == len(states):
            return self._finish(job, states)
        spent = sum(row.tried for row in states)
        spent += sum(trial.kind is TrialKind.SEARCH for trial in open_trials)
        for target in dict.fromkeys(kernel.target for kernel in kernels if kernel.target):
            own = [r for r in states if kernels[self._facts[r.id].kernel_index].target == target]
            out = [trial for trial in open_trials if trial.target_key == key_of(target)]
            # Where the budget goes depends on all of a device's kernels.
            if all(r.state in _ENDED for r in own) or any(t.task_id is None for t in out):
                continue
            compiles = any(kernel.compiles for kernel in kernels if kernel.target == target)
            view, ids = replace(job, target=target, compiles=compiles), {row.id for row in own}
            plan = CaptureBudget(
                self._request,
                job.elapsed_s,
                spent,
                self._facts,
                own,
                [task for task in active if task.id in ids],
                self._confirmations_s,
                timers=max(1, self._registry.targets().count(target)),
                is_host=target.kind == "cpu",
                twins=sum(row.twins for row in states),
            )
            if not (workers := self._registry.capacity(view)):
                waits.append(self._registry.why_unserved(view, ""))
                if self._registry.fixed:
                    return self._abandon(job, own, waits[-1])
            if self._give_up(own) or self._fill(job, target, plan, out, max(1, workers)):
                return True
        explain(self._database, job, next(iter(waits), ""))
        return False

    def _find_target(
        self, job: Job, index: int, open_trials: Sequence[Trial], waits: list[str]
    ) -> bool:
        """Has a worker read a kernel. The first that can ties the kernel to its device."""
        own, device, time_s = job.for_kernel(index), self._request.device, self._request.time_s
        suitable = self._registry.suitable(own, device)
        out = [t for t in open_trials if t.kernel_index == index]
        late = bool(time_s and job.elapsed_s >= time_s)
        if not late and any(t.target_key == key_of(one) for t in out for one in suitable):
            return False
        reason = f"{OUT_OF_BUDGET} it was read." * late
        if not suitable:
            reason = next(iter(own.declined.values()), self._registry.why_unserved(own, device))
            excluded = device and self._registry.suitable(replace(own, device_kinds=()), device)
            if not (late or excluded or own.declined or self._registry.fixed):
                waits.append(f"{self._request.kernels[index].name}: {reason}")
                return False
        with self._database.write() as connection:
            now = jobs.load(connection, job.id)
            if not now.state.is_open or _standing(now, index) != _standing(job, index):
                return False
            trials.drop(connection, job.id, kernel_index=index)
            if reason:
                jobs.fail_kernel(connection, job.id, index, reason)
            else:
                trial = Trial(job.id, TrialKind.DESCRIBE, key_of(suitable[0]), kernel_index=index)
                trials.enqueue(connection, [trial])
        return True

    def _fill(
        self, job: Job, target: Target, plan: CaptureBudget, out: Sequence[Trial], workers: int
    ) -> bool:
        request, sizer = self._request, self._sizer(workers)
        queued = [trial for trial in out if trial.state == trials.QUEUED]
        busy = Counter(trial.task_id for trial in out if trial.task_id)
        searching = {task.id: task for task in plan.active if task.state is TaskState.SEARCHING}
        idle = [task for task in searching.values() if task.id not in busy]
        waiting = [row.id for row in plan.states if row.state == TaskState.WAITING]
        if len(queued) >= sizer.low_water and not plan.is_over:
            return False
        with self._database.read() as connection:
            blocked = conflicts.blocking(connection, job.id) if waiting else {}
        free = [number for number in waiting if number not in blocked]
        # Stored results cost nothing, count as trials, and show what their shapes take.
        stored = [number for number in free if self._facts[number].has_results][:_BEGUN_AT_ONCE]
        if not plan.is_over and [n for n in stored if self._begin(target, n)]:
            return True
        if plan.is_over or plan.trials_left == 0:
            return self._wind_down(target, plan, out, waiting, idle)
        searched = [task for task in idle if plan.is_searched(task)]
        if self._conclude(target, plan, filter(plan.need_not_wait, searched)):
            return True
        size = sizer.round_size(max(1, len(searching) + len(waiting)), request.trial_limit)
        if request.total_trials:
            size = max(budget.MIN_ROUND, min(size, request.total_trials // 16))
        size = min(size, plan.trials_left or size)
        for number in plan.ranked(free, busy):
            task = searching.get(number) or self._task(number)
            if number in busy:
                if not task.tried or task.tried + busy[number] >= (task.planned or float("inf")):
                    continue
                if queued and not sizer.overlaps(len(queued)):
                    if request.is_campaign and task.rounds:
                        return False  # Its trials are worth more than those of the tasks behind it.
                    continue
            allowance = Allowance(plan.trials_left, plan.can_confirm(task))
            if self._search(target, task, size, allowance):
                return True
        return len(out) < plan.timers and self._conclude(target, plan, searched if out else idle)

    def _conclude(self, target: Target, plan: CaptureBudget, ended: Iterable[Task]) -> bool:
        return any(
            self._search(target, task, 0, Allowance(0, plan.can_confirm(task)))
            for task in plan.by_worth(ended)
        )

    def _wind_down(
        self,
        target: Target,
        plan: CaptureBudget,
        out: Sequence[Trial],
        waiting: Sequence[int],
        idle: Sequence[Task],
    ) -> bool:
        """Confirms the shapes that save most first, and none far ahead of the clock."""
        late = [t.id for t in out if t.state == trials.QUEUED and t.kind is TrialKind.SEARCH]
        # Confirming may take less than was kept for it, so those that wait are not yet given up.
        passed_over = () if plan.active else waiting
        if (late and plan.is_over) or passed_over:
            answered = [number for number in passed_over if self._facts[number].is_confirmed]
            with self._database.write() as connection:
                trials.drop_queued(connection, late)
                captures.end_waiting(connection, answered, TaskState.DONE, "")
                captures.end_waiting(connection, passed_over, TaskState.DONE, PASSED_OVER)
            return True
        if plan.is_over and sum(trial.kind is TrialKind.CONFIRM for trial in out) >= plan.timers:
            return False
        return self._conclude(target, plan, idle)

    def _task(self, number: int) -> Task:
        with self._database.read() as connection:
            return tasks.load(connection, number)

    def _begin(self, target: Target, number: int) -> bool:
        return self._search(target, self._task(number), 1, Allowance())

    def _give_up(self, states: Sequence[Any]) -> bool:
        """Spares the budget the other shapes of a kernel that cannot be replayed."""
        by_kernel: dict[int, list[Any]] = {}
        for row in states:
            by_kernel.setdefault(self._facts[row.id].kernel_index, []).append(row)
        for rows in by_kernel.values():
            failed = [row.message for row in rows if row.state == TaskState.FAILED]
            left = [row.id for row in rows if row.state == TaskState.WAITING]
            if left and len(failed) >= _MAX_FAILED and not any(row.best_ns for row in rows):
                message = f"Given up after {len(failed)} of its shapes failed. {failed[0]}"
                with self._database.write() as connection:
                    captures.end_waiting(connection, left, TaskState.FAILED, message)
                return True
        return False

    def _abandon(self, job: Job, states: Sequence[Any], reason: str) -> bool:
        with self._database.write() as connection:
            for row in states:
                if row.state not in _ENDED:
                    trials.drop(connection, job.id, task=row.id)
                    tasks.update(connection, row.id, state=TaskState.FAILED, message=reason)
        return True

    def _finish(self, job: Job, states: Sequence[Any]) -> bool:
        """It has failed only if every kernel has."""
        if any(row.state == TaskState.DONE for row in states):
            return finish(self._database, job.id, JobState.DONE, "")
        kernels = job.kernels or ()
        errors = {self._facts[row.id].kernel_index: row.message for row in reversed(states)}
        names: dict[str, list[str]] = {}
        for index, kernel in enumerate(kernels):
            names.setdefault(kernel.error or errors[index], []).append(kernel.name)
        lines = (f"{', '.join(own):.200}: {error:.1000}" for error, own in names.items())
        return finish(self._database, job.id, JobState.FAILED, "\n".join(lines))


def _standing(job: Job, index: int) -> object:
    return job.kernels and job.kernels[index]

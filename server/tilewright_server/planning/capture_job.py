"""Plans a capture's job: finds each kernel its device, and keeps each device's queue filled."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from tilewright_core.job import OUT_OF_BUDGET, JobState, TaskState
from tilewright_core.target import Target, key_of
from tilewright_core.trial import TrialKind
from tilewright_core.trial_budget import trials_left
from tilewright_db.queue import jobs, tasks, trials
from tilewright_db.queue.jobs import Job
from tilewright_db.queue.tasks import Task
from tilewright_db.queue.trials import Trial
from tilewright_server.planning import budget
from tilewright_server.planning.capture_budget import CaptureBudget
from tilewright_server.planning.deadline import TAKING_UP, Deadline, is_resuming
from tilewright_server.planning.search import Allowance
from tilewright_server.planning.steps import Steps
from tilewright_server.scheduling.private_files import LOST, PrivateFiles
from tilewright_server.scheduling.worker_registry import WorkerRegistry

_MAX_FAILED = 5
"""A kernel is given up when this many of its shapes have failed, and none has been timed."""
_BEGUN_AT_ONCE = 50


class CaptureJob:
    spare: int | None = 0
    """It is planned at every lease."""

    def __init__(self, steps: Steps, registry: WorkerRegistry, private: PrivateFiles) -> None:
        self._steps, self._registry, self._private = steps, registry, private
        self._job, self._request, self._agenda = steps.job, steps.job.request, steps.agenda
        self._plans: dict[Target, CaptureBudget] = {}
        self._failures: dict[int | None, list[str]] = {}
        """For the kernels that have no time yet."""
        self._timed: set[int | None] = set()
        self._agenda.watchers.append(self._note)

    def _note(self, before: Task | None, task: Task) -> None:
        index = task.kernel_index
        target = (self._steps.now.kernels or ())[index or 0].target
        assert target, "a kernel has tasks only once it is tied to a device"
        if target not in self._plans:
            deadline = Deadline(self._request, self._agenda, target)
            self._plans[target] = CaptureBudget(self._request, self._agenda, deadline)
        self._plans[target].note(before, task)
        if task.best_ns:
            self._timed.add(index)
            self._failures.pop(index, None)
        is_new = not before or before.state is not task.state
        if task.state is TaskState.FAILED and is_new and index not in self._timed:
            self._failures.setdefault(index, []).append(task.message)

    def step(self, job: Job) -> bool:
        """Says whether anything changed."""
        kernels, waits = job.kernels or (), list[str]()
        if not self._private.has_all(job.id, [kernel.bundle for kernel in kernels]):
            return self._job.finish(JobState.INTERRUPTED, LOST)
        unread = [i for i, kernel in enumerate(kernels) if not (kernel.target or kernel.error)]
        if [i for i in unread if self._find_target(job, i, waits)]:
            return True
        if not (unread or self._agenda.unfinished):
            return self._finish(job)
        if self._give_up():
            return True
        for target, plan in self._plans.items():
            deadline, key = plan.deadline, key_of(target)
            out = [group for group in self._agenda.open_trials if group.target_key == key]
            # Where the budget goes depends on all of a device's kernels.
            if not (deadline.active or deadline.waiting) or any(g.task_id is None for g in out):
                continue
            compiles = any(kernel.compiles for kernel in kernels if kernel.target == target)
            view = replace(job, target=target, compiles=compiles)
            deadline.elapsed_s = job.elapsed_s
            deadline.timers = max(1, self._registry.targets().count(target))
            if not (workers := self._registry.capacity(view)):
                waits.append(self._registry.why_unserved(view, ""))
                if self._registry.fixed:
                    return self._abandon(deadline, waits[-1])
            if self._fill(plan, out, max(1, workers)):
                return True
        self._job.explain(job, next(iter(waits), ""))
        return False

    def _find_target(self, job: Job, index: int, waits: list[str]) -> bool:
        """Has a worker read a kernel. The first that can ties the kernel to its device."""
        own, device, time_s = job.for_kernel(index), self._request.device, self._request.time_s
        suitable = self._registry.suitable(own, device)
        out = [t for t in self._agenda.open_trials if t.kernel_index == index]
        late = bool(time_s and job.elapsed_s >= time_s) and not is_resuming(job, time_s)
        if not late and any(t.target_key == key_of(one) for t in out for one in suitable):
            return False
        reason = f"{OUT_OF_BUDGET} it was read." * late
        if not suitable:
            reason = next(iter(own.declined.values()), self._registry.why_unserved(own, device))
            excluded = device and self._registry.suitable(replace(own, device_kinds=()), device)
            if not (late or excluded or own.declined or self._registry.fixed):
                waits.append(f"{self._request.kernels[index].name}: {reason}")
                return False
        with self._job.write() as connection:
            if _standing(jobs.load(connection, job.id), index) != _standing(job, index):
                return False
            trials.drop(connection, job.id, kernel_index=index)
            if reason:
                jobs.fail_kernel(connection, job.id, index, reason)
            else:
                trial = Trial(job.id, TrialKind.DESCRIBE, key_of(suitable[0]), kernel_index=index)
                trials.enqueue(connection, [trial])
        return True

    def _spent(self, elapsed_s: float) -> tuple[float, int | None]:
        """The share of the budget that is spent, and the trials that are left, on all devices."""
        agenda, time_s, total = self._agenda, self._request.time_s, self._request.total_trials
        spent = agenda.tried + sum(agenda.choosing.values())
        spent += sum(group.trials for group in agenda.open_trials if group.kind == TrialKind.SEARCH)
        used = max(elapsed_s / time_s if time_s else 0, spent / total if total else 0)
        return used, None if total is None else max(0, trials_left(total, spent, agenda.twins))

    def _fill(self, plan: CaptureBudget, out: list[trials.Open], workers: int) -> bool:
        request, agenda, steps, deadline = self._request, self._agenda, self._steps, plan.deadline
        if is_resuming(steps.now, request.time_s) and self._take_up(plan):
            return True
        if deadline.is_over:
            return deadline.wind_down(steps)
        sizer, (used, left) = steps.sizer(workers), self._spent(deadline.elapsed_s)
        choosing = sum(count for n, count in agenda.choosing.items() if n in deadline.active)
        coming = choosing + sum(group.trials for group in out if group.state == trials.QUEUED)
        if coming >= sizer.low_water:
            return False
        # Stored results take no trial, count as trials, and show what their shapes take.
        if (left is not None or used < TAKING_UP) and self._take_up(plan):
            return True
        if left == 0:
            return deadline.wind_down(steps)
        if self._conclude(deadline, plan.searched, only_pressing=True):
            return True
        if not steps.may_choose:
            return False
        shapes = len(deadline.active) + len(deadline.waiting)
        size = sizer.round_size(shapes, request.trial_limit)
        if request.total_trials:
            size = max(budget.MIN_ROUND, min(size, request.total_trials // 16))
        hurried, size = sizer.is_hurried(size, coming - choosing), min(size, left or size)
        for task in map(agenda.tasks.__getitem__, plan.ranked(used)):
            if task.id in agenda.out:
                if not agenda.can_overlap(task):
                    continue
                if coming and not sizer.overlaps(coming):
                    if request.is_campaign and task.rounds:
                        return False  # Its trials are worth more than those of the tasks behind it.
                    continue
            if steps.take(task.id, Allowance(size, left, deadline.can_confirm(task), hurried)):
                return True
        busy = choosing + sum(group.trials for group in out)
        ended = plan.searched if busy else deadline.active
        return busy < deadline.timers and self._conclude(deadline, ended)

    def _take_up(self, plan: CaptureBudget) -> bool:
        stored = list(islice(plan.stored, _BEGUN_AT_ONCE))
        return bool([number for number in stored if self._steps.take(number, Allowance(1))])

    def _conclude(
        self, deadline: Deadline, ended: Iterable[int], only_pressing: bool = False
    ) -> bool:
        return any(
            deadline.conclude(self._steps, task)
            for task in map(self._agenda.tasks.__getitem__, ended)
            if not only_pressing or deadline.need_not_wait(task)
        )

    def _give_up(self) -> bool:
        """Spares the budget the other shapes of a kernel that cannot be replayed."""
        for index, failed in self._failures.items():
            if len(failed) >= _MAX_FAILED:
                own = (task for task in self._agenda.tasks.values() if task.kernel_index == index)
                left = [task.id for task in own if task.state is TaskState.WAITING]
                message = f"Given up after {len(failed)} of its shapes failed. {failed[0]}"
                self._agenda.end(left, TaskState.FAILED, message)
                del self._failures[index]
                return True
        return False

    def _abandon(self, deadline: Deadline, reason: str) -> bool:
        left = [*deadline.active, *deadline.waiting]
        self._steps.abandon(deadline.active)
        with self._job.write() as connection:
            for number in left:
                if number in self._agenda.out:
                    trials.drop(connection, self._job.id, task=number)
            tasks.update_open(connection, left, state=TaskState.FAILED, message=reason)
        self._agenda.touch(left)
        return True

    def _finish(self, job: Job) -> bool:
        """It has failed only if every kernel has."""
        ended = self._agenda.tasks.values()
        if any(task.state is TaskState.DONE for task in ended):
            return self._job.finish(JobState.DONE, "")
        errors = {task.kernel_index: task.message for task in reversed(ended)}
        names: dict[str, list[str]] = {}
        for index, kernel in enumerate(job.kernels or ()):
            names.setdefault(kernel.error or errors[index], []).append(kernel.name)
        lines = (f"{', '.join(own):.200}: {error:.1000}" for error, own in names.items())
        return self._job.finish(JobState.FAILED, "\n".join(lines))


def _standing(job: Job, index: int) -> object:
    return job.kernels and job.kernels[index]

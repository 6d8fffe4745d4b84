"""Plans a job for one kernel: finds it a device, and keeps that device's queue filled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from tilewright_core.job import EACH_DEVICE, JobState, TaskState
from tilewright_core.shape_runs import briefly
from tilewright_core.target import Target, key_of
from tilewright_core.trial import TrialKind
from tilewright_core.trial_budget import Stop, trials_left
from tilewright_db.queue import jobs, trials
from tilewright_db.queue.jobs import Job
from tilewright_db.queue.tasks import Task
from tilewright_db.queue.trials import Trial
from tilewright_server.planning import budget
from tilewright_server.planning.agenda import is_searched
from tilewright_server.planning.deadline import TAKING_UP, Deadline, is_resuming
from tilewright_server.planning.ranking import Ranking
from tilewright_server.planning.round_size import ROUND_SIZE, RoundSizer
from tilewright_server.planning.search import Allowance
from tilewright_server.planning.shape_notes import NOT_REACHED, ONLY_DEFAULTS, joined
from tilewright_server.planning.steps import Steps
from tilewright_server.scheduling.worker_registry import WorkerRegistry


class KernelJob:
    def __init__(self, steps: Steps, registry: WorkerRegistry) -> None:
        self._steps, self._registry = steps, registry
        self._job, self._request, self._agenda = steps.job, steps.job.request, steps.agenda
        self.spare: int | None = 0
        """How many leases can be given before its queue may run low; None if none will be."""
        self._untried, self._stored = Ranking(), Ranking()
        """Those that need their default timed, and those that need their results read."""
        self._begun, self._owed, self._searched = Ranking(), Ranking(), Ranking()
        self._has_reused = False
        """Whether some shape may have results, and yet no trial of this job to tell their cost."""
        self._agenda.watchers.append(self._note)

    @cached_property
    def _deadline(self) -> Deadline:
        assert self._steps.now.target, "a job has tasks only once it is tied to a device"
        return Deadline(self._request, self._agenda, self._steps.now.target)

    def _note(self, before: Task | None, task: Task) -> None:
        request, agenda, number = self._request, self._agenda, task.id
        self._deadline.note(before, task)
        searching, busy = task.state is TaskState.SEARCHING, number in agenda.out
        untried = agenda.is_free(task) or (searching and not (task.tried or busy))
        # A round in flight may bring the gain that the next was expected to. Without a budget, a
        # shape with nothing in flight has the most to learn from, so it goes first.
        weight, key, stored = 0.0, float(busy), False
        if request.is_campaign:
            self._has_reused |= task.reused > 0
            usual_s = (self._has_reused and self._deadline.trial_s) or 1.0
            gain = budget.expected_improvement(task, request, usual_s)
            weight, key = task.weight, -gain / (1 + busy)
            stored = agenda.is_free(task) and bool(agenda.facts[number].has_results or task.tried)
        self._untried.put(number, -weight, only_if=untried and not stored)
        self._stored.put(number, -weight, only_if=stored)
        begun = searching and not untried
        self._begun.put(number, key, only_if=begun)
        self._owed.put(number, key, only_if=begun and self._deadline.is_owed(task))
        self._searched.put(number, only_if=begun and not busy and is_searched(task))

    def step(self, now: Job) -> bool:
        """Says whether anything changed."""
        job, request, registry = self._job, self._request, self._registry
        self.spare = 0
        if now.target is None:
            return self._find_target(now)
        if request.device == EACH_DEVICE and now.siblings is None:
            return self._spread(now, now.target)
        workers = registry.capacity(now)
        if registry.fixed and not workers:
            return job.finish(JobState.FAILED, registry.why_unserved(now, ""))
        job.explain(now, "" if workers else registry.why_unserved(now, request.device))
        if not self._agenda.unfinished:
            return self._finish()
        deadline = self._deadline
        if request.time_s:
            deadline.elapsed_s = now.elapsed_s
            deadline.timers = max(1, registry.targets().count(now.target))
            if self._stored and is_resuming(now, request.time_s):
                return self._steps.take(next(iter(self._stored)), Allowance(1))
            if deadline.is_over:
                return deadline.wind_down(self._steps)
        return self._fill(self._steps.sizer(max(workers, 1)))

    def _fill(self, sizer: RoundSizer) -> bool:
        request, agenda, steps = self._request, self._agenda, self._steps
        queued = sum(group.trials for group in agenda.open_trials if group.state == trials.QUEUED)
        coming = queued + sum(agenda.choosing.values())
        self.spare = coming - sizer.low_water + 1
        if len(agenda.blocked) == agenda.unfinished:
            self.spare = None  # Its queue is empty, but no lease changes that.
        if coming >= sizer.low_water:
            return False
        size = self._round_size(sizer)
        if size and not steps.may_choose:
            self.spare = sizer.workers // ROUND_SIZE  # A round that is chosen wakes the planner.
            order = self._without_rounds(is_idle=not queued)
        else:
            order = self._in_order(size)
        hurried = sizer.is_hurried(size, queued)
        for task in map(agenda.tasks.__getitem__, order):
            if task.id in agenda.out:
                if coming and not sizer.overlaps(coming):
                    if request.is_campaign and size and task.rounds:
                        return False  # Its trials are worth more than those of the tasks behind it.
                    continue
                if not (size and agenda.can_overlap(task)):
                    continue
            count = size if task.tried else max(size, 1)  # A trial was set aside for its default.
            confirms = self._deadline.can_confirm(task)
            if steps.take(task.id, Allowance(count, None, confirms, hurried)):
                return True
        return False

    def _round_size(self, sizer: RoundSizer) -> int:
        """0 when a campaign's trials are spent."""
        request, agenda = self._request, self._agenda
        size = sizer.round_size(agenda.unfinished, request.trial_limit)
        if request.is_campaign:
            size = budget.round_size(size, request, self._deadline.trial_s, sizer.workers)
        if request.total_trials is None:
            return size
        # One trial is set aside for the default of each shape that has not had it.
        left = trials_left(request.total_trials, agenda.tried + agenda.untried, agenda.twins)
        left -= sum(group.trials for group in agenda.open_trials if group.in_round)
        return max(0, min(size, left - sum(agenda.choosing.values())))

    def _in_order(self, size: int) -> Iterator[int]:
        request, agenda, deadline = self._request, self._agenda, self._deadline
        if not request.is_campaign:
            for number in self._begun:
                if number in agenda.out:
                    break
                yield number
            yield from self._untried
            yield from self._begun
            return
        yield from self._untried  # Every shape gets its default timed, and so has an answer.
        if request.total_trials or deadline.elapsed_s < TAKING_UP * (request.time_s or 0):
            yield from self._stored
        # What a shape is worth depends on its default's time, so the trials wait for all.
        if request.total_trials and size and not all(agenda.tasks[n].tried for n in agenda.out):
            return
        yield from self._begun if deadline.has_room or not size else self._owed
        yield from self._stored

    def _without_rounds(self, is_idle: bool) -> Iterator[int]:
        """What can be done while every planner is busy."""
        yield from self._searched
        if is_idle or self._request.is_campaign:
            yield from self._untried

    def _finish(self) -> bool:
        agenda = self._agenda
        failed = (task for task in agenda.tasks.values() if task.state is TaskState.FAILED)
        if first := next(failed, None):
            return self._job.finish(JobState.FAILED, first.message)
        left = [agenda.facts[n].shape for n, t in agenda.tasks.items() if t.message == NOT_REACHED]
        message = (
            f"The budget left out {len(left):,} of {len(agenda.tasks):,} shapes: {briefly(left)}. "
            "The same command goes on with those."
        )
        return self._job.finish(JobState.DONE, joined(message if left else "", self._unsearched()))

    def _unsearched(self) -> str:
        """A default that was never challenged must not pass for a winner."""
        timed = [task for task in self._agenda.tasks.values() if task.tried]
        if any(task.stopped == Stop.BUDGET for task in timed) and all(t.tried == 1 for t in timed):
            return ONLY_DEFAULTS
        return ""

    def _find_target(self, now: Job) -> bool:
        """Has a worker read the kernel. The first that can ties the job to its device."""
        job, device, registry = self._job, self._request.device, self._registry
        suitable, out = registry.suitable(now, device), self._agenda.open_trials
        if any(group.target_key == key_of(target) for group in out for target in suitable):
            return False
        if not suitable and (now.declined or registry.fixed):
            reason = next(iter(now.declined.values()), registry.why_unserved(now, device))
            if not (device or registry.fixed):
                reason += (
                    " If it needs a kind of worker that is not running, name it with --device."
                )
            return job.finish(JobState.FAILED, reason)
        if not suitable:
            job.explain(now, registry.why_unserved(now, device))
            return False
        with job.write() as connection:
            if jobs.load(connection, job.id).target is None:
                jobs.update(connection, job.id, message="")
                trials.drop(connection, job.id)
                trials.enqueue(connection, [Trial(job.id, TrialKind.DESCRIBE, key_of(suitable[0]))])
        return True

    def _spread(self, now: Job, target: Target) -> bool:
        """Begins the same job on every other model, since times never compare across models."""
        job, request = self._job, self._request
        models = dict.fromkeys(other.device for other in self._registry.suitable(now, EACH_DEVICE))
        with job.write() as connection:
            shared = jobs.is_shared(connection, job.id)
            siblings = [
                jobs.submit(connection, replace(request, device=model), job.owner, shared).job
                for model in models
                if model != target.device
            ]
            jobs.update(connection, job.id, siblings=siblings)
        return True

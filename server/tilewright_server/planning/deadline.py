"""Keeps the shapes on one device within `--time`, their confirmations included."""

from dataclasses import dataclass

from tilewright_core.job import JobRequest, TaskState
from tilewright_core.target import Target, key_of
from tilewright_core.trial import TrialKind
from tilewright_core.trial_budget import Stop
from tilewright_db.queue import conflicts, trials
from tilewright_db.queue.jobs import Job
from tilewright_db.queue.tasks import Task
from tilewright_server.planning import shape_notes
from tilewright_server.planning.agenda import Agenda, is_searched
from tilewright_server.planning.owned_job import OwnedJob
from tilewright_server.planning.ranking import Ranking
from tilewright_server.planning.search import Allowance
from tilewright_server.planning.steps import Steps

CONFIRMATION_TRIALS = 6
"""Confirming a shape takes about as long as this many of its trials."""
TAKING_UP = 0.25
"""After this share of `--time`, a shape's stored results are read only when its turn comes."""
_MAX_RESERVE = 0.4
_DEFAULTS_RESERVE, _AMPLE_DEFAULTS_RESERVE = 0.1, 0.3
"""The most that is kept for confirming shapes that have timed nothing but their default: while
others have not even that, and once all have. The difference is added to `_MAX_RESERVE`."""
_CHEAP = 0.02
_GRACE, _GRACE_S = 0.03, 8.0
"""Confirmations may end this much late, since a search is worth nothing without one."""
_MAX_PLANNED_GRACE = 0.1
_HOST_CONFIRMATION_S, _DEVICE_CONFIRMATION_S = 2.0, 5.0
"""What one takes beside its trials' worth, until one has been seen. Fresh processes take most.
Too high a guess leaves shapes unsearched. On an H200, whole ones took 5 to 23 s."""
_ENDED_ONE_BY_ONE = 100


@dataclass
class _Mean:
    total: float = 0.0
    count: int = 0

    def add(self, total: float, count: int) -> None:
        self.total += total
        self.count += count

    def otherwise(self, guess: float) -> float:
        return self.total / self.count if self.count else guess


class Deadline:
    """With no `--time` it is never over, and confirms everything."""

    def __init__(self, request: JobRequest, agenda: Agenda, target: Target) -> None:
        self._request, self._time_s, self._agenda = request, request.time_s, agenda
        self._target_key = key_of(target)
        self._fixed_s = _HOST_CONFIRMATION_S if target.kind == "cpu" else _DEVICE_CONFIRMATION_S
        self.elapsed_s, self.timers = 0.0, 1
        """The planner sets both before each step."""
        self.waiting: set[int] = set()
        self.active = Ranking()
        """Those that have begun and not ended; first, that whose confirmation is worth most."""
        self._trials, self._contests, self._defaults = _Mean(), _Mean(), _Mean()
        self._owed = self._plain = 0
        self._confirmed: dict[int, float] = {}
        self._confirmed_worth = 0.0
        self._has_skipped = False
        """Whether a shape has ended without its confirmation."""

    def note(self, before: Task | None, task: Task) -> None:
        for one, sign in ((before, -1), (task, 1)):
            if one:
                self._trials.add(sign * one.spent_s, sign * (one.tried - one.reused))
            if one and _is_active(one):
                self._owed += sign * self.is_owed(one)
                self._plain += sign * (one.tried == 1 and self._needs_only_its_default(one))
        self._has_skipped |= shape_notes.NOT_CONFIRMED in task.message
        (self.waiting.add if task.state is TaskState.WAITING else self.waiting.discard)(task.id)
        self.active.put(task.id, -self._worth(task), only_if=_is_active(task))
        if (took_s := self._agenda.confirmations_s.pop(task.id, None)) is not None:
            (self._contests if task.tried > 1 else self._defaults).add(took_s, 1)
        if took_s is not None or task.state is TaskState.CONFIRMING:
            self._confirmed_worth += self._worth(task) - self._confirmed.get(task.id, 0.0)
            self._confirmed[task.id] = self._worth(task)

    @property
    def trial_s(self) -> float:
        return max(0.0, self._trials.otherwise(0.0))

    @property
    def _contest_s(self) -> float:
        """What confirming a shape with challengers takes."""
        return self._contests.otherwise(self._fixed_s + CONFIRMATION_TRIALS * self.trial_s)

    @property
    def _default_s(self) -> float:
        return self._defaults.otherwise(min(self._contest_s, 2 * self.trial_s))

    def _stands(self, task: Task) -> bool:
        """Whether it has added nothing to an answer that was confirmed before."""
        is_confirmed = self._agenda.facts[task.id].is_confirmed
        return is_confirmed and task.tried == task.reused and not task.rounds

    def is_owed(self, task: Task) -> bool:
        """Whether it has challengers to confirm."""
        return bool(task.rounds or task.tried > 1) and not self._stands(task)

    def _needs_only_its_default(self, task: Task) -> bool:
        return not (self.is_owed(task) or self._stands(task))

    def _confirmation_s(self, task: Task) -> float:
        if self._stands(task):
            return 0.0
        return self._contest_s if self.is_owed(task) else self._default_s

    @property
    def _owed_s(self) -> float:
        return -(-self._owed // self.timers) * self._contest_s

    @property
    def _plain_s(self) -> float:
        return self._plain * self._default_s / self.timers

    def _worth(self, task: Task) -> float:
        """Of a confirmation: the time that it saves, and a little for the time that it covers."""
        best_ns = task.best_ns or 0.0
        saved_ns = 1.01 * (task.default_ns or best_ns) - best_ns
        if self._request.weights or self._request.kernels:
            return task.weight * saved_ns
        return round(saved_ns / (task.default_ns or best_ns or 1.0), 9)

    @property
    def is_over(self) -> bool:
        """Whether what is left of the time is needed for confirming."""
        if not (time_s := self._time_s):
            return False
        is_thin = self.waiting or self._request.kernels
        share = _DEFAULTS_RESERVE if is_thin else _AMPLE_DEFAULTS_RESERVE
        reserve_s = self._owed_s + min(self._plain_s, share * time_s)
        most_s = (_MAX_RESERVE + share - _DEFAULTS_RESERVE) * time_s
        return self.elapsed_s + min(reserve_s, most_s) >= time_s

    @property
    def has_room(self) -> bool:
        """Whether there will be time to confirm the challengers of one more shape."""
        if not (time_s := self._time_s) or self._owed < self.timers:
            return True
        room_s = min(_MAX_RESERVE * time_s, time_s - self.elapsed_s)
        room_s += min(_grace_s(time_s), _MAX_PLANNED_GRACE * time_s)
        return (self._owed // self.timers + 1) * self._contest_s <= room_s

    def can_confirm(self, task: Task) -> bool:
        """One that is worth more than all those before it together is confirmed however late."""
        if not (time_s := self._time_s):
            return True
        late_s = self.elapsed_s + self._confirmation_s(task) - time_s
        # A lone default loses little without one, so it runs late only as the last of a few.
        is_few = self._plain <= CONFIRMATION_TRIALS * self.timers
        is_last = is_few and not (self.waiting or self._has_skipped)
        if late_s <= (_grace_s(time_s) if self.is_owed(task) or is_last else 0.0):
            return True
        return self._worth(task) > self._confirmed_worth

    def need_not_wait(self, task: Task) -> bool:
        """Whether its confirmation cannot take the time of one that is worth more."""
        time_s = self._time_s
        if not time_s or self._confirmation_s(task) <= _CHEAP * time_s * self.timers:
            return True
        return self.active.key(task.id) <= self.active.key(next(iter(self.active)))

    def conclude(self, steps: Steps, task: Task) -> bool:
        """Ends a search, unless it has trials out."""
        is_idle = task.state is TaskState.SEARCHING and task.id not in self._agenda.out
        return is_idle and steps.take(task.id, Allowance(0, 0, self.can_confirm(task)))

    def wind_down(self, steps: Steps) -> bool:
        """Confirms the shapes that save most first, and none far ahead of the clock."""
        agenda, is_over = self._agenda, self.is_over
        out = [group for group in agenda.open_trials if group.target_key == self._target_key]
        if is_over and steps.abandon(self.active):
            return True
        if is_over and any(g.state == trials.QUEUED and g.kind == TrialKind.SEARCH for g in out):
            with steps.job.write() as connection:
                trials.drop_queued_searches(connection, steps.job.id, self._target_key)
            return True
        if not self.active:
            # Confirming may take less than was kept for it, so those that wait are given up last.
            return self._pass_over(steps.job)
        confirming = sum(group.trials for group in out if group.kind == TrialKind.CONFIRM)
        if is_over and confirming >= self.timers:
            return False
        is_late = self._time_s and self.elapsed_s + self._default_s > self._time_s
        if is_over and is_late and self._end_unconfirmed():
            return True
        return any(self.conclude(steps, agenda.tasks[number]) for number in self.active)

    def _end_unconfirmed(self) -> bool:
        """A look at the results of each of thousands would take longer than the grace."""
        agenda, ends = self._agenda, dict[tuple[str, str], list[int]]()
        if len(self.active) <= _ENDED_ONE_BY_ONE + len(agenda.out):
            return False
        idle = [agenda.tasks[number] for number in self.active if number not in agenda.out]
        if idle and self.is_owed(idle[0]) and self.can_confirm(idle[0]):
            return False
        for task in idle[1:]:
            if not (self.is_owed(task) and self.can_confirm(task)):
                cut_short = task.tried and self._request.stops_early and not is_searched(task)
                stop = Stop.BUDGET if cut_short else task.stopped
                ends.setdefault((self._note_on(task), stop), []).append(task.id)
        for (message, stop), numbers in ends.items():
            agenda.end(numbers, TaskState.DONE, message, stopped=stop)
        return bool(ends)

    def _note_on(self, task: Task) -> str:
        if not task.tried:
            return shape_notes.not_reached(self._request)
        if self._stands(task):
            return ""
        if not task.best_ns:
            return shape_notes.NONE_WORKED
        return shape_notes.NOT_CONFIRMED

    def _pass_over(self, job: OwnedJob) -> bool:
        agenda, ends = self._agenda, dict[str, list[int]]()
        with job.database.read() as connection:
            rivals = conflicts.blocking(connection, job.id)
        for number in self.waiting:
            facts, message = agenda.facts[number], shape_notes.not_reached(self._request)
            if self._request.kernels:
                message = "" if facts.is_confirmed else message
            elif rival := rivals.get(number):
                message = f"Time ran out waiting for {conflicts.naming(rival)}"
            elif facts.has_answer:
                message = shape_notes.NOT_REVISITED
            ends.setdefault(message, []).append(number)
        for message, numbers in ends.items():
            agenda.end(numbers, TaskState.DONE, message)
        return bool(ends)


def is_resuming(job: Job, time_s: float | None) -> bool:
    """Whether an interrupted job's rerun is still to read the stored results before all else.

    It does so even with no time left, or what the earlier job found would go unconfirmed.
    """
    if not (time_s and job.carried_s):
        return False
    left_s = max(0.0, time_s - job.carried_s) + _grace_s(time_s)
    return job.elapsed_s - job.carried_s < min(TAKING_UP * time_s, left_s)


def _is_active(task: Task) -> bool:
    return task.state in (TaskState.SEARCHING, TaskState.CONFIRMING)


def _grace_s(time_s: float) -> float:
    return max(_GRACE * time_s, _GRACE_S)

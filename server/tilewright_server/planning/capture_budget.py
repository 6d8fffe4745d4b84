"""Shares a budget between a capture's shapes, which may be far more than it can reach.

The first quarter goes to timing defaults, the likely costliest first, which shows where the program
spends its time. Rounds then go where calls times time saved is largest, to no more shapes than
there will be time to confirm.
"""

import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilewright_core.job import JobRequest, TaskState
from tilewright_core.savings import ShapeCost, estimated_ns
from tilewright_core.trial_budget import trials_left
from tilewright_db.queue.captures import TaskFacts
from tilewright_db.queue.tasks import Task
from tilewright_server.planning import budget
from tilewright_server.planning.round_size import ROUND_SIZE

_SURVEY = 0.25
_PROBES = 0.5
"""Up to this share of the budget, a kernel of which nothing is known gets one shape timed."""
_DEFAULTS_RESERVE = 0.1
"""The most that is kept for confirming shapes that have timed nothing but their default."""
_CHEAP = 0.02
_FAR_BEHIND = 4
"""A builder stands idle sooner than take up a shape that is worth this many times less."""
_GRACE, _GRACE_S = 0.03, 10.0
"""Confirmations may end this much late, since a search is worth nothing without one."""
_HOST_CONFIRMATION_S, _DEVICE_CONFIRMATION_S = 2.0, 15.0
"""Until one has been seen. On an accelerator, its fresh processes take most of that."""


@dataclass
class CaptureBudget:
    """A view of one device's tasks as they stand now."""

    request: JobRequest
    elapsed_s: float
    spent: int
    """Trials, on all devices, with those that are out."""
    facts: Mapping[int, TaskFacts]
    states: Sequence[Any]
    """As `captures.states` gives them."""
    active: Sequence[Task]
    confirmations_s: Mapping[int, float]
    timers: int
    is_host: bool
    twins: int = 0
    """On all devices."""

    @cached_property
    def trials_left(self) -> int | None:
        total = self.request.total_trials
        return None if total is None else max(0, trials_left(total, self.spent, self.twins))

    @cached_property
    def _used(self) -> float:
        time_s, total = self.request.time_s, self.request.total_trials
        return max(self.elapsed_s / time_s if time_s else 0, self.spent / total if total else 0)

    @cached_property
    def trial_s(self) -> float:
        fresh = sum(task.tried - task.reused for task in self.active)
        return sum(task.spent_s for task in self.active) / max(1, fresh)

    @cached_property
    def _contest_s(self) -> float:
        """What confirming a shape with challengers takes."""
        known = self.confirmations_s
        if seen := [known[row.id] for row in self.states if row.id in known and row.tried > 1]:
            return statistics.fmean(seen)
        fixed_s = _HOST_CONFIRMATION_S if self.is_host else _DEVICE_CONFIRMATION_S
        return fixed_s + budget.CONFIRMATION_TRIALS * self.trial_s

    def _confirmation_s(self, task: Task) -> float:
        if task.tried == task.reused and not task.rounds and self.facts[task.id].is_confirmed:
            return 0.0
        if task.tried > 1 or task.rounds:
            return self._contest_s
        return min(self._contest_s, 2 * self.trial_s)

    @cached_property
    def _owed_s(self) -> float:
        """For confirming the shapes that have challengers."""
        return sum(map(self._confirmation_s, filter(self._is_owed, self.active))) / self.timers

    def _is_owed(self, task: Task) -> bool:
        return bool(task.rounds or (task.tried > 1 and self._confirmation_s(task)))

    @cached_property
    def is_over(self) -> bool:
        """Whether what is left of the time is needed for confirming."""
        if not (time_s := self.request.time_s):
            return False
        plain = (task for task in self.active if task.tried == 1 and not task.rounds)
        plain_s = sum(map(self._confirmation_s, plain)) / self.timers
        reserve_s = self._owed_s + min(plain_s, _DEFAULTS_RESERVE * time_s)
        return self.elapsed_s + min(reserve_s, budget.MAX_RESERVE * time_s) >= time_s

    def _worth(self, one: Any) -> float:
        """Of a confirmation: the time that it saves, and a little for the time that it covers."""
        best_ns = one.best_ns or 0.0
        return self.facts[one.id].calls * float(1.01 * (one.default_ns or best_ns) - best_ns)

    def by_worth(self, tasks: Iterable[Task]) -> list[Task]:
        return sorted(tasks, key=self._worth, reverse=True)

    def can_confirm(self, task: Task) -> bool:
        """One that is worth more than all those before it together is confirmed however late."""
        if not (time_s := self.request.time_s):
            return True
        if self.elapsed_s + self._confirmation_s(task) <= time_s + _grace_s(time_s):
            return True
        begun = (
            row
            for row in self.states
            if row.id in self.confirmations_s or row.state == TaskState.CONFIRMING
        )
        return self._worth(task) > sum(map(self._worth, begun))

    def is_searched(self, task: Task) -> bool:
        if task.planned and trials_left(task.planned, task.tried, task.twins) <= 0:
            return True
        return bool(task.stopped) or task.configs == task.space_size

    def need_not_wait(self, task: Task) -> bool:
        """Whether its confirmation cannot take the time of one that is worth more."""
        time_s = self.request.time_s
        if not time_s or self._confirmation_s(task) <= _CHEAP * time_s * self.timers:
            return True
        return self._worth(task) >= max(map(self._worth, self.active))

    @cached_property
    def _times_ns(self) -> dict[int, float | None]:
        known = [(self.facts[row.id], row.best_ns) for row in self.states]
        costs = [ShapeCost(one.kernel_index, one.calls, one.size, ns) for one, ns in known]
        return dict(zip((row.id for row in self.states), estimated_ns(costs), strict=True))

    def _value(self, number: int, task: Task | None) -> float:
        """What a task's next round should save the program, for each unit of the budget."""
        facts, tried = self.facts[number], task.tried if task else 0
        configs = task.configs if task else 0
        fresh, searched = tried - task.reused if task else 0, max(1, configs - facts.rivals)
        if task and task.gain is not None:
            gain = task.gain + budget.HOPE / searched
        else:
            gain = min(budget.FIRST_GAIN, 2 * budget.HOPE / searched)
        trials = ROUND_SIZE + max(0, facts.rivals - configs)
        if self.request.time_s and fresh <= 1:
            trials += budget.CONFIRMATION_TRIALS
        pace = 1.0
        if self.request.time_s and task and fresh >= budget.MIN_ROUND and task.spent_s:
            pace = task.spent_s / fresh / self.trial_s
        # A shape whose every config has failed so far is no better for its neighbours' times.
        time_ns = task.best_ns if task and tried else self._times_ns[number]
        return facts.calls * (time_ns or 0.0) * gain / (trials * pace)

    def ranked(self, waiting: Collection[int], busy: Collection[int]) -> list[int]:
        """The tasks that may have more trials, the most deserving first."""
        facts = self.facts
        begun = {t.id: t for t in self.active if t.state is TaskState.SEARCHING}
        begun = {n: task for n, task in begun.items() if not self.is_searched(task)}
        untried = [n for n, t in begun.items() if not t.tried and n not in busy]
        heavy_first = sorted(
            [*untried, *waiting], key=lambda n: -facts[n].calls * (facts[n].size or 1.0)
        )
        if not self.request.is_campaign:  # Each gets its trials, and one at a time is cheapest.
            return [*begun, *heavy_first]
        # A list that is left half timed gives no answer.
        first = [n for n, t in begun.items() if 1 < t.configs < facts[n].rivals]
        if self._used < _PROBES:
            seen = {facts[n].kernel_index for n, ns in self._times_ns.items() if ns or n in busy}
            for number in heavy_first:
                if facts[number].kernel_index not in seen:
                    seen.add(facts[number].kernel_index)
                    first.append(number)
        if self._used < _SURVEY:
            first += sorted(heavy_first, key=lambda n: -facts[n].calls * (self._times_ns[n] or 0))
        others = [*begun, *heavy_first]
        if (time_s := self.request.time_s) and self._owed_s:
            room_s = min(budget.MAX_RESERVE * time_s, time_s - self.elapsed_s) + _grace_s(time_s)
            if self._owed_s + self._contest_s / self.timers > room_s:
                others = [n for n, t in begun.items() if self._is_owed(t)]
        values = {number: self._value(number, begun.get(number)) for number in others}
        if len(served := sorted(values[n] for n in others if n in busy)) >= self.timers:
            others = [n for n in others if _FAR_BEHIND * values[n] >= served[-self.timers]]
        # A round in flight may bring the gain that the next was expected to.
        others.sort(key=lambda n: -values[n] / (1 + (n in busy)))
        return list(dict.fromkeys([*first, *others]))


def _grace_s(time_s: float) -> float:
    return max(_GRACE * time_s, _GRACE_S)

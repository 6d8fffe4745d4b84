"""Takes one shape a step further: its default, a round of candidates, or its confirmation."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa

from tilewright_core import sampling
from tilewright_core.codec import to_data
from tilewright_core.errors import InputError
from tilewright_core.history import Observation, Source
from tilewright_core.incumbent import has_met
from tilewright_core.job import Failures, JobRequest, TaskState, tally
from tilewright_core.libraries import still_there
from tilewright_core.recheck import judge
from tilewright_core.target import Target, key_of
from tilewright_core.trial import Status, TrialKind
from tilewright_core.trial_budget import MAX_AUTO_TRIALS, Stop, trials_left
from tilewright_core.values import Config, Value, canonical, digest, format_values
from tilewright_db.engine.database import Database
from tilewright_db.queue import conflicts, jobs, tasks, trials
from tilewright_db.queue.tasks import Task
from tilewright_db.queue.trials import Trial
from tilewright_db.results import answers, history, measurements, winners
from tilewright_db.results.history import History
from tilewright_db.results.measurements import KnownResult
from tilewright_db.results.winners import Winners
from tilewright_model import priors, stopping, strategies
from tilewright_model.problem import Pick, PriorSpec, Problem, Proposal
from tilewright_server.planning import seeds
from tilewright_server.planning.confirmations import (
    earlier_winners,
    finalists,
    start_afresh,
    to_beat,
)
from tilewright_server.planning.executor import propose
from tilewright_server.planning.priors import Priors
from tilewright_server.planning.shape_notes import (
    LIST_LOST,
    LIST_UNFINISHED,
    NOT_CONFIRMED,
    NOT_REACHED,
    PASSED_OVER,
    baseline_failed,
    joined,
    many_twins,
    shape_note,
    wrong_rivals,
)

log = logging.getLogger("tilewright_server.search")


class Allowance(NamedTuple):
    """What the budget of a capture's job allows of one step."""

    rivals: int | None = None
    """How many of an autotuner's list may be queued; None for all."""
    confirms: bool = True


@dataclass
class Search:
    """A view of one task as the store has it now. Each step makes a new one."""

    database: Database
    owner: str
    request: JobRequest
    target: Target
    task: Task
    past: History
    priors: Priors
    executor: Executor | None
    allowance: Allowance
    model_s: float = 0.0
    """What its step spent on choosing a round."""
    _empty: Proposal | None = None
    """What the policy said, if its step found nothing to try."""

    def __post_init__(self) -> None:
        task = self.task
        with self.database.read() as connection:
            self.described = tasks.described(connection, task)
            self.space, self.default = self.described.space, self.described.default
            self.present = jobs.present(connection, task.job_id)
            if task.kernel_index is not None:
                job = jobs.load(connection, task.job_id)
                self._compiles = job.for_kernel(task.kernel_index).compiles
            # Pending comes first: a trial that ends between the reads is then in both, not neither.
            pending = [
                t for t in trials.unfinished(connection, task.job_id) if t.task_id == task.id
            ]
            known = measurements.known(connection, task, self.request, self.space, self.present)
        self.known = {result.key: result for result in known}
        self.pending = [c for t in pending for c in t.configs if canonical(c) not in self.known]

    @cached_property
    def _ranked(self) -> list[KnownResult]:
        timed = [r for r in self.known.values() if r.time_ns and not r.is_duplicate]
        return sorted(timed, key=lambda result: result.time_ns or 0.0)

    @cached_property
    def _counts(self) -> dict[str, int]:
        return tasks.counts(len(self.known), sum(r.is_duplicate for r in self.known.values()))

    @property
    def _tried(self) -> int:
        return self._counts["tried"]

    @property
    def _limit(self) -> int | None:
        """`planned` also counts the configs that were given, which may turn out to be twins."""
        planned, asked = self.task.planned, self.request.trial_limit
        return min(planned, asked) if planned and asked and not self.request.recheck else planned

    def _room(self, limit: int) -> int:
        return trials_left(limit, **self._counts) - len(self.pending)

    @cached_property
    def _observations(self) -> tuple[Observation, ...]:
        return tuple(
            Observation(r.config, r.time_ns, r.cost_s, r.build) for r in self.known.values()
        )

    @cached_property
    def _has_settled(self) -> bool:
        results = self.known.values()
        if not self.request.stops_early or not strategies.learns(self.request.strategy):
            return False
        if not stopping.has_settled(self._observations, [r.expected_gain for r in results]):
            return False
        with self.database.read() as connection:
            evidence = answers.evidence_of(connection, self.task.problem_id)
        if not evidence or evidence.space_key == self.described.key:
            return True
        # What an earlier job expected of another space says nothing of this one.
        own = [None if r.is_reused else r.expected_gain for r in results]
        return stopping.has_settled(self._observations, own)

    @property
    def _stop(self) -> str:
        """Why the search is over, unless it simply had the trials that were asked for."""
        request = self.request
        if self._has_settled:
            return Stop.SETTLED
        if self._empty or len(self.known) == self.task.space_size:
            return Stop.EXHAUSTED if request.stops_early else ""
        if self._limit and self._tried < self._limit and self._room(self._limit) <= 0:
            return Stop.TWINS
        if request.auto_trials and self._tried >= MAX_AUTO_TRIALS:
            return Stop.CEILING
        return Stop.BUDGET if request.stops_early and request.is_campaign else ""

    @property
    def _default_result(self) -> KnownResult | None:
        return self.known.get(canonical(self.default))

    @cached_property
    def _seeds(self) -> dict[str, dict[str, Value]]:
        return seeds.for_shape(self.request.try_configs, self.described)

    @property
    def _first(self) -> dict[str, dict[str, Value]]:
        """What is still to be timed before any round: the default, or else the configs given."""
        if self._default_result is None and self.space.allows(self.default):
            return {canonical(self.default): self.default}
        return {key: config for key, config in self._seeds.items() if key not in self.known}

    @cached_property
    def _untimed_rivals(self) -> list[dict[str, Value]]:
        listed = self.described.rivals.by_key if self.described.rivals else {}
        return [config for key, config in listed.items() if key not in self.known]

    @property
    def _has_config_to_beat(self) -> bool:
        """Whether it is known what the program would run."""
        if not (rivals := self.described.rivals) or rivals.picked:
            return True
        results = (self.known.get(key) for key in rivals.by_key)
        return all(result and result.status is not Status.LOST for result in results)

    def step(self, round_size: int) -> bool:
        """Says whether anything changed. A `round_size` of 0 ends the search."""
        try:
            if self.task.state is TaskState.WAITING:
                return self._begin(round_size)
            if self._untimed_rivals and self.allowance.rivals != 0:
                return self._queue_rivals()
            if self.request.recheck and not self.task.verdict:
                return self._recheck()
            # Configs that were asked for by name give way to the clock, but to no count of trials.
            if self._first and (round_size or (self._seeds and self.request.time_s is None)):
                return self._queue_first()
            if round_size and not self._has_settled and self._propose(round_size):
                return True
        except InputError as error:
            self._save(state=TaskState.FAILED, message=str(error))
            return True
        if self.pending:  # One of them may yet show that the shape has not settled.
            return False
        if round_size and self._has_settled and not self.task.stopped:
            self._save(stopped=Stop.SETTLED)  # The planner chooses when to confirm it.
            return True
        return self._conclude()

    def _begin(self, round_size: int) -> bool:
        task = self.task
        if not round_size and not self.known:
            self._save(state=TaskState.DONE, message=self._as_said(NOT_REACHED))
            return True
        if prior := self._prior():
            # A program that the model cannot read fails the shape before any trial.
            priors.load(prior, self.space)
        pool = sampling.pool(self.space)
        planned = task.planned
        if self.request.recheck:
            planned = None
        elif pool.complete:
            planned = min(planned or len(pool.rows), len(pool.rows))
        rivals = self.described.rivals.by_key if self.described.rivals else {}
        if planned and (self._seeds or rivals):
            default_key = [canonical(self.default)] * self.space.allows(self.default)
            first = {*default_key, *self._seeds, *rivals} - self.known.keys()
            planned = max(planned, self._tried + len(first))
        best = next(iter(self._ranked), None)
        default = self.known.get(canonical(to_beat(self.described, self.known)[0]))
        failed = (result for result in self.known.values() if result.status is not Status.OK)
        failures = tally(Failures(result.status, 1, result.message) for result in failed)
        with self.database.write() as connection:
            if not conflicts.take_problem(connection, task):
                return False
            # The rival may have added results just before it finished.
            now = measurements.known(connection, task, self.request, self.space, self.present)
            if len(now) == len(self.known):
                tasks.update(
                    connection,
                    task.id,
                    state=TaskState.SEARCHING,
                    message="",
                    **self._counts,
                    reused=self._tried,
                    planned=planned and max(planned, self._tried),
                    space_size=pool.size,
                    best_config=best and best.config,
                    best_ns=best and best.time_ns,
                    default_ns=default and default.time_ns,
                    stored_failures=None if self.request.recheck else to_data(failures) or None,
                )
        return True

    def _recheck(self) -> bool:
        with self.database.read() as connection:
            tuned = history.tuned_winner(connection, self.task.problem_id)
            earlier = earlier_winners(winners.of(connection, self.task.problem_id), self.described)
        first = to_beat(self.described, self.known)
        wanted = [*first, tuned.config, *tuned.runners_up, *earlier] if tuned else []
        configs = {canonical(config): config for config in wanted if self.space.allows(config)}
        if configs:
            trial = self._trial(TrialKind.CONFIRM, list(configs.values()))
            self._save([trial], state=TaskState.CONFIRMING, baseline=to_data(tuned))
        elif tuned:
            standing, reason = judge(tuned, (), self.default, "")
            with self.database.write() as connection:
                state = start_afresh(connection, self.task, 0)
                tasks.update(
                    connection, self.task.id, state=state, verdict=standing, message=reason
                )
        else:
            self._save(state=TaskState.DONE, message="It has no winner to recheck.")
        return True

    def _history(self) -> tuple[Source, ...]:
        if self.request.cold or not strategies.learns(self.request.strategy):
            return ()
        with self.database.read() as connection:
            return self.past.around(connection, self.task.problem_id, self.present)

    def _prior(self) -> PriorSpec | None:
        model = self.request.model
        return self.priors.of(model, self.task.problem_id) if model else None

    def _suggested(self) -> tuple[dict[str, Value], ...]:
        if self.request.cold or not strategies.learns(self.request.strategy) or self.task.rounds:
            return ()
        with self.database.read() as connection:
            return tuple(history.suggestions(connection, self.task.problem_id))

    def _queue_first(self) -> bool:
        """The default goes alone, since every other config is timed beside it."""
        if self.pending:
            return False
        if canonical(self.default) in self._first:
            self._save([self._trial(TrialKind.SEARCH, [self.default], origin="default")])
        else:
            self._save(self._candidates([Pick(one, "given") for one in self._first.values()]))
        return True

    def _queue_rivals(self) -> bool:
        if self._default_result is None:
            return self._queue_first()
        out = set(map(canonical, self.pending))
        left = [config for config in self._untimed_rivals if canonical(config) not in out]
        if not self._ranked:  # The first that works is the one that the others are timed beside.
            left = [] if out else left[:1]
        if picks := [Pick(config, "autotuner") for config in left[: self.allowance.rivals]]:
            self._save(self._candidates(picks))
        return bool(picks)

    def _propose(self, round_size: int) -> bool:
        count = round_size if self._limit is None else min(round_size, self._room(self._limit))
        if count <= 0:
            return False
        started = time.perf_counter()
        proposal = propose(self.executor, self._problem(), count, self.request.strategy)
        if proposal.picks:
            self.model_s = time.perf_counter() - started
            self._commit(proposal)
        else:
            self._empty = proposal
        return bool(proposal.picks)

    def _problem(self) -> Problem:
        """All that choosing a round needs from the store."""
        return Problem(
            self.space,
            self._observations,
            tuple(self.pending),
            self.request.seed,
            timed_budget=self.request.time_s is not None,
            history=self._history(),
            default=self.default,
            suggested=self._suggested(),
            prior=self._prior(),
        )

    def _candidates(self, picks: Sequence[Pick], gain: float | None = None) -> list[Trial]:
        default = self._default_result
        timed = (result for result in self.known.values() if result.time_ns)
        reference = default if default and default.time_ns else next(timed, None)
        return [
            self._trial(
                TrialKind.SEARCH,
                [pick.config],
                reference=reference and reference.config,
                reference_ns=reference and reference.time_ns,
                round=self.task.rounds + 1,
                origin=pick.origin,
                predicted_ns=pick.predicted_ns,
                expected_gain=gain,
            )
            for pick in picks
        ]

    def _commit(self, proposal: Proposal) -> None:
        if proposal.note:
            log.warning(
                "job %d: %s", self.task.job_id, proposal.note, extra={"job": self.task.job_id}
            )
        self._save(
            self._candidates(proposal.picks, proposal.expected_gain),
            rounds=self.task.rounds + 1,
            pruned_share=proposal.pruned_share,
            gain=proposal.expected_gain,
            stopped="",
            message=proposal.note or self.task.message,
        )

    def _conclude(self) -> bool:
        problem = self.task.problem_id
        default = to_beat(self.described, self.known)[0]
        message = shape_note(self.space, default, self.known) or self.task.message
        if self.known:
            given = self.request.try_configs
            message = joined(message, *seeds.notes(given, self.described, self.known))
            message = joined(message, wrong_rivals(self.described.rivals, self.known))
            message = joined(message, self._empty.note if self._empty else "")
        stop = self._stop if self.known else ""
        if stop == Stop.TWINS:
            message = joined(message, many_twins(self._counts["twins"], len(self.known)))
        with self.database.write() as connection:
            if stop != self.task.stopped:
                tasks.update(connection, self.task.id, stopped=stop)
            found = winners.of(connection, problem)
            if self.known and not self._has_config_to_beat:
                answers.save(connection, problem, None, self.default, self._tried)
                note = LIST_UNFINISHED if self._untimed_rivals else LIST_LOST
                tasks.end_unanswered(connection, self.task.id, note)
                return True
            if not self._ranked:
                answers.save(connection, problem, None, self.default, self._tried)
                if found.incumbent and self.known:
                    stays = format_values(found.incumbent.config)
                    message = f"The stored winner stays {stays:.300}. {message}"
                tasks.end_unanswered(connection, self.task.id, self._as_said(message))
                return True
            wanted = finalists(found, self.described, self.known, self._ranked)
            failure = measurements.failed_baseline(connection, problem)
            retry = failure and (self.request.retry_failed or failure.status is Status.LOST)
            if not retry and self._is_confirmed(connection, found, wanted):
                message = joined(message, baseline_failed(failure) if failure else "")
                answers.uphold(connection, problem, self._tried)
                tasks.update(connection, self.task.id, state=TaskState.DONE, message=message)
                return True
        if not self.allowance.confirms:
            self._save(state=TaskState.DONE, message=joined(message, NOT_CONFIRMED))
            return True
        confirmation = self._trial(TrialKind.CONFIRM, wanted)
        self._save([confirmation], state=TaskState.CONFIRMING, message=message)
        return True

    def _as_said(self, message: str) -> str:
        return PASSED_OVER if self.request.kernels and message == NOT_REACHED else message

    def _is_confirmed(
        self, connection: sa.Connection, found: Winners, wanted: Sequence[Config]
    ) -> bool:
        """Whether the problem's answer has already beaten these, with today's code and space."""
        evidence = answers.evidence_of(connection, self.task.problem_id)
        if not (evidence and found.own and found.incumbent):
            return False
        keys = set(map(digest, wanted))
        return (
            evidence.space_key == self.described.key
            and still_there(evidence.libraries, self.present)
            and digest(found.own.config) in keys
            and keys <= set(evidence.compared)
            and has_met(found.own, found.incumbent)
            and not measurements.searched_since_confirming(connection, self.task.problem_id)
        )

    def _trial(self, kind: TrialKind, configs: Sequence[Config], **details: Any) -> Trial:
        listed = tuple(map(dict, configs))
        if (index := self.task.kernel_index) is not None:
            details |= {"kernel_index": index, "compiles": self._compiles}
        return Trial(self.task.job_id, kind, key_of(self.target), self.task.id, listed, **details)

    def _save(self, new: Sequence[Trial] = (), **changes: Any) -> None:
        with self.database.write() as connection:
            # While the model was thinking the job may have been cancelled, or the task failed.
            if not jobs.add_model_time(connection, self.task.job_id, self.owner, self.model_s):
                return
            if tasks.context(connection, self.task.id).task.state is not self.task.state:
                return
            trials.enqueue(connection, new)
            if changes:
                tasks.update(connection, self.task.id, **changes)

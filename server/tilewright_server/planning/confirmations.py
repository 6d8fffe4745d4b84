"""Chooses a shape's finalists, and turns their re-timing into its answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from tilewright_core import incumbent, recheck, stats
from tilewright_core.errors import InputError
from tilewright_core.job import TaskState
from tilewright_core.rivals import Rivals
from tilewright_core.trial import Measurement, Phase, ShapeDescription, Status
from tilewright_core.values import Value, canonical, digest, format_values, storable
from tilewright_db.queue import jobs, tasks
from tilewright_db.queue.tasks import Context, Task
from tilewright_db.queue.trials import Trial
from tilewright_db.results import answers, measurements, winners
from tilewright_db.results.measurements import KnownResult
from tilewright_db.results.winners import Winners
from tilewright_server.planning.shape_notes import baseline_failed, default_failed, joined

FINALISTS = 5
"""Search times are a few percent off, so the true best is seldom outside the first five."""
_RIVAL_FINALISTS = 2
"""The search may have misjudged which of an autotuner's list is the fastest."""

_Outcomes = Mapping[str, Measurement | KnownResult]


def earlier_winners(found: Winners, described: ShapeDescription) -> list[dict[str, Value]]:
    """Those that fit today's space."""
    fitted = (
        incumbent.carried_over(winner.config, described.space, described.default)
        for winner in (*found.defending, *found.others)
    )
    return [config for config in fitted if config]


def to_beat(
    described: ShapeDescription, known: Mapping[str, KnownResult]
) -> list[dict[str, Value]]:
    """The default; or the fastest of an autotuner's list, and the one that it was seen to pick."""
    if not (rivals := described.rivals):
        return [described.default]
    fastest = rivals.ranked({key: result.time_ns for key, result in known.items()})
    return [*fastest[:_RIVAL_FINALISTS], *[described.default] * (rivals.picked or not fastest)]


def finalists(
    found: Winners,
    described: ShapeDescription,
    known: Mapping[str, KnownResult],
    ranked: Sequence[KnownResult],
) -> list[dict[str, Value]]:
    """The default, the earlier winners and the fastest configs, but none that is known to fail."""
    wanted = [*to_beat(described, known), *earlier_winners(found, described)]
    wanted += [result.config for result in ranked[:FINALISTS]]
    listed = {canonical(config): config for config in wanted if described.space.allows(config)}
    return [c for key, c in listed.items() if key not in known or known[key].status is Status.OK]


def file_confirmation(
    connection: sa.Connection, context: Context, trial: Trial, reported: tuple[Measurement, ...]
) -> None:
    _check(reported)
    taken = [one for one in reported if one.phase is Phase.CONFIRM]
    baseline = next((one for one in reported if one.phase is Phase.BASELINE), None)
    task, timed = context.task, [one for one in taken if one.status is Status.OK]
    described, found = tasks.described(connection, task), winners.of(connection, task.problem_id)
    if context.rivals:
        context = replace(context, default=_fastest_rival(context.rivals, timed) or context.default)
    rechecked = None if task.verdict else task.as_tuned
    outcomes: _Outcomes = {canonical(one.config): one for one in taken}
    doubt = ""
    if not {_key(one, described) for one in found.defending} <= {
        canonical(m.config) for m in timed
    }:
        request = jobs.request(connection, task.job_id)
        known = measurements.known(connection, task, request, described.space, context.present)
        outcomes = {**{result.key: result for result in known}, **outcomes}
        if not (request.retry_failed and timed):
            doubt = _doubt(connection, context, found, described, outcomes)
    if doubt:
        _file_undecided(connection, context, trial, reported, doubt)
        return

    # With no finalist left, the planner picks new ones from the configs that remain.
    state, upheld = TaskState.DONE if timed else TaskState.SEARCHING, False
    message = task.message
    if rechecked:
        standing, message = recheck.judge(rechecked, taken, context.default, context.timing)
        tasks.update(connection, task.id, verdict=standing)
        upheld, state = standing is recheck.Standing.GOOD, TaskState.DONE
        if not upheld:
            state = start_afresh(connection, task, len(taken) - len(timed))
    measurements.append(connection, context, [measurements.TrialRows(trial.id, reported)])
    for one in () if rechecked else taken:
        if one not in timed and canonical(one.config) == canonical(context.default):
            message = joined(message, default_failed(one.status, one.message))
    if baseline and baseline.status is not Status.OK:
        message = joined(message, baseline_failed(baseline))
    tasks.update(connection, task.id, state=state, message=storable(message))
    if not timed:
        return

    if context.rivals:
        tasks.set_default(connection, task.problem_id, context.default)
    place = {canonical(one.config): i for i, one in enumerate(timed)}
    samples, default = [one.samples_ns for one in timed], place.get(canonical(context.default))
    held = found.incumbent and _key(found.incumbent, described)
    if context.rivals and held in context.rivals.by_key and (upheld or not rechecked):
        # One of the list wins nothing over another: the autotuner would have chosen as well.
        verdict = stats.decide(samples, default)
    elif rechecked and upheld:
        verdict = stats.describe(samples, place[canonical(rechecked.config)], default)
    elif held in place and not rechecked:
        verdict = incumbent.defended(samples, default, place[held])
    else:
        verdict = stats.decide(samples, default)
    winner, compared = timed[verdict.winner].config, _compared(found, described, taken, outcomes)
    unmet = bool(found.incumbent and digest(found.incumbent.config) not in compared)
    answers.save(
        connection,
        task.problem_id,
        winner,
        context.default,
        task.tried or len(taken),
        verdict,
        answers.Evidence(context.libraries, described.key, compared, unmet),
        rechecked,
        _baseline_ns(baseline, timed[verdict.winner], verdict.median_ns),
    )
    if state is TaskState.DONE:
        best_ns, default_ns = verdict.median_ns, verdict.default_ns
        tasks.update(
            connection, task.id, best_config=winner, best_ns=best_ns, default_ns=default_ns
        )


def _fastest_rival(rivals: Rivals, timed: Sequence[Measurement]) -> dict[str, Value] | None:
    """By all of the samples, whose luck then makes a gain over it smaller and never larger."""
    listed = [one for one in timed if canonical(one.config) in rivals.by_key]
    samples = [one.samples_ns for one in listed]
    return listed[stats.challenger(samples, None)].config if listed else None


def start_afresh(connection: sa.Connection, task: Task, failed: int) -> TaskState:
    """After a winner has lost, the times found with it are as doubtful. Returns what comes next."""
    measurements.make_stale(connection, task.problem_id)
    request = jobs.request(connection, task.job_id)
    if not request.retune:
        return TaskState.DONE
    # Neither the default nor what has just failed counts against the new trials.
    planned = request.trial_limit and request.trial_limit + failed + 1
    nothing = dict.fromkeys(("best_config", "best_ns", "default_ns", "stored_failures"))
    counts = tasks.counts(failed, 0)
    tasks.update(connection, task.id, reused=0, planned=planned, **counts, **nothing)
    return TaskState.SEARCHING


def _baseline_ns(baseline: Measurement | None, winner: Measurement, best_ns: float) -> float | None:
    """On the winner's scale, so that the ratio of the two is that of their paired samples."""
    if not (baseline and baseline.samples_ns):
        return None
    lead = stats.describe([winner.samples_ns, baseline.samples_ns], 0, 1).speedup
    return lead and lead * best_ns


def _check(reported: Sequence[Measurement]) -> None:
    counts = {len(one.samples_ns) for one in reported if one.status is Status.OK}
    if len(counts) > 1 or any(count % stats.BLOCKS for count in counts):
        raise InputError(f"Finalists need equally many samples, in {stats.BLOCKS} equal blocks.")
    others = [(one.phase, one.config) for one in reported if one.phase is not Phase.CONFIRM]
    if others not in ([], [(Phase.BASELINE, {})]):
        raise InputError("A confirmation holds its finalists, and at most one baseline.")


def _key(winner: incumbent.Winner, described: ShapeDescription) -> str:
    """Empty when today's space has no place for it."""
    config = incumbent.carried_over(winner.config, described.space, described.default)
    return canonical(config) if config else ""


def _doubt(
    connection: sa.Connection,
    context: Context,
    found: Winners,
    described: ShapeDescription,
    outcomes: _Outcomes,
) -> str:
    """Why an earlier winner's failure says nothing about it; empty if none has failed so."""
    default = outcomes.get(canonical(context.default))
    default_works = bool(default and default.status is Status.OK)
    nothing_works = all(one.status is not Status.OK for one in outcomes.values() if _ran_now(one))
    for winner in found.defending:
        failure = outcomes.get(_key(winner, described))
        if failure is None or failure.status is Status.OK:
            continue
        if failure.status is Status.TIMEOUT and context.timeout_s < (
            limit_s := winners.timeout_s(connection, winner)
        ):
            cause = f"it was tuned with --timeout {limit_s:g}"
        elif failure.status is Status.LOST:
            cause = "it could not be re-timed"
        elif nothing_works or not incumbent.failure_counts(winner, failure.status, default_works):
            cause = "the default fails too" if default and not winner.is_default else "it fails"
        else:
            continue
        return (
            f"Nothing is decided, and the winner stays {format_values(winner.config):.300}: "
            f"{cause} ({failure.status}: {failure.message}). Mend the set-up, or tune with "
            "--retry-failed to let a config that works take its place."
        )
    return ""


def _ran_now(outcome: Measurement | KnownResult) -> bool:
    return isinstance(outcome, Measurement)


def _file_undecided(
    connection: sa.Connection,
    context: Context,
    trial: Trial,
    taken: Sequence[Measurement],
    message: str,
) -> None:
    """The failures are stored as `lost`, so that the next job does not hold them against anyone."""
    excused = [
        one
        if one.status in (Status.OK, Status.LOST)
        else replace(one, status=Status.LOST, message=f"{one.status}: {one.message}")
        for one in taken
    ]
    measurements.append(connection, context, [measurements.TrialRows(trial.id, excused)])
    tasks.end_unanswered(connection, context.task.id, message)


def _compared(
    found: Winners, described: ShapeDescription, taken: Sequence[Measurement], outcomes: _Outcomes
) -> tuple[str, ...]:
    """An earlier winner counts if it was re-timed, has failed, or has left the space.

    One that another job confirmed meanwhile is none of these, and so keeps its place.
    """
    present = {canonical(one.config) for one in taken if one.status is not Status.LOST}
    compared = {digest(one.config) for one in taken if canonical(one.config) in present}
    for winner in (*found.defending, *found.others):
        key = _key(winner, described)
        if not key or key in present or (key in outcomes and outcomes[key].status is not Status.OK):
            compared |= {digest(winner.config), *(winner.compared or ())}
    return tuple(sorted(compared))

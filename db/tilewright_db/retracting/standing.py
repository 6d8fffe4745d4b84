"""Works out the answer that a problem has once some of its results have gone, or come back."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from tilewright_core import stats, times
from tilewright_core.imported import TIMING
from tilewright_core.job import TaskState
from tilewright_core.trial import Phase, Status
from tilewright_core.values import canonical, digest
from tilewright_db.engine.tables import answers, measurements, retracted
from tilewright_db.retracting.ledger import AnswerRow, Ledger, Posting

BLANK: AnswerRow = dict.fromkeys(answers.c.keys()[1:]) | {"set_aside": False}


def is_withdrawn(ledger: Ledger, answer: AnswerRow) -> bool:
    """Whether it rests on something that is retracted."""
    kernel, at = ledger.problem.kernel_id, answer["measured_at"]
    if any(rule.covers(kernel, None, None, at) for rule in ledger.rules):
        return True
    emptied = (at <= rule.made_at and ledger.is_emptied_by(rule) for rule in ledger.rules)
    if answer["config"] is None and any(emptied):
        return True
    if answer["confirmed"]:
        return bool((proof := _confirmation(ledger, answer)) and proof.is_out)
    if answer["source"] != "measured":
        return False
    # One that was given after a retraction has not seen what that took.
    since = max((rule.made_at for rule in ledger.rules), default=0.0)
    return at <= since and any(one.is_out and one.measured_at <= at for one in ledger.entries)


def decide(connection: sa.Connection, ledger: Ledger, live: Sequence[Posting]) -> AnswerRow | None:
    """`live` are its results, with their times on the scale that they are to have."""
    own = ledger.answer if ledger.answer and not is_withdrawn(ledger, ledger.answer) else None
    earlier = [row.answer for row in ledger.earlier if row.answer]
    earlier = [one for one in earlier if not is_withdrawn(ledger, one)]
    if confirmed := _confirmed(connection, ledger, own, earlier):
        copies = [one for one in earlier if one["measured_at"] == confirmed["measured_at"]]
        returning = any(one.was_out for one in live)
        tried = max(one["trials"] for one in [confirmed, *copies * returning])
        if len(live) < len(ledger.entries):
            tried = min(tried, _tried(live))
        return confirmed | {"trials": tried}
    if not ledger.moving and (own or (not ledger.answer and len(live) == len(ledger.entries))):
        return own
    if fastest := _fastest(ledger, live):
        return fastest
    if ledger.problem.timing == TIMING:  # Some formats give a winner, and no times.
        if untimed := [one for one in (*earlier, own) if one and not one["median_ns"]]:
            return untimed[-1]
        failed = {"config": None, "median_ns": None, "trials": _tried(live)}
        return own | failed if own and live else None
    return own if own and own["config"] is None and live else None


def _confirmed(
    connection: sa.Connection, ledger: Ledger, own: AnswerRow | None, earlier: list[AnswerRow]
) -> AnswerRow | None:
    """The newest. One that stands gives way only to one whose confirmation is coming back."""
    standing = own if own and own["confirmed"] else None
    kept = {
        proof.trial: one
        for one in (*earlier, standing)
        if one and one["confirmed"] and (proof := _confirmation(ledger, one))
    }
    last = {one.task: one for one in ledger.entries if one.phase == Phase.CONFIRM}
    proofs = {one.trial: one for one in ledger.live if one.phase == Phase.CONFIRM}
    for proof in sorted(proofs.values(), key=lambda one: (one.measured_at, one.id), reverse=True):
        if standing and (proof.measured_at <= standing["measured_at"] or not proof.was_out):
            continue
        if proof.trial in kept:
            return kept[proof.trial]
        if proof is last[proof.task] and (rebuilt := _rebuilt(connection, ledger, proof)):
            return rebuilt
    return standing


def _confirmation(ledger: Ledger, answer: AnswerRow) -> Posting | None:
    """An answer is written right after the re-timing that it comes from, in one transaction."""
    config = canonical(answer["config"])
    before = (
        one
        for one in ledger.entries
        if one.phase == Phase.CONFIRM and one.median_ns and one.measured_at <= answer["measured_at"]
        if _key(one.config) == config
    )
    return max(before, key=lambda one: (one.measured_at, one.id), default=None)


def _timed(connection: sa.Connection, ledger: Ledger, proof: Posting) -> Sequence[Any]:
    """The finalists that worked in a confirmation."""
    table = retracted if proof.was_out else measurements
    return connection.execute(
        sa.select(*table.c["config", "samples_ns", "libraries"])
        .filter_by(problem_id=ledger.problem.id, trial_id=proof.trial)
        .filter_by(phase=Phase.CONFIRM, status=Status.OK)
        .order_by(table.c.id)
    ).all()


def default_for(connection: sa.Connection, ledger: Ledger, answer: AnswerRow | None) -> Any:
    """Of an autotuner's list, the fastest in the answer's confirmation; with none, the first."""
    problem = ledger.problem
    if not problem.rivals or answer == ledger.answer:
        return problem.default_config
    proof = _confirmation(ledger, answer) if answer and answer["confirmed"] else None
    timed = _timed(connection, ledger, proof) if proof else ()
    return _default(ledger, timed) or problem.rivals["configs"][0]


def _default(ledger: Ledger, timed: Sequence[Any]) -> Any:
    rivals = set(map(canonical, ledger.problem.rivals["configs"] if ledger.problem.rivals else ()))
    listed = [row for row in timed if canonical(row.config) in rivals]
    return listed and listed[stats.challenger([row.samples_ns for row in listed], None)].config


def _rebuilt(connection: sa.Connection, ledger: Ledger, proof: Posting) -> AnswerRow | None:
    """For an answer that was displaced before schema 0006, or in a merge, and so was not kept.

    It records no space, so the next `tune` confirms it again.
    """
    task = ledger.tasks.get(proof.task or 0)
    if not (task and task.state == TaskState.DONE and task.best_config):
        return None
    timed = _timed(connection, ledger, proof)
    place = {canonical(row.config): i for i, row in enumerate(timed)}
    if (winner := place.get(canonical(task.best_config))) is None:
        return None
    default = place.get(canonical(_default(ledger, timed) or ledger.problem.default_config))
    samples = [row.samples_ns for row in timed]
    if (verdict := stats.decide(samples, default)).winner != winner:
        verdict = stats.describe(samples, winner, default)
    return BLANK | {
        "config": task.best_config,
        "is_default": winner == default,
        "confirmed": True,
        "median_ns": task.best_ns,
        "default_ns": task.default_ns,
        "speedup": verdict.speedup,
        "speedup_low": verdict.low,
        "speedup_high": verdict.high,
        "trials": task.tried or len(timed),
        "source": "measured",
        "measured_at": proof.measured_at,
        "given_at": proof.measured_at,
        "libraries": timed[winner].libraries,
        "compared": sorted(digest(row.config) for row in timed),
    }


def _fastest(ledger: Ledger, live: Sequence[Posting]) -> AnswerRow | None:
    """The best so far, as a search that has not ended gives it; or an import's."""
    if ledger.problem.rivals:  # The best of a part of an autotuner's list is no answer.
        return None
    fresh = [one for one in live if one.status != Status.LOST]
    found = times.by_config(((_key(one.config), one) for one in fresh), confirmations=False)
    timed = {config: one.time_ns for config, one in found.items() if one.time_ns}
    if not timed:
        return None
    best, default = (
        min(timed, key=lambda c: (timed[c], c)),
        canonical(ledger.problem.default_config),
    )
    at = max(one.measured_at for one in fresh)
    return BLANK | {
        "config": json.loads(best),
        "is_default": best == default,
        "confirmed": False,
        "median_ns": timed[best],
        "default_ns": timed.get(default),
        "trials": _tried(fresh),
        "source": "imported" if ledger.problem.timing == TIMING else "measured",
        "measured_at": at,
        "given_at": at,
    }


def _tried(entries: Sequence[Posting]) -> int:
    beside = (Phase.REFERENCE, Phase.BASELINE)
    return len({one.config for one in entries if one.phase not in beside and one.twin_of is None})


@lru_cache(maxsize=20_000)
def _key(text: str) -> str:
    return canonical(json.loads(text))

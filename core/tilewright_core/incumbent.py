"""When a confirmed winner, the incumbent, gives way to another config."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright_core import stats
from tilewright_core.recheck import TunedWinner
from tilewright_core.space import Space
from tilewright_core.trial import Status
from tilewright_core.values import Config, Value, digest


@dataclass(frozen=True)
class Winner:
    """A confirmed answer, and what it has been compared with."""

    problem_id: int
    config: dict[str, Value]
    is_default: bool
    default_ns: float | None
    trials: int
    measured_at: float
    as_tuned: TunedWinner | None
    """After a recheck, the winner that was on trial."""
    compared: tuple[str, ...] | None
    """Digests of the configs that it, or a winner that it displaced, has been held against.

    None in an answer from before schema 0004.
    """


def has_met(challenger: Winner, incumbent: Winner) -> bool:
    if digest(challenger.config) == digest(incumbent.config):
        return True
    if challenger.compared is not None:
        return digest(incumbent.config) in challenger.compared
    # It did not record its field, which held the default and, in a recheck, the old winner.
    if incumbent.is_default or (
        challenger.as_tuned and challenger.as_tuned.config == incumbent.config
    ):
        return True
    return incumbent.compared is None and challenger.trials >= incumbent.trials


def displaces(challenger: Winner, incumbent: Winner) -> bool:
    """Of two stores' winners, the one held against the other stands. If each was, the newer."""
    newer = challenger.measured_at > incumbent.measured_at
    return has_met(challenger, incumbent) and (newer or not has_met(incumbent, challenger))


def carried_over(config: Config, space: Space, default: Config) -> dict[str, Value] | None:
    """An earlier winner in today's space, where a new parameter takes its default, if it fits."""
    adapted = space.canonical({name: config.get(name, value) for name, value in default.items()})
    return adapted if config.keys() & default.keys() and space.allows(adapted) else None


def failure_counts(incumbent: Winner, status: Status, default_works: bool) -> bool:
    """Whether an incumbent's failure is its own. Beside a failing default, it is the set-up's."""
    default_never_did = incumbent.default_ns is None
    return default_works or default_never_did or status in (Status.WRONG_RESULT, Status.INVALID)


def defended(samples: Sequence[Sequence[float]], default: int | None, held: int) -> stats.Verdict:
    """As `stats.decide`, but a re-timing that is too noisy to tell leaves `held` the winner."""
    verdict = stats.decide(samples, default)
    if held in (verdict.winner, default):
        return verdict
    kept = stats.describe(samples, held, default)
    beaten = (stats.describe(samples, verdict.winner, held).low or 0.0) > 1
    return verdict if beaten or (kept.speedup or 2.0) <= stats.MIN_SPEEDUP else kept

"""Whether a stored winner still deserves its place."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from tilewright_core import stats
from tilewright_core.timing_modes import MODES
from tilewright_core.trial import Measurement, Status
from tilewright_core.values import Value, canonical, format_values

RUNNERS_UP = 3
NEVER_WON = "It has never had a winner, so there is nothing to recheck."
"""A task's message. Such a shape fails a recheck only if it was asked for."""

_BEATEN = 1.03
"""A runner-up was within a percent or two from the start, so it must lead by more than that."""
_SLOWER_ON_THE_HOST = 1.5
"""A shared CPU's times drift by 20% from day to day; a device's own timer is far steadier."""
_SLOWER_ON_A_DEVICE = 1.1
_SLIPPED = 1.15
"""Less of a slowdown counts when the lead over the default has shrunk by as much."""


class Standing(enum.StrEnum):
    GOOD = "good"
    REGRESSED = "regressed"
    BROKEN = "broken"


@dataclass(frozen=True)
class TunedWinner:
    """A winner as it was confirmed, and the configs that came next."""

    config: dict[str, Value]
    median_ns: float
    speedup: float | None
    runners_up: tuple[dict[str, Value], ...]
    edited: bool = False
    """Whether it won with another version of the kernel's source."""


def judge(
    tuned: TunedWinner, taken: Sequence[Measurement], default: dict[str, Value], timing: str
) -> tuple[Standing, str]:
    """The winner's standing after a re-timing, and the reason unless it is good."""
    standing, reason = _judge(tuned, taken, default, timing)
    if reason:
        reason += f" The old winner: {format_values(tuned.config):.300}."
        reason += " It won with another version of the source." * tuned.edited
    return standing, reason


def _judge(
    tuned: TunedWinner, taken: Sequence[Measurement], default: dict[str, Value], timing: str
) -> tuple[Standing, str]:
    by_config = {canonical(measurement.config): measurement for measurement in taken}
    winner = by_config.get(canonical(tuned.config))
    if winner is None:
        return Standing.BROKEN, "The winner is no longer in the space."
    if not winner.median_ns:
        return Standing.BROKEN, f"The winner now fails ({winner.status}: {winner.message})."
    timed = [measurement for measurement in taken if measurement.status is Status.OK]
    verdict = stats.decide([measurement.samples_ns for measurement in timed], timed.index(winner))
    if verdict.low and verdict.low > _BEATEN:
        rival = "The default" if timed[verdict.winner].config == default else "A runner-up"
        return Standing.REGRESSED, f"{rival} is now {verdict.speedup:.2f}x as fast as the winner."
    slowdown = winner.median_ns / tuned.median_ns
    mode = MODES.get(timing)
    limit = _SLOWER_ON_THE_HOST if mode and mode.host_clock else _SLOWER_ON_A_DEVICE
    beside = by_config.get(canonical(default))
    if tuned.speedup and beside and beside.samples_ns:
        speedup = stats.paired_ratio(beside.samples_ns, winner.samples_ns)
        if tuned.speedup / speedup > _SLIPPED:
            limit = min(limit, _SLIPPED)
    if slowdown > limit:
        return Standing.REGRESSED, f"The winner takes {slowdown:.2f}x as long as it did."
    return Standing.GOOD, ""

"""What a config's measurements come to: one time, or one failure."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from tilewright_core.job import JobRequest
from tilewright_core.trial import Phase, Status


class Measured(Protocol):
    """A row of the `results` view."""

    @property
    def job(self) -> int | None: ...
    @property
    def phase(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def median_ns(self) -> float | None: ...
    @property
    def paired_ns(self) -> float | None: ...


M = TypeVar("M", bound=Measured)


class ConfigTime(NamedTuple, Generic[M]):
    time_ns: float | None
    """Comparable among one shape's configs; None for a failure."""
    rows: Sequence[M]
    """Those that it comes from: one, or imported repeats."""
    trial: M | None
    """The config's search or import, which says what it cost. A mere finalist has none."""


def by_config(
    rows: Iterable[tuple[str, M]], confirmations: bool = True
) -> dict[str, ConfigTime[M]]:
    """From one shape's rows, oldest first, each with its config as text.

    A later row overrules an earlier one, and the last confirmation's times outrank a search's.
    The search leaves `confirmations` out, since its model compares like with like.
    """
    tried: dict[str, list[M]] = {}
    failed: dict[str, M] = {}
    final: dict[str, M] = {}
    last: M | None = None
    for config, row in rows:
        if row.phase in (Phase.REFERENCE, Phase.BASELINE):
            continue
        if row.phase == Phase.CONFIRM and row.median_ns:
            if config in final or not (last and last.job == row.job):
                final = {}
            final[config], last = row, row
            failed.pop(config, None)
            continue
        if not row.median_ns:
            final.pop(config, None)
        if row.phase == Phase.CONFIRM:
            failed[config] = row
        elif row.phase == Phase.IMPORTED:
            tried.setdefault(config, []).append(row)
        else:
            tried[config], last = [row], None
            failed.pop(config, None)
    found = {config: _of_trial(group) for config, group in tried.items()}
    trials = {config: group[-1] for config, group in tried.items()}
    found |= {config: ConfigTime(None, [row], trials.get(config)) for config, row in failed.items()}
    if confirmations:
        # The search's first config is its reference, which sets the scale of its times.
        both = (
            (found[config].time_ns, row.median_ns)
            for config, row in final.items()
            if config in found
        )
        scale = next((searched / timed for searched, timed in both if searched and timed), 1.0)
        for config, row in final.items():
            found[config] = ConfigTime(scale * (row.median_ns or 0.0), [row], trials.get(config))
    return found


def of_repeats(times_ns: Sequence[float], ever_wrong: bool) -> float | None:
    """A config that was ever wrong is wrong, however often it also passed."""
    return statistics.median(times_ns) if times_ns and not ever_wrong else None


def _of_trial(rows: Sequence[M]) -> ConfigTime[M]:
    if len(rows) == 1:
        return ConfigTime(rows[0].paired_ns or rows[0].median_ns, rows, rows[0])
    wrong = [row for row in rows if row.status == Status.WRONG_RESULT]
    time_ns = of_repeats([row.median_ns for row in rows if row.median_ns], bool(wrong))
    return ConfigTime(time_ns, wrong or rows, rows[-1])


def failure_stands(status: str, timeout_s: float, request: JobRequest, ever_worked: bool) -> bool:
    """Whether a job accepts an earlier job's failure, or tries the config again."""
    if status == Status.LOST or request.retry_failed:
        return False
    # When nothing has ever worked, the cause is more likely the machine than the configs.
    return timeout_s >= request.timeout_s if status == Status.TIMEOUT else ever_worked

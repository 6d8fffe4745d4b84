"""Which winners Triton's autotuner may choose among.

It times every config of its list on every shape, checks no result, and keeps the fastest. So the
list can hold no config that fails on any shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright._formats.triton.failures import KnownFailures
from tilewright_core.answer import Answer
from tilewright_core.values import Config, canonical

_SHOWN = 3


@dataclass(frozen=True)
class Choices:
    configs: list[Config]
    notes: list[str]
    """What was left out, and why."""

    @property
    def why_none(self) -> str:
        return " ".join(["No winner is safe for @triton.autotune.", *self.notes])


def choices(answers: Sequence[Answer], failures: KnownFailures) -> Choices:
    """Imported winners are another tool's verdict. They stand only where nothing was tuned here."""
    notes, given = [], [answer for answer in answers if answer.config]
    if any(answer.source == "measured" for answer in answers):
        winners = [answer for answer in given if answer.confirmed]
    elif winners := [answer for answer in given if answer.source == "imported"]:
        notes.append("These winners are imported: Tilewright has neither checked nor timed them.")
    if unsure := len(given) - len(winners):
        notes.append(f"Left out {unsure:,} of the answers, which are not confirmed winners.")
    winners.sort(key=lambda one: one.measured_at or "")
    newest = {(one.device, one.timing, canonical(one.shape)): one for one in winners}
    distinct = {(canonical(one.config), one.kernel_version): one for one in newest.values()}
    verdicts = [(text, one, failures.anywhere(one)) for (text, _), one in distinct.items()]
    failing = {text: reason for text, _, reason in verdicts if reason}
    if reasons := list(failing.values()):
        more = f"; and {len(reasons) - _SHOWN:,} more" if reasons[_SHOWN:] else ""
        notes.append(
            "Left out winners that Triton could pick where they fail: "
            f"{'; '.join(reasons[:_SHOWN])}{more}. `lookup` in the module that `tilewright export "
            "--format triton` writes gives each shape and device its own winner."
        )
    safe = {text: one.config or {} for text, one, _ in verdicts if text not in failing}
    return Choices(list(safe.values()), notes)

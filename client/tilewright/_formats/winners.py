"""Writes the file that `tilewright run` applies, adding to one that is there."""

import os
from collections.abc import Sequence
from pathlib import Path

from tilewright._formats.base.format import Format
from tilewright._formats.base.writing import Export, NothingToExport, writing_to
from tilewright._runtime.apply import winners
from tilewright._runtime.apply.winners import DECLARED, WinnerEntry
from tilewright_core.answer import Answer
from tilewright_core.errors import InputError


def is_confirmed(answer: Answer) -> bool:
    """An imported answer was confirmed on no source and no compiler that we know."""
    return bool(answer.config and answer.confirmed and answer.source == "measured")


def speedup_of(answer: Answer) -> float | None:
    return answer.speedup and round(answer.speedup, 3)


def of_declared(answer: Answer) -> WinnerEntry:
    identity = (answer.kernel_version, answer.device, answer.toolchain)
    config = answer.config or {}
    return WinnerEntry(
        answer.kernel, DECLARED, *identity, answer.shape, config, speedup=speedup_of(answer)
    )


def added_to(out: Path | None, new: Sequence[WinnerEntry], changes: list[str]) -> str:
    """The file's text, with those of its winners that the new ones do not replace."""
    if not new:
        raise NothingToExport("No shape has a confirmed winner.")
    old = _existing(Path(os.path.expanduser(out))) if out else []
    covered: dict[tuple[str, ...], set[str]] = {winner.place: set() for winner in new}
    for winner in new:
        covered[winner.place].update(winner.launches)
    # Under one autotune key, an older winner stays for the launches that only it was checked on.
    kept = [
        winner
        for winner in old
        if winner.place not in covered or not covered[winner.place].issuperset(winner.launches)
    ]
    if old:
        replaced = len(old) - len(kept)
        changes.append(
            f"{out}: kept {len(kept):,} of its winners, replaced {replaced:,} and added "
            f"{max(0, len(new) - replaced):,}."
        )
    text = winners.text_of(sorted([*kept, *new], key=lambda one: (one.kernel, one.place)))
    if len(text) > winners.MAX_BYTES:
        raise InputError(f"A winners file holds {winners.MAX_BYTES >> 20} MiB. Export to another.")
    return text


def _existing(path: Path) -> list[WinnerEntry]:
    with writing_to(path):
        if not (path.is_file() and path.stat().st_size):
            return []
    try:
        return winners.read(path)
    except InputError as error:
        raise InputError(
            f"{error} What it holds would be lost, so nothing was written. Mend or move that "
            "file, or choose another --out."
        ) from None


def _write(job: Export) -> str:
    if any(isinstance(answer.shape.get("launches"), str) for answer in job.answers):
        raise InputError(
            f"{job.query.kernel} was captured, and only its capture knows the launches. Give the "
            "capture's folder in place of the kernel's name."
        )
    confirmed = list(filter(is_confirmed, job.answers))
    if left_out := len(job.answers) - len(confirmed):
        job.notes.append(f"Left out {left_out} of the shapes, which have no confirmed winner.")
        job.complete = False
    if job.out:
        job.guard(Path(os.path.expanduser(job.out)))
    return added_to(job.out, list(map(of_declared, confirmed)), job.changes)


FORMAT = Format("winners", write=_write)

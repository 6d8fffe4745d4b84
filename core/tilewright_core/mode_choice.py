"""Choosing among stored results by timing mode. Times from two modes never compare."""

from collections.abc import Iterable

from tilewright_core import imported
from tilewright_core.answer import Answer
from tilewright_core.errors import InputError
from tilewright_core.timing_modes import MODES, chosen_mode, modes_named


def is_wanted(timing: str, wanted: str) -> bool:
    """Whether `--timing` names a stored mode. Left empty, it names all."""
    return not wanted or any(mode.name == timing for mode in modes_named(wanted))


def mode_word(timing: str) -> str:
    """What `--timing` calls a stored mode."""
    return MODES[timing].choice if timing in MODES else timing


def mode_words(timings: Iterable[str]) -> list[str]:
    """Two backends' modes may share a word, and then go by their stored names."""
    names = sorted(set(timings))
    words = sorted(set(map(mode_word, names)))
    return words if len(words) == len(names) else names


def is_usual(timing: str) -> bool:
    """Whether it goes without saying: that of imports, or the default of its backend."""
    mode = MODES.get(timing)
    return timing == imported.TIMING or bool(mode and mode == chosen_mode(mode.backend))


def several_modes(answers: Iterable[Answer]) -> str:
    """Says so if one device's answers are of several modes. Two devices may well differ."""
    by_device: dict[tuple[str, str], set[str]] = {}
    for answer in answers:
        if answer.timing != imported.TIMING:
            by_device.setdefault((answer.kernel, answer.device), set()).add(answer.timing)
    for (kernel, device), timings in by_device.items():
        if len(timings) > 1:
            return (
                f"{kernel} has answers in {len(timings)} timing modes on {device}, whose times do "
                f"not compare. Choose with --timing: {', '.join(mode_words(timings))}."
            )
    return ""


def check_one_mode(answers: Iterable[Answer]) -> None:
    if message := several_modes(answers):
        raise InputError(message)

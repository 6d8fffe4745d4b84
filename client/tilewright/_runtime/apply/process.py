"""Switches winners on in one process. Nothing is read until Triton or `tw.tuned` is used."""

import os
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright._runtime import hooks

if TYPE_CHECKING:
    from tilewright._runtime.apply.table import WinnerTable

VARIABLE = "TILEWRIGHT_WINNERS"
START = f"{__name__}:start"

_lock = threading.RLock()
_started: list[Path] = []
_loaded: list["WinnerTable"] = []


def start() -> None:
    """Does nothing without the variable, or a second time."""
    with _lock:
        if _started or not (given := os.environ.get(VARIABLE)):
            return
        _started.append(Path(os.path.abspath(os.path.expanduser(given))))
    existing = "triton" in sys.modules
    hooks.after_import("triton", lambda: _change_triton(existing))


def start_with_children() -> None:
    """As `run` does for a program: also in the Pythons that this one starts, with one count."""
    from tilewright._runtime.apply import tally
    from tilewright._runtime.start_up import start_up_variables

    if os.environ.get(VARIABLE) and not os.environ.get(tally.VARIABLE):
        start()
        counts = table().tally  # type: ignore[union-attr]
        os.environ.update({VARIABLE: str(_started[0]), tally.VARIABLE: counts.path})
        os.environ.update(start_up_variables([START]))
    start()


def table() -> "WinnerTable | None":
    """None unless winners are switched on. It is empty if their file cannot be used."""
    with _lock:
        if _started and not _loaded:
            _loaded.append(_load(_started[0]))
    return _loaded[0] if _loaded else None


def _load(path: Path) -> "WinnerTable":
    from tilewright._runtime.apply import tally, winners
    from tilewright._runtime.apply.table import WinnerTable

    shared = os.environ.get(tally.VARIABLE, "")
    counts = tally.Tally(shared)
    if not shared:
        counts.say_at_exit()
    try:
        return WinnerTable(winners.read(path), counts)
    except Exception as error:
        counts.note(tally.PROBLEM, f"No winner was applied: {error}")
        return WinnerTable((), counts)


def _change_triton(existing: bool) -> None:
    from tilewright._runtime.apply import autotuned, plain

    winners, runtime = table(), sys.modules["triton.runtime"]
    assert winners
    kernels = plain.PlainKernels(winners)
    kernels.install_on_heuristics(runtime.Heuristics)
    hooks.on_jit_classes(lambda kind: kernels.install_on_jit(kind, existing))
    autotuned.install(runtime.Autotuner, winners, existing)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)

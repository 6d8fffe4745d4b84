"""Runs a program with winners applied in each of its processes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright._runtime.apply import process, tally, winners
from tilewright._workflows.program import run_program
from tilewright_core.errors import InputError

if TYPE_CHECKING:
    from tilewright_core.capture.kernels import Capture


def run_applying(
    command: Sequence[str], file: Path, misses: Path | None = None
) -> tuple[int, str, "Capture | None"]:
    """The program's status, the line that counts hits and misses, and any capture of the latter."""
    file = file.expanduser()
    if file.exists() and not (file.is_file() or file.is_dir()):
        raise InputError(f"{file} is not an ordinary file, and each process must read it anew.")
    winners.read(file)
    counts = tally.Tally()
    variables = {process.VARIABLE: os.path.abspath(file), tally.VARIABLE: counts.path}
    try:
        if misses is None:
            status, missed = run_program(command, [process.START], variables), None
        else:
            from tilewright._workflows.capture import record

            status, missed = record(command, misses, calls=[process.START], variables=variables)
    finally:
        line = counts.close()
    return status, line, missed

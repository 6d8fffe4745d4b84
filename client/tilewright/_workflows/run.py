"""Runs a program with winners applied in each of its processes."""

import os
from collections.abc import Sequence
from pathlib import Path

from tilewright._runtime.apply import process, tally, winners
from tilewright._runtime.hooks import say
from tilewright._workflows.program import run_program
from tilewright_core.errors import InputError


def run_applying(command: Sequence[str], file: Path) -> int:
    """Returns the program's status, after one line that counts its hits and misses."""
    file = file.expanduser()
    if file.exists() and not (file.is_file() or file.is_dir()):
        raise InputError(f"{file} is not an ordinary file, and each process must read it anew.")
    winners.read(file)
    counts = tally.Tally()
    variables = {process.VARIABLE: os.path.abspath(file), tally.VARIABLE: counts.path}
    try:
        status = run_program(command, [process.START], variables)
    finally:
        line = counts.close()
    say(line)
    return status

"""Tilewright finds the fastest correct config of a kernel, and remembers every measurement.

Declare a kernel with `kernel`, search with `tune`, look winners up with `best`, and get every
measurement with `results`.
"""

from tilewright._workflows.results import results
from tilewright._workflows.tune import best, tune
from tilewright_core.answer import Answer
from tilewright_core.errors import InputError, InvalidConfig, TilewrightError, UnreachableError
from tilewright_core.kernel import kernel
from tilewright_core.target import Target
from tilewright_worker.frontends.c import compile_c, load_c

__all__ = [
    "Answer",
    "InputError",
    "InvalidConfig",
    "Target",
    "TilewrightError",
    "UnreachableError",
    "best",
    "compile_c",
    "kernel",
    "load_c",
    "results",
    "tune",
]

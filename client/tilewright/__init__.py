"""Tilewright finds the fastest correct config of a kernel, and remembers every measurement.

Declare a kernel with `kernel`, try it with `check`, search with `tune`, look winners up with
`best`, compare configs with `bench`, and get every measurement with `results`.
"""

import importlib
from typing import TYPE_CHECKING

# Each name loads on first use, so that a program pays only for what it calls. A new one goes in
# three places: `__all__`, `_HOMES`, and the imports that type checkers and editors read.
__all__ = [
    "Answer",
    "InputError",
    "InvalidConfig",
    "Target",
    "TilewrightError",
    "UnreachableError",
    "bench",
    "best",
    "capture",
    "check",
    "compile_c",
    "compile_configs",
    "export",
    "heuristic",
    "import_files",
    "kernel",
    "load_c",
    "recheck",
    "report",
    "results",
    "tune",
    "tune_moe",
    "tuned",
]

_HOMES = {
    "Answer": "tilewright_core.answer",
    "InputError": "tilewright_core.errors",
    "InvalidConfig": "tilewright_core.errors",
    "Target": "tilewright_core.target",
    "TilewrightError": "tilewright_core.errors",
    "UnreachableError": "tilewright_core.errors",
    "bench": "tilewright._workflows.bench",
    "best": "tilewright._workflows.best",
    "capture": "tilewright._workflows.capture",
    "check": "tilewright._workflows.check",
    "compile_c": "tilewright_worker.frontends.c",
    "compile_configs": "tilewright._workflows.compile",
    "export": "tilewright._workflows.export",
    "heuristic": "tilewright._workflows.heuristic",
    "import_files": "tilewright._workflows.import_files",
    "kernel": "tilewright_core.kernel",
    "load_c": "tilewright_worker.frontends.c",
    "recheck": "tilewright._workflows.recheck",
    "report": "tilewright._workflows.report",
    "results": "tilewright._workflows.results",
    "tune": "tilewright._workflows.tune",
    "tuned": "tilewright._workflows.tuned",
    "tune_moe": "tilewright._workflows.moe",
}

if TYPE_CHECKING:
    from tilewright._workflows.bench import bench
    from tilewright._workflows.best import best
    from tilewright._workflows.capture import capture
    from tilewright._workflows.check import check
    from tilewright._workflows.compile import compile_configs
    from tilewright._workflows.export import export
    from tilewright._workflows.heuristic import heuristic
    from tilewright._workflows.import_files import import_files
    from tilewright._workflows.moe import tune_moe
    from tilewright._workflows.recheck import recheck
    from tilewright._workflows.report import report
    from tilewright._workflows.results import results
    from tilewright._workflows.tune import tune
    from tilewright._workflows.tuned import tuned
    from tilewright_core.answer import Answer
    from tilewright_core.errors import InputError, InvalidConfig, TilewrightError, UnreachableError
    from tilewright_core.kernel import kernel
    from tilewright_core.target import Target
    from tilewright_worker.frontends.c import compile_c, load_c
else:
    # Hidden from type checkers, which would otherwise accept any misspelt name.
    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = found = getattr(importlib.import_module(_HOMES[name]), name)
        return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""What Tab offers. Where it offers nothing, the shell falls back on its own list of files."""

import os
import re
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import typer

from tilewright._formats import FORMATS
from tilewright._workflows.kernel_source import HLO_SUFFIXES, declared_in
from tilewright._workflows.stored_names import kernel_names
from tilewright_worker.kernels import KERNELS

_MOST_FILES = 200
_PLAIN = re.compile(r"[\w./][\w.+/:-]*")
"""Names come from stores that others write to, and zsh evaluates what it is offered."""


def one_of(choices: Iterable[str]) -> Callable[[], list[str]]:
    return lambda: list(choices)


def formats(built_in: Iterable[str]) -> Callable[[], list[str]]:
    """Installed formats are offered by name alone, so that Tab runs none of their code."""
    return lambda: [*built_in, *FORMATS.installed()]


def runnable_kernels(incomplete: str) -> list[str]:
    return _with_files(KERNELS.built_in, incomplete, HLO_SUFFIXES)


def stored_kernels(context: typer.Context, incomplete: str) -> list[str]:
    return _with_files(stored_names(context) or KERNELS.built_in, incomplete)


def finish_in_bash() -> bool:
    """Completes `file.py:fun`, which bash cuts into three words and Typer then misreads."""
    if os.environ.get("_TILEWRIGHT_COMPLETE") != "complete_bash":
        return False
    with suppress(KeyError, ValueError):
        words = [*shlex.split(os.environ["COMP_WORDS"]), ""][: int(os.environ["COMP_CWORD"]) + 1]
        match words:
            case [*_, file, ":"]:
                start = ""
            case [*_, file, ":", start]:
                pass
            case _:
                return False
        names = declared_in(Path(file).expanduser())
        print(*(name for name in names if name.startswith(start)), sep="\n")
    return True


def _with_files(names: Iterable[str], incomplete: str, suffixes: tuple[str, ...] = ()) -> list[str]:
    """The names and the kernels in files that begin so, and then the folders that do."""
    folder, start = os.path.split(incomplete.partition(":")[0])
    paths: list[str] = []
    with suppress(OSError):
        entries = sorted(os.listdir(folder or "."))
        hidden = ("__pycache__",) if start else ("__pycache__", ".")
        shown = [name for name in entries if name.startswith(start) and not name.startswith(hidden)]
        paths = [os.path.join(folder, name) for name in shown]
    sources = [path for path in paths if path.endswith(".py")][:_MOST_FILES]
    kernels = [*names, *(f"{path}:{name}" for path in sources for name in declared_in(Path(path)))]
    kernels += [path for path in paths if path.endswith(suffixes)]
    found = [name for name in kernels if name.startswith(incomplete) and _PLAIN.fullmatch(name)]
    # Beside a name, so that `s` does not become `smm` when `src/` was meant.
    folders = [f"{path}/" for path in paths if os.path.isdir(path) and _PLAIN.fullmatch(path)]
    return found + folders if found else []


def stored_names(context: typer.Context) -> list[str]:
    return kernel_names(context.params.get("db"), context.params.get("server"))

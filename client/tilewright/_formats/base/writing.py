"""What every export format is given, and what it gives back."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TypeVar

from tilewright._io import files
from tilewright_core.answer import Answer, Found, Query
from tilewright_core.errors import InputError
from tilewright_core.imported import TIMING
from tilewright_core.mode_choice import mode_words
from tilewright_core.progress import OnProgress, ignore
from tilewright_core.store import Store
from tilewright_core.sweep import Sweep
from tilewright_core.values import Value

K = TypeVar("K")
T = TypeVar("T")

Text = str | Iterable[str] | bytes
Rendered = Text | Mapping[str, Text]
"""One file's text, or the files of a format that fixes their names and folders."""


class FreelyNamed(dict[str, Text]):
    """Files whose names no reader relies on, so that a single one may take the name of --out."""


@dataclass
class Export:
    """The results that one export is of, and its options."""

    store: Store
    query: Query
    found: Found
    """It has at least one answer."""
    fill: tuple[dict[str, Value], ...] = ()
    """`--fill`: shapes that must have a config, predicted if they were never tuned."""
    gpu: str = ""
    """`--gpu`: the name that the other tool has for the device."""
    partial: bool = False
    """`--partial`: write a table though its reader will stretch it over untuned shapes."""
    out: Path | None = None
    """Where the files will go. A format that is a table adds to the one that is there."""
    guard: Callable[[Path], None] = ignore
    """Raises for a file that must not be replaced."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the user, to append to."""
    changes: list[str] = field(default_factory=list)
    """What becomes of existing tables, to be said once the files are written."""
    complete: bool = True
    """Clear this when a shape is left out, and say why in a note. The command then exits with 1."""
    progress: OnProgress = ignore
    """For long work: takes the share that is done, and what is going on."""

    @property
    def answers(self) -> list[Answer]:
        """Every answer, confirmed or not. `config` is None where no config is valid."""
        return list(self.found.answers)

    @cached_property
    def winners(self) -> list[Answer]:
        """The confirmed or imported answers, of which there is at least one.

        The best so far of an unfinished search is left out, since it may be mere luck.
        """
        answers = self.found.answers
        kept = [a for a in answers if a.config and (a.confirmed or a.source != "measured")]
        if left_out := len(answers) - len(kept):
            self.notes.append(f"Left out {left_out} of the shapes, which have no confirmed winner.")
            self.complete = False
        if not kept:
            raise NothingToExport("No shape has a confirmed winner.")
        return kept

    @cached_property
    def sweeps(self) -> tuple[Sweep, ...]:
        return self.store.sweeps(self.query).sweeps

    def paths(self, names: Collection[str], freely_named: bool = False) -> dict[str, Path]:
        """Where each of a format's files will go."""
        if self.out is None:
            return {}
        with writing_to(self.out):
            return places(self.out, names, freely_named)[1]

    def existing(self, path: Path | None, read: Callable[[files.File], T]) -> T | None:
        """What is in the table that an export will replace. One that cannot be read stops it."""
        if path is None:
            return None
        self.guard(path := Path(os.path.expanduser(path)))
        if not (path.exists() and path.stat().st_size):
            return None
        try:
            found = files.find([path], files.Meter())
            if len(found) != 1 or not found[0].named:
                raise InputError(f"{path} is an archive.")
            return read(found[0])
        except InputError as error:
            raise InputError(
                f"{error} Its entries would be lost, so nothing was written. Mend or move that "
                "file, or choose another --out."
            ) from None

    def merged(self, path: Path | None, old: Mapping[K, T], new: Mapping[K, T]) -> dict[K, T]:
        """The new entries with those of the existing table that they do not replace."""
        if old:
            kept, added = len(old.keys() - new.keys()), len(new.keys() - old.keys())
            self.changes.append(
                f"{path}: kept {kept:,} of its entries, replaced {len(old) - kept:,} and added "
                f"{added:,}."
            )
        return {**old, **new}


def check_kept_mode(path: Path | None, kept: Iterable[str], new: Iterable[str]) -> None:
    """Takes the timing modes of one device's entries: those that a table keeps, and the new."""
    ours = set(new) - {TIMING}
    if ours and (others := set(kept) - ours - {TIMING}):
        raise InputError(
            f"{path} would keep winners of {', '.join(mode_words(others)):.100} timing beside "
            f"those of {', '.join(mode_words(ours))} timing, so nothing was written. Remove "
            "that file, or choose another --out."
        )


class NothingToExport(InputError):
    exit_status = 1


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None


def places(out: Path, names: Collection[str], freely_named: bool) -> tuple[Path, dict[str, Path]]:
    """The folder that holds them all, and each file's path. A lone file may have no name."""
    out = Path(os.path.expanduser(out))
    if freely_named and len(names) == 1 and ("" in names or not out.is_dir()):
        path = Path(os.path.realpath(out)) if out.is_symlink() else out
        if not path.parent.is_dir():
            raise InputError(f"{out} cannot be written: there is no folder {path.parent}.")
        return path.parent, dict.fromkeys(names, path)
    if not names:
        raise NothingToExport("There is nothing to write in this format.")
    for name in names:
        parts = name.split("/")
        if any(p in ("", ".", "..") or "\0" in p or len(os.fsencode(p)) > 255 for p in parts):
            raise InputError(f"{name!r} cannot be a file's name.")
    if out.name in (PurePosixPath(name).name for name in names) and not out.is_dir():
        out = out.parent
    elif out.is_file() or (not out.exists() and out.suffix in (".json", ".csv")):
        why = (
            f"This makes {len(names)} files"
            if freely_named
            else f"This format's reader looks for {next(iter(names))}"
        )
        raise InputError(f"{why}, so give --out a folder.")
    return out, {name: out / _below(out, PurePosixPath(name)) for name in names}


def _below(out: Path, name: PurePosixPath) -> PurePosixPath:
    """--out may itself be one of the name's folders, and then also chooses its version number."""
    given = re.sub(r"\d+", "0", Path(os.path.abspath(out)).name)
    folders = [re.sub(r"\d+", "0", part) for part in name.parts[:-1]]
    return PurePosixPath(*name.parts[folders.index(given) + 1 :]) if given in folders else name

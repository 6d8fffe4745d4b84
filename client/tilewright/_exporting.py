"""What every export format is given, and how its files reach the disk."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright_core.answer import Answer, Found, Query
from tilewright_core.errors import InputError
from tilewright_core.sweep import Sweep
from tilewright_core.values import Value

if TYPE_CHECKING:
    from tilewright_db.store import Store
    from tilewright_proto.remote import Remote

Text = str | Iterable[str]
Rendered = Text | Mapping[str, Text]
"""One file's text, or the files of a format that fixes their names."""


@dataclass
class Export:
    store: "Store | Remote"
    query: Query
    found: Found
    """It has at least one answer."""
    fill: tuple[dict[str, Value], ...] = ()
    """Shapes that must have a config, predicted if they were never tuned."""
    gpu: str = ""
    """The name that the other tool has for the device."""
    partial: bool = False
    """Write a table though its reader will stretch it over shapes that were never tuned."""
    notes: list[str] = field(default_factory=list)
    complete: bool = True
    """A format that leaves a shape out clears this, and says why in a note."""

    @cached_property
    def winners(self) -> list[Answer]:
        """Confirmed or imported. The best so far of an unfinished search may be mere luck."""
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


class NothingToExport(InputError):
    exit_status = 1


def write(out: Path, rendered: Rendered) -> list[Path]:
    """A reader sees each old file or the new one, never a part. All are drafted first."""
    files = _places(out.expanduser(), rendered)
    folder = next(iter(files)).parent
    try:
        if isinstance(rendered, Mapping):
            folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".tilewright-") as drafts:
            for path, text in files.items():
                _draft(Path(drafts, path.name), text, path)
            for path in files:
                os.replace(Path(drafts, path.name), path)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    return list(files)


def _places(out: Path, rendered: Rendered) -> dict[Path, Text]:
    if not isinstance(rendered, Mapping):
        return {Path(os.path.realpath(out)) if out.is_symlink() else out: rendered}
    for name in rendered:
        if Path(name).name != name or name in ("", "..") or len(name.encode()) > 255:
            raise InputError(f"{name!r} cannot be a file's name.")
    if out.name in rendered and not out.is_dir():
        out = out.parent
    elif out.is_file() or (not out.exists() and out.suffix in (".json", ".csv")):
        raise InputError(
            f"This format's reader looks for {next(iter(rendered))}, so give --out a folder."
        )
    return {out / name: text for name, text in rendered.items()}


def _draft(draft: Path, text: Text, final: Path) -> None:
    if final.is_dir():
        raise InputError(f"{final} is a folder; give --out a file's path.")
    if final.exists():
        if not final.is_file():
            raise InputError(f"{final} is not an ordinary file, so it cannot be replaced.")
        with final.open("rb") as old:
            if old.read(15) == b"SQLite format 3":
                raise InputError(f"{final} is a database; choose another --out.")
    with draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines([text] if isinstance(text, str) else text)
        file.flush()
        os.fsync(file.fileno())
    if final.exists():
        shutil.copymode(final, draft)

"""What every export format is given, and how its files reach the disk."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from tilewright_core.answer import Answer, Found, Query
from tilewright_core.errors import InputError
from tilewright_core.files import drafting
from tilewright_core.sweep import Sweep
from tilewright_core.values import Value

if TYPE_CHECKING:
    from tilewright_db.store import Store
    from tilewright_proto.remote import Remote

_USERS = {"fill": "dbcsr", "gpu": "dbcsr, vllm and sglang", "partial": "vllm and sglang"}

Text = str | Iterable[str] | bytes
Rendered = Text | Mapping[str, Text]
"""One file's text, or the files of a format that fixes their names and folders."""


class FreelyNamed(dict[str, Text]):
    """Files whose names no reader relies on, so that a single one may take the name of --out."""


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

    def takes(self, *options: str) -> None:
        """A format names those of fill, gpu and partial that it uses. The others are refused."""
        for option, users in _USERS.items():
            if getattr(self, option) and option not in options:
                raise InputError(f"This format has no use for --{option}, which is for {users}.")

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
    try:
        folder, files = _places(Path(os.path.expanduser(out)), rendered)
        for path in files:
            check_place(path)
        # Drafts lie on the files' own file system. No folder is made until all are ready.
        near = next(above for above in (folder, *folder.parents) if above.exists())
        with tempfile.TemporaryDirectory(dir=near, prefix=".tilewright-") as drafts:
            for number, (path, text) in enumerate(files.items()):
                _draft(Path(drafts, str(number)), text, path)
            for path in files:
                path.parent.mkdir(parents=True, exist_ok=True)
            for number, path in enumerate(files):
                os.replace(Path(drafts, str(number)), path)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    return list(files)


def _places(out: Path, rendered: Rendered) -> tuple[Path, dict[Path, Text]]:
    """The folder that holds them all, and each file's path."""
    if isinstance(rendered, FreelyNamed) and len(rendered) == 1 and not out.is_dir():
        [rendered] = rendered.values()
    if not isinstance(rendered, Mapping):
        path = Path(os.path.realpath(out)) if out.is_symlink() else out
        if not path.parent.is_dir():
            raise InputError(f"{out} cannot be written: there is no folder {path.parent}.")
        return path.parent, {path: rendered}
    if not rendered:
        raise NothingToExport("There is nothing to write in this format.")
    for name in rendered:
        parts = name.split("/")
        if any(p in ("", ".", "..") or "\0" in p or len(os.fsencode(p)) > 255 for p in parts):
            raise InputError(f"{name!r} cannot be a file's name.")
    names = {PurePosixPath(name): text for name, text in rendered.items()}
    if out.name in (name.name for name in names) and not out.is_dir():
        out = out.parent
    elif out.is_file() or (not out.exists() and out.suffix in (".json", ".csv")):
        why = (
            f"This makes {len(names)} files"
            if isinstance(rendered, FreelyNamed)
            else f"This format's reader looks for {next(iter(names))}"
        )
        raise InputError(f"{why}, so give --out a folder.")
    return out, {out / _below(out, name): text for name, text in names.items()}


def _below(out: Path, name: PurePosixPath) -> PurePosixPath:
    """--out may itself be one of the name's folders, and then also chooses its version number."""
    given = re.sub(r"\d+", "0", Path(os.path.abspath(out)).name)
    folders = [re.sub(r"\d+", "0", part) for part in name.parts[:-1]]
    return PurePosixPath(*name.parts[folders.index(given) + 1 :]) if given in folders else name


def check_place(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give --out a file's path.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file, so it cannot be replaced.")
    # SQLite's journals lie beside it, and may hold its newest rows.
    for file in (path, Path(re.sub(r"-(wal|shm|journal)$", "", str(path)))):
        if file.is_file() and _is_sqlite(file):
            raise InputError(f"{path} is a database's file; choose another --out.")


def _is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _draft(draft: Path, text: Text, final: Path) -> None:
    with drafting(draft, final) as file:
        if isinstance(text, bytes):
            file.write(text)
        else:
            file.writelines(piece.encode() for piece in ([text] if isinstance(text, str) else text))

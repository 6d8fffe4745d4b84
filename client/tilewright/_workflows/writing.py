"""Puts a command's files on the disk, all of them or none."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tilewright._formats.base.writing import FreelyNamed, Rendered, Text, places, writing_to
from tilewright._workflows import overwriting
from tilewright_core.files import drafting


def write(out: Path, rendered: Rendered, format_name: str = "") -> list[Path]:
    """A reader sees each old file or the new one, never a part. All are drafted first."""
    named = rendered if isinstance(rendered, Mapping) else FreelyNamed({"": rendered})
    with writing_to(out):
        folder, paths = places(out, named, isinstance(named, FreelyNamed))
        for path in paths.values():
            overwriting.check(path, format_name)
        # Drafts lie on the files' own file system. No folder is made until all are ready.
        near = next(above for above in (folder, *folder.parents) if above.exists())
        with tempfile.TemporaryDirectory(dir=near, prefix=".tilewright-") as drafts:
            for number, (name, path) in enumerate(paths.items()):
                _draft(Path(drafts, str(number)), named[name], path)
            for path in paths.values():
                path.parent.mkdir(parents=True, exist_ok=True)
            for number, path in enumerate(paths.values()):
                os.replace(Path(drafts, str(number)), path)
    return list(paths.values())


def _draft(draft: Path, text: Text, final: Path) -> None:
    with drafting(draft, final) as file:
        if isinstance(text, bytes):
            file.write(text)
        else:
            file.writelines(piece.encode() for piece in ([text] if isinstance(text, str) else text))

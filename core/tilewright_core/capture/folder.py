"""A capture's folder: what lies in it, its version and its limits.

capture.json     the format and its version
NAME.log         one process's records, a JSON line each, only ever appended to
NAME.counts      its counts: pairs of 64-bit numbers, an id and how often it was launched
integers/HASH    kept integers, compressed
*.used           a byte for each KiB that all the processes have written
"""

import json
import os
from pathlib import Path

from tilewright_core.errors import InputError
from tilewright_core.files import make_private_folder, read_past, replacing

FORMAT, VERSION = "tilewright-capture", 1
MARKER, INTEGERS = "capture.json", "integers"
MAX_TENSOR_BYTES = 16 << 20
MAX_INTEGER_BYTES = 40 << 20
"""Compressed, for all of a capture's integers."""
MAX_LOG_BYTES = 64 << 20
PAGE_BYTES = 1 << 16
"""Counts grow by so much, which is a multiple of every system's page size."""


def is_capture(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(os.path.join(os.path.expanduser(path), MARKER))


def check(folder: Path) -> None:
    """Raises `InputError` unless this release can read the folder."""
    if not is_capture(folder):
        raise InputError(f"{folder} is not a capture. Make one with `tilewright capture`.")
    try:
        marker = json.loads(read_past(folder / MARKER, 4096))
        version = marker["version"] if marker["format"] == FORMAT else None
    except (ValueError, TypeError, KeyError, RecursionError):
        version = None
    if type(version) is not int or version < 1:
        raise InputError(f"{folder / MARKER} is damaged, or is not Tilewright's.")
    if version > VERSION:
        raise InputError(
            f"{folder} is a capture of version {version}, and this release reads up to "
            f"{VERSION}. Upgrade Tilewright."
        )


def prepare(folder: Path) -> None:
    """Makes a new capture, or checks one that is to be added to."""
    try:
        if not is_capture(folder):
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{folder} is a file, and a capture is a folder.")
            # Another command may be writing its marker just now.
            found = [p.name for p in folder.glob("*") if not p.name.startswith(".tilewright-")]
            if found and MARKER not in found:
                raise InputError(
                    f"{folder} holds other things, such as {min(found)!r}. Name a new or empty "
                    "folder, or an earlier capture."
                )
            make_private_folder(folder)
            with replacing(folder / MARKER, private=True) as file:
                file.write(json.dumps({"format": FORMAT, "version": VERSION}).encode() + b"\n")
        check(folder)
        folder.chmod(0o700)
        (folder / INTEGERS).mkdir(0o700, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from None

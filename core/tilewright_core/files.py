"""Reads users' files up to a limit, replaces them whole, and keeps private ones private."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tilewright_core.errors import InputError


def read_past(path: Path, max_bytes: int) -> bytes:
    """Stops one byte past the limit, so that the caller can refuse a pipe or a huge file."""
    try:
        with path.open("rb") as file:
            return file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def data_folder() -> Path:
    import platformdirs

    try:
        return platformdirs.user_data_path("tilewright").absolute()
    except RuntimeError:
        raise InputError("This user has no home folder. Set HOME or XDG_DATA_HOME.") from None


def make_private_folder(path: Path) -> None:
    """Makes it, and any missing above it, for this user alone. One that exists is left as it is."""
    for folder in reversed([folder for folder in (path, *path.parents) if not folder.exists()]):
        folder.mkdir(0o700, exist_ok=True)


def create_private(path: Path) -> IO[bytes]:
    """A new file that no other user can open, even for a moment."""
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


@contextmanager
def drafting(draft: Path, final: Path, private: bool = False) -> Iterator[IO[bytes]]:
    """A new file that can take the place of `final`: it has its permissions, and is on disk."""
    exists = final.exists()
    with create_private(draft) if private or exists else draft.open("xb") as file:
        if exists:
            shutil.copymode(final, draft)
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[IO[bytes]]:
    """A reader sees the old file or the new one, never a part. A link is written through."""
    final = Path(os.path.realpath(path))
    draft = final.parent / f".tilewright-{uuid.uuid4().hex[:8]}.part"
    try:
        with drafting(draft, final, private) as file:
            yield file
        draft.replace(final)
    finally:
        if os.path.lexists(draft):
            draft.unlink()

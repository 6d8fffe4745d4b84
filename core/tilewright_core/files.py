"""Reads users' files up to a limit, and replaces them whole."""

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


@contextmanager
def drafting(draft: Path, final: Path) -> Iterator[IO[bytes]]:
    """A new file that can take the place of `final`: it has its permissions, and is on disk."""
    with draft.open("xb") as file:
        if final.exists():
            shutil.copymode(final, draft)
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A reader sees the old file or the new one, never a part. A link is written through."""
    final = Path(os.path.realpath(path))
    draft = final.parent / f".tilewright-{uuid.uuid4().hex[:8]}.part"
    try:
        with drafting(draft, final) as file:
            yield file
        draft.replace(final)
    finally:
        if os.path.lexists(draft):
            draft.unlink()

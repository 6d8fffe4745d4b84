"""Tells the host's trouble from a config's fault."""

import errno
import os
import subprocess
import sys
import tempfile

from tilewright_core.errors import CompileError
from tilewright_core.trial import Trouble

_ROOM_BYTES = 4 * 2**20
"""A compiler that ran out of room has removed its files, so a little is free again."""
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.EROFS)
# Loaders, linkers and compilers tell of these only in words.
_SHORTAGE_WORDS = (
    *map(os.strerror, _SHORTAGES),
    f"fork: {os.strerror(errno.ENOMEM)}",
    f"posix_spawn: {os.strerror(errno.ENOMEM)}",
    "Killed signal terminated program",
    "can't start new thread",
)
_MISSING_WORDS = (
    os.strerror(errno.ENOENT),
    "cannot open shared object file",
    "cannot find -l",
    "unable to find library -l",
    "file not found",
    "cannot execute",
)


def probe() -> str:
    """Does what every trial needs of its host. Returns what went wrong; empty if nothing did."""
    doing = "make a temporary folder"
    try:
        doing = f"write to {tempfile.gettempdir()}"
        with tempfile.TemporaryFile(buffering=0) as file:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, _ROOM_BYTES)
            else:
                file.write(bytes(_ROOM_BYTES))
        doing = "start a process"
        subprocess.run(["/bin/sh", "-c", ":"], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        return f"The host cannot {doing}: {error.strerror or error}."
    return ""


def _is_part_of_a_library(error: ImportError) -> bool:
    """What a library that is here no longer has is missing on every host with that version."""
    name = error.name or ""
    lacking = name.partition(".")[0] if isinstance(error, ModuleNotFoundError) else name
    return bool(getattr(sys.modules.get(lacking), "__file__", None))


def trouble_behind(error: BaseException | None) -> Trouble:
    """What an exception, or one that it was raised from, says of the host."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, ImportError) and not _is_part_of_a_library(error):
            return Trouble.MISSING
        if isinstance(error, OSError) and error.errno in (*_SHORTAGES, errno.ENOMEM):
            return Trouble.SHORTAGE
        if isinstance(error, OSError | RuntimeError | CompileError | subprocess.SubprocessError):
            text = f"{error} {getattr(error, 'stderr', '')}"
            if any(words in text for words in _SHORTAGE_WORDS):
                return Trouble.SHORTAGE
            if any(words in text for words in _MISSING_WORDS):
                return Trouble.MISSING
        error = error.__cause__
    return Trouble.NONE

"""Errors that reach users as one message, with the exit status that goes with each."""

import difflib
from collections.abc import Collection, Iterable


class TilewrightError(Exception):
    """Base of every error that Tilewright raises on purpose."""

    exit_status = 2


class InputError(TilewrightError):
    """The request, the kernel file or the set-up is wrong, whatever the config."""


class UnreachableError(TilewrightError):
    """The server or the store cannot be used."""

    exit_status = 3


class NoStoreError(TilewrightError):
    """There is nothing to read yet."""

    exit_status = 1


class InvalidConfig(Exception):
    """Raised by a kernel to say that a config cannot work here. Stored as `invalid`."""


class CompileError(Exception):
    """A compiler, run as another process, rejected a config's source."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing when none is near."""
    near = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""


def check_choice(what: str, given: str, known: Collection[str]) -> None:
    if given not in known:
        raise InputError(
            f"There is no {what} {given!r:.60}; choose from {', '.join(known)}."
            + suggestion(str(given)[:60], known)
        )

"""The libraries that a kernel imported, as part of a result's identity."""

from collections.abc import Mapping

from tilewright_core.errors import InputError
from tilewright_core.values import check_value

Libraries = dict[str, str]
"""A hash of each library's code, by its import name. It is empty for one that was not found."""

MAX_LIBRARIES = 5000


def as_of_now(installed: Libraries | None, imported: Libraries | None) -> Libraries:
    """What a job's trials have imported, and the rest as its first worker found them."""
    return (installed or {}) | (imported or {})


def changed(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    """The libraries that both name, and that differ."""
    return sorted(name for name in one.keys() & other.keys() if one[name] != other[name])


def still_there(used: Mapping[str, str] | None, present: Mapping[str, str]) -> bool:
    """Whether a result would run the same code today. None is a result that did not record it."""
    return used is not None and used.items() <= present.items()


def validate(libraries: Mapping[str, object]) -> None:
    if len(libraries) > MAX_LIBRARIES or not all(type(v) is str for v in libraries.values()):
        raise InputError(f"A kernel imports at most {MAX_LIBRARIES:,} libraries, each with a hash.")
    for text in (*libraries, *libraries.values()):
        check_value(text, "A library's name or hash")

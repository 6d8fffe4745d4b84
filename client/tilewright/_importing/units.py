"""Units of time, as options and files spell them."""

import re

_NANOSECONDS = {"n": 1.0, "nano": 1.0, "u": 1e3, "\u03bc": 1e3, "micro": 1e3}
_NANOSECONDS |= {"m": 1e6, "milli": 1e6, "mili": 1e6, "": 1e9}


def nanoseconds_in(unit: str) -> float | None:
    """None for what is not a unit of time."""
    spelt = re.fullmatch(r"(.*?)(s|secs?|seconds?)", unit.strip().casefold())
    return _NANOSECONDS.get(spelt[1]) if spelt else None

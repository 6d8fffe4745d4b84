"""Lengths of time as people type them."""

import re

from tilewright_core.errors import InputError

_UNITS = {
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
    "ms": 0.001,
}
_PART = re.compile(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*([a-z]*)\s*")


def seconds(duration: float | str) -> float:
    """Reads `90`, `90s`, `10m`, `1.5h` or `1h30m`."""
    if not isinstance(duration, str):
        return float(duration)
    parts = _PART.findall(duration.lower())
    units = [unit for _, unit in parts]
    bare_part = "" in units and len(units) > 1
    if not parts or _PART.sub("", duration.lower()) or bare_part or set(units) - set(_UNITS):
        raise InputError(f"{duration!r} is not a length of time; write it as 90s, 10m or 1h30m.")
    return sum(float(number) * _UNITS[unit] for number, unit in parts)

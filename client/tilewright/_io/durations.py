"""Lengths of time as people type them."""

import re

import pytimeparse2  # type: ignore[import-untyped]

from tilewright_core.errors import InputError

_STRAY_POINT = re.compile(r"\.\d*\.|(?<!\d)\.(?!\d)")
"""The library reads `1..5s` and `.s` as no time at all."""


def seconds(duration: float | str) -> float:
    """Reads `90`, `90s`, `10m`, `1.5h` or `1h30m`."""
    if not isinstance(duration, str):
        return float(duration)
    found = pytimeparse2.parse(duration)
    if found is None or found < 0 or _STRAY_POINT.search(duration):
        raise InputError(f"{duration!r} is not a length of time; write it as 90s, 10m or 1h30m.")
    return float(found)

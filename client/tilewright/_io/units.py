"""Units of time, as options and files spell them."""

import re

_NANOSECONDS = {"n": 1.0, "nano": 1.0, "u": 1e3, "\u03bc": 1e3, "micro": 1e3}
_NANOSECONDS |= {"m": 1e6, "milli": 1e6, "mili": 1e6, "": 1e9}
_WITH_UNIT = re.compile(r"(.*\d)\s*([^\W\d]+)")
_PER_TIME = re.compile(r"(/|per)[ _]*[num]?(s|secs?|seconds?)(?![a-z])", re.I)
_RATE = re.compile(
    r"[kmgtp]?(flops?|fps|ops|i?bps|hz)|[gt]i?bs|qps|throughput|bandwidth|bw|speed(up)?|rate|cycles"
)


def nanoseconds_in(unit: str) -> float | None:
    """None for what is not a unit of time."""
    match = re.fullmatch(r"(.*?)(s|secs?|seconds?)", unit.strip().casefold())
    return _NANOSECONDS.get(match[1]) if match else None


def parted(cell: str) -> tuple[str, str]:
    """`17.5 us` as its number and its unit of time. With no such unit, the cell and nothing."""
    both = _WITH_UNIT.fullmatch(cell)
    return (both[1], both[2]) if both and nanoseconds_in(both[2]) else (cell, "")


def words_of(header: str) -> list[str]:
    """`timeUs`, `time_us` and `Time (us)` all end in the word `us`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", header)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def named_in(header: str) -> str:
    """The unit of time that a column's name gives, if any."""
    return next(filter(nanoseconds_in, reversed(words_of(header))), "")


def is_no_time(header: str) -> bool:
    """Whether a column's name is that of a rate, or of a count."""
    return bool(_PER_TIME.search(header) or any(map(_RATE.fullmatch, words_of(header))))

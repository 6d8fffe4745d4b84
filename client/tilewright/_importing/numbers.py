"""Numbers as people's locales spell them."""

import re

_SPACES = " '_\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)


def _spelling(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+,\d{{3}}"
    whole = rf"(?:\d+|{grouped})"
    return re.compile(rf"[+-]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+){_EXPONENT}", re.ASCII)


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_PLAIN = {
    ".": str.maketrans("", "", "," + _SPACES),
    ",": str.maketrans(",", ".", "." + _SPACES),
}


def is_ambiguous(text: str) -> bool:
    """1,234 and 1.234 are a fraction in some places, and a whole number in others."""
    return bool(_EITHER.fullmatch(text))


def marks(text: str) -> str:
    """The decimal marks under which `text` is a number: none, one or both."""
    return "".join(mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text))


def read(text: str, mark: str) -> int | float:
    """`mark` is one of the text's `marks`."""
    plain = text.translate(_PLAIN[mark])
    return int(plain) if len(plain) < 100 and plain.lstrip("+-").isdigit() else float(plain)

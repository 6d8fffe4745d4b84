"""Finds a table's header row, and with it the separator of its cells."""

import csv
from collections import Counter
from collections.abc import Callable

from tilewright._importing.files import File
from tilewright._text_files import read_table
from tilewright_core.errors import InputError

IsHeader = Callable[[list[str]], bool]
"""Is given a line's cells, each as `folded` spells it."""

MAX_TITLE_LINES = 1000
_SEPARATORS = "\t;|, "


def folded(name: str) -> str:
    """A column's name in lower case, with its spaces evened."""
    return " ".join(name.replace("\ufeff", "").casefold().split())


def split(text: str, separator: str) -> list[str]:
    """One row's cells. Raises `csv.Error` where a quote is left open."""
    if '"' not in text:
        return text.split() if separator == " " else list(map(str.strip, text.split(separator)))
    text = text.strip() if separator == " " else text.rstrip("\n")
    # The second line comes back as a row of its own unless a quote has swallowed it.
    rows = list(csv.reader([text, ""], delimiter=separator, skipinitialspace=True))
    if len(rows) < 2:
        raise csv.Error("a quote is never closed")
    cells = list(map(str.strip, rows[0]))
    # A spreadsheet that expects another separator takes the whole line for one cell.
    if separator != " " and separator in cells[0] and not any(cells[1:]) and cells[0] != text:
        return split(cells[0], separator)
    return cells


def header_of(text: str, is_header: IsHeader) -> tuple[list[str], str] | None:
    text = text.lstrip("\ufeff").removeprefix("#")  # NumPy writes its header as a comment.
    for separator in _SEPARATORS:
        try:
            cells = split(text, separator) if separator in text else []
        except csv.Error:
            continue
        if len(cells) > 1 and is_header(list(map(folded, cells))):
            return cells, separator
    return None


def header_in(file: File, is_header: IsHeader) -> list[str] | None:
    """The first header near the start of a file, to tell its format by."""
    lines = file.head.split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    return next((found[0] for line in lines if (found := header_of(line, is_header))), None)


def likely_header(file: File) -> list[str]:
    """A guess, for messages: the first row that is as wide as most are."""
    try:
        lines, _ = read_table("\n".join(file.head.split("\n")[:200]))
    except InputError:
        return []
    if not lines or file.head.lstrip().startswith(("{", "[")):
        return []
    [(width, count)] = Counter(len(line.cells) for line in lines).most_common(1)
    wide = (line.cells for line in lines if len(line.cells) == width)
    return next((cells for cells in wide if sum(map(bool, cells)) > 1), []) if count > 1 else []


def listed(names: list[str]) -> str:
    return ", ".join(name[:60] for name in names[:100] if name)

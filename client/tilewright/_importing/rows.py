"""Tells a table's rows from the titles, comments, totals and further headers among them."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tilewright._importing import numbers
from tilewright._importing.files import File
from tilewright._importing.headers import (
    MAX_TITLE_LINES,
    IsHeader,
    folded,
    header_of,
    listed,
    split,
)
from tilewright._importing.reading import Reading
from tilewright._text_files import COMMENT
from tilewright_core.errors import InputError, suggestion

_MAX_LINES_IN_A_ROW = 100
_FILLER = " \t\n,;|\"':-=+\x1a\ufeff\N{NO-BREAK SPACE}"
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|average|mean", re.I)


@dataclass(frozen=True)
class Source:
    file: File
    lines: Iterator[tuple[int, str]]
    is_header: IsHeader
    reading: Reading


class Rows:
    """Yields (line number, cells), with a stripped cell for each of `names`."""

    def __init__(self, source: Source, line: int, names: list[str], separator: str) -> None:
        while not names[-1]:
            names.pop()
        self.names, self.line, self.separator = names, line, separator
        self.above: list[tuple[int, str]] = []
        """The lines between the last table's rows and this header, as they stand."""
        self.below: list[tuple[int, str]] = []
        self.next_header: tuple[int, list[str], str] | None = None
        """Once the rows are read: the line, names and separator of a table that follows."""
        self._time: int | None = None
        self._keys: Collection[int] = ()
        self._needed = len(names)
        self._source, self._rows = source, self._read(source)

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        return self._rows

    def expect(self, time: int, keys: Collection[int], others: Collection[int] = ()) -> None:
        """Before the rows are read, names the columns in use, which settles doubtful rows."""
        self._time, self._keys, self._needed = time, keys, max(time, *keys, *others) + 1

    def where(self, line: int) -> str:
        return f"{self._source.file.name}, line {line}"

    def find(self, name: str) -> int | None:
        """A column's place. Letter case counts only where two columns differ in nothing else."""
        alike = [i for i, one in enumerate(self.names) if folded(one) == folded(name)]
        found = [i for i in alike if self.names[i] == name] or alike
        if len(found) > 1:
            raise InputError(f"{self.where(self.line)}: two columns are named {name!r}.")
        return found[0] if found else None

    def column(self, name: str) -> int:
        if (found := self.find(name)) is None:
            raise InputError(
                f"{self.where(self.line)}: there is no column {name!r}."
                f"{suggestion(name, self.names)} The columns are {listed(self.names)}."
            )
        return found

    def _read(self, source: Source) -> Iterator[tuple[int, list[str]]]:
        width, separator, others = len(self.names), self.separator, self.below
        numeric, before = 0, [""]
        for line, text in source.lines:
            cells = text.split(separator)
            # Most rows are like the last: as wide, and with a number in the same place.
            usual = len(cells) == width and cells[numeric][:1].isdecimal()
            if usual and text[0].isdecimal() and '"' not in text and separator != " ":
                cells = list(map(str.strip, cells))
            elif not text.strip(_FILLER):
                continue
            else:
                cells = self._cells(line, text)
                place = next((i for i, cell in enumerate(cells) if numbers.marks(cell)), None)
                comment = COMMENT.match(text)
                if (place is None or comment) and (found := header_of(text, source.is_header)):
                    if found == (self.names, separator) and not others:
                        continue
                    self.next_header = line, *found
                    break
                if self._lacks_only_unused(cells, text):
                    cells += [""] * (width - len(cells))
                fits = len(cells) >= width and not any(cells[width:])
                titled = sum(map(bool, cells)) < 2 or "{" in cells[0]
                titled = titled or (fits and self._is_total(cells, before))
                if comment or titled or not fits:
                    if len(others) >= MAX_TITLE_LINES:
                        self._leave_out(others)
                    others.append((line, text))
                    continue
                cells, numeric = cells[:width], place or 0
            if others:
                self._leave_out(others)
            if text[-1] != "\n" and _is_cut(cells[-1], before[-1]):
                source.reading.skip("rows that are cut short", self.where(line))
                continue
            before = cells
            yield line, cells
        self._leave_out([one for one in others if not self.next_header or self._is_row(*one)])

    def _lacks_only_unused(self, cells: list[str], text: str) -> bool:
        """With no line end it may be cut off, and between spaces any cell may be the one gone."""
        if self._time is None or not self._needed <= len(cells) < len(self.names):
            return False
        return text[-1] == "\n" and self.separator != " " and bool(numbers.marks(cells[self._time]))

    def _is_total(self, cells: list[str], above: list[str]) -> bool:
        """In a sweep of reductions, `sum` and `mean` are values like any other."""
        if not _TOTAL.fullmatch(cells[0]):
            return False
        if "total" in cells[0].lower() or not self._keys or numbers.marks(above[0]):
            return True
        rest = [cells[i] for i in self._keys if i]
        return bool(rest) and not any(rest)

    def _cells(self, line: int, text: str) -> list[str]:
        """A quoted cell may hold line breaks."""
        for _ in range(_MAX_LINES_IN_A_ROW):
            try:
                return split(text, self.separator)
            except csv.Error:
                if COMMENT.match(text) or not text.endswith("\n"):
                    if "\n" not in text[:-1]:
                        return [text]
                    break
                if not (more := next(self._source.lines, None)):
                    break
                text += more[1]
        raise InputError(f"{self.where(line)}: a quote is never closed, or a cell is too long.")

    def _is_row(self, line: int, text: str) -> bool:
        cells = text.partition("{")[0].split(self.separator)
        return len(cells) > 1 and any(numbers.marks(cell.strip(_FILLER)) for cell in cells)

    def _leave_out(self, others: list[tuple[int, str]]) -> None:
        for line, text in others:
            if COMMENT.match(text):
                continue
            cells, width = text.partition("{")[0].split(self.separator), len(self.names)
            total = len(cells) <= width and _TOTAL.fullmatch(cells[0].strip(_FILLER))
            if total or not self._is_row(line, text):
                reason = "lines that are not rows of the table"
            elif "".join(cells[width:]).strip(_FILLER):
                raise InputError(
                    f"{self.where(line)}: there are more cells than the header's {width}. "
                    f"Put quotes around a cell that holds {self.separator!r}."
                )
            else:
                reason = "rows that are cut short"
            self._source.reading.skip(reason, self.where(line))
        others.clear()


def _is_cut(cell: str, above: str) -> bool:
    """A last line with no line end may be whole, but not with 14 where others have 148.877120."""
    return (
        len(cell) <= 5 and len(above) >= 12 and bool(numbers.marks(cell) and numbers.marks(above))
    )

"""Streams the tables in a text file, however a spreadsheet or an editor has saved them.

for table in records(file, lambda names: "time" in names, reading):
    m, time = table.column("m"), table.column("time")
    for line, cells in table:
        size, ms = table.whole(cells[m], m, line), table.number(cells[time], time, line)
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from tilewright._importing import numbers
from tilewright._importing.files import File
from tilewright._importing.headers import MAX_TITLE_LINES, IsHeader, header_of
from tilewright._importing.reading import Reading
from tilewright._importing.rows import Rows, Source
from tilewright_core import imported
from tilewright_core.errors import InputError
from tilewright_core.values import Config, Value

_ROWS_FOR_MARKS = 50_000
_NO_TIMES = (2**31 - 1, 2**32 - 1)
_NO_TIME_FROM = 1e18
"""Programs write a type's largest value, or 1e20, for a run that failed."""
_PADDED_GROUP = re.compile(r",0\d\d\b")
_BOOLS = {"true": True, "false": False}


def records(file: File, is_header: IsHeader, reading: Reading) -> Iterator["Table"]:
    """A table for each header row, since files get joined. A file with none is an error."""
    lines, above = enumerate(file.lines(), 1), []
    for line, text in islice(lines, MAX_TITLE_LINES):
        if found := header_of(text, is_header):
            header: tuple[int, list[str], str] | None = line, *found
            break
        above.append((line, text))
    else:
        raise InputError(f"{file.name} has no header row with the columns that are needed.")
    while header:
        table = Table(Source(file, lines, is_header, reading), *header)
        table.above = above
        yield table
        deque(table, maxlen=0)
        above, header = table.below, table.next_header


@dataclass(frozen=True)
class _Survey:
    marks: defaultdict[int, set[str]]
    """The decimal marks that each column is sure to use."""
    widest: defaultdict[int, int]
    """Each column's largest number of nothing but digits."""


class Table(Rows):
    """Rows, and what their cells say as numbers, times and values."""

    def number(self, cell: str, column: int, line: int) -> int | float | None:
        """None for an empty cell or a word, `inf` and `nan` among them."""
        whole, _, fraction = cell.partition(".")
        if (
            (len(fraction) != 3 or whole == "0")
            and (whole + fraction).isdecimal()
            and len(cell) < 100
        ):
            return float(cell) if fraction else int(whole)
        cell = cell.replace("\N{MINUS SIGN}", "-").removeprefix("'")
        if not (marks := numbers.marks(cell)):
            return None
        ambiguous = numbers.is_ambiguous(cell)
        return numbers.read(cell, self._mark(cell, column, line) if ambiguous else marks[0])

    def whole(self, cell: str, column: int, line: int) -> int:
        number = self.number(cell, column, line)
        if number is None or not _is_whole(number):
            raise self.wrong(cell, column, line, "not a whole number")
        return int(number)

    def value(self, cell: str, column: int, line: int, is_size: bool = True) -> Value:
        """A bool, a number or else the text.

        Spreadsheets write 23 as 23.0 and 1.0 as 1, so every whole number is an integer.
        """
        if "," in cell and self._is_list(cell, is_size):
            return cell
        if (number := self.number(cell, column, line)) is None:
            return _BOOLS.get(cell.lower(), cell)
        return int(number) if _is_whole(number) else number

    def _is_list(self, cell: str, is_size: bool) -> bool:
        """16,16 is a tile unless the times have decimal commas. So is 64,128, but not 1,024."""
        if self._time is None or not (marks := numbers.marks(cell)):
            return False
        timed = self._survey.marks[self._time]
        if timed == {","} or (not timed and self.separator == ";"):
            return False
        return "." not in marks or not (is_size or "." in cell or _PADDED_GROUP.search(cell))

    def time(self, cell: str, column: int, line: int) -> float | None:
        """None for what is no time: nothing, a word, infinity, a placeholder, zero or less."""
        if (number := self.number(cell, column, line)) is not None:
            return number if 1e-50 < number < _NO_TIME_FROM and number not in _NO_TIMES else None
        if re.search(r"\d", cell) and not cell.startswith("#"):
            raise self.wrong(cell, column, line, "not a number")
        return None

    def spelt(self, values: Config, line: int) -> str:
        try:
            return imported.spelt(values)
        except InputError as error:
            raise InputError(f"{self.where(line)}: {error}") from None

    def wrong(self, cell: str, column: int, line: int, why: str) -> InputError:
        return InputError(f"{self.where(line)}: {self.names[column]} is {cell!r:.60}, {why}.")

    def _mark(self, cell: str, column: int, line: int) -> str:
        marks = self._survey.marks
        timed = set() if self._time is None else marks[self._time]
        seen = (timed or marks[column]) or set().union(*marks.values())
        if self._time is not None and not timed and self.separator != ";":
            # A comma in a shape or a config may be a list's, so it proves nothing.
            sure = (one - {","} if i in self._keys else one for i, one in marks.items())
            seen = set().union(*sure)
            if "." in cell and ("." in seen or self.separator == ","):
                return "."
        if len(seen) == 1:
            return next(iter(seen))
        if "." in cell and not seen and self._is_plainly_a_fraction(cell, column):
            return "."
        whole, fraction = re.sub("[.,]", "", cell), cell.replace(",", ".")
        why = (
            "which could be a whole number or a fraction, and no other row tells. Write "
            f"{whole} or {fraction}0, or save the file with decimal points and no thousands marks"
        )
        raise self.wrong(cell, column, line, why)

    def _is_plainly_a_fraction(self, cell: str, column: int) -> bool:
        """1.234 is, among times such as 2.345 or 2. Beside 987, or as a size, it may be 1234."""
        if self.separator in ",;":
            return self.separator == ","
        if column in self._keys:
            return False
        whole = self._survey.widest[column]
        return whole >= 1000 or whole < 30 * abs(float(cell))

    @cached_property
    def _survey(self) -> "_Survey":
        """A second look at the first rows."""
        source, survey = self._source, _Survey(defaultdict(set), defaultdict(int))
        lines = islice(enumerate(source.file.again().lines(), 1), self.line, None)
        reading = Reading(source.reading.options)
        ahead = Table(
            Source(source.file, lines, source.is_header, reading), 0, self.names, self.separator
        )
        ahead._keys, ahead._time, ahead._needed = self._keys, self._time, self._needed
        for _, cells in islice(ahead, _ROWS_FOR_MARKS):
            for column, cell in enumerate(cells):
                if cell.isdecimal():
                    survey.widest[column] = max(survey.widest[column], int(cell[:18]))
                elif len(marks := numbers.marks(cell)) == 1:
                    survey.marks[column].add(marks)
        return survey


def _is_whole(number: float) -> bool:
    return isinstance(number, int) or (abs(number) < 2**53 and number.is_integer())

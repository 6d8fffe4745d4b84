"""Streams the tables in a text file, however a spreadsheet or an editor has saved them.

for table in records(file, lambda names: "time" in names, reading):
    m, time = table.column("m"), table.column("time")
    for line, cells in table:
        size, ms = table.whole(cells[m], m, line), table.number(cells[time], time, line)
"""

import csv
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from tilewright._importing import numbers
from tilewright._importing.files import File
from tilewright._importing.reading import Reading
from tilewright._text_files import read_table
from tilewright_core import imported
from tilewright_core.errors import InputError, suggestion
from tilewright_core.values import Config, Value

IsHeader = Callable[[list[str]], bool]
"""Is given a line's cells, each as `folded` spells it."""

_SEPARATORS = "\t;|, "
_MAX_TITLE_LINES = 1000
_MAX_LINES_IN_A_ROW = 100
_ROWS_FOR_MARKS = 50_000
_NO_TIMES = (2**31 - 1, 2**32 - 1)
_NO_TIME_FROM = 1e18
"""Programs write a type's largest value, or 1e20, for a run that failed."""
_FILLER = " \t\n,;|\"':-=+\x1a\ufeff\N{NO-BREAK SPACE}"
# A spreadsheet's error, such as #N/A or #REF!, is no comment.
_COMMENT = re.compile(r"\s*(//|#(?!N/A|[A-Z/0]+[!?]))")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|average|mean", re.I)
_PADDED_GROUP = re.compile(r",0\d\d\b")
_BOOLS = {"true": True, "false": False}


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


def _header(text: str, is_header: IsHeader) -> tuple[list[str], str] | None:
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
    lines = file.head.split("\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES]
    return next((found[0] for line in lines if (found := _header(line, is_header))), None)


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


def records(file: File, is_header: IsHeader, reading: Reading) -> Iterator["Table"]:
    """A table for each header row, since files get joined. A file with none is an error."""
    lines, above = enumerate(file.lines(), 1), []
    for line, text in islice(lines, _MAX_TITLE_LINES):
        if found := _header(text, is_header):
            table: Table | None = Table(_Source(file, lines, is_header, reading), line, *found)
            break
        above.append((line, text))
    else:
        raise InputError(f"{file.name} has no header row with the columns that are needed.")
    while table:
        table.above = above
        yield table
        deque(table, maxlen=0)
        above, table = table.below, table.following


@dataclass(frozen=True)
class _Source:
    file: File
    lines: Iterator[tuple[int, str]]
    is_header: IsHeader
    reading: Reading


@dataclass(frozen=True)
class _Survey:
    marks: defaultdict[int, set[str]]
    """The decimal marks that each column is sure to use."""
    widest: defaultdict[int, int]
    """Each column's largest number of nothing but digits."""


class Table:
    """Yields (line number, cells), with a stripped cell for each of `names`."""

    def __init__(self, source: _Source, line: int, names: list[str], separator: str) -> None:
        while not names[-1]:
            names.pop()
        self.names, self.line, self.separator = names, line, separator
        self.above: list[tuple[int, str]] = []
        """The lines between the last table's rows and this header, as they stand."""
        self.below: list[tuple[int, str]] = []
        self.following: Table | None = None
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
            _Source(source.file, lines, source.is_header, reading), 0, self.names, self.separator
        )
        ahead._keys, ahead._time, ahead._needed = self._keys, self._time, self._needed
        for _, cells in islice(ahead, _ROWS_FOR_MARKS):
            for column, cell in enumerate(cells):
                if cell.isdecimal():
                    survey.widest[column] = max(survey.widest[column], int(cell[:18]))
                elif len(marks := numbers.marks(cell)) == 1:
                    survey.marks[column].add(marks)
        return survey

    def _read(self, source: _Source) -> Iterator[tuple[int, list[str]]]:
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
                comment = _COMMENT.match(text)
                if (place is None or comment) and (found := _header(text, source.is_header)):
                    if found == (self.names, separator) and not others:
                        continue
                    self.following = Table(source, line, *found)
                    break
                if self._lacks_only_unused(cells, text):
                    cells += [""] * (width - len(cells))
                fits = len(cells) >= width and not any(cells[width:])
                titled = sum(map(bool, cells)) < 2 or "{" in cells[0]
                titled = titled or (fits and self._is_total(cells, before))
                if comment or titled or not fits:
                    if len(others) >= _MAX_TITLE_LINES:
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
        self._leave_out([one for one in others if not self.following or self._is_row(*one)])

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
                if _COMMENT.match(text) or not text.endswith("\n"):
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
            if _COMMENT.match(text):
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


def _is_whole(number: float) -> bool:
    return isinstance(number, int) or (abs(number) < 2**53 and number.is_integer())


def _is_cut(cell: str, above: str) -> bool:
    """A last line with no line end may be whole, but not with 14 where others have 148.877120."""
    return (
        len(cell) <= 5 and len(above) >= 12 and bool(numbers.marks(cell) and numbers.marks(above))
    )


def listed(names: list[str]) -> str:
    return ", ".join(name[:60] for name in names[:100] if name)

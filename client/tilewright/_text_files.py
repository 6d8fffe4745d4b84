"""Text and tables as editors and spreadsheets save them."""

import codecs
import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tilewright_core.errors import InputError
from tilewright_core.files import read_past

COMMENT = re.compile(r"\s*(//|#(?!N/A|[A-Z/0]+[!?]))")
"""A spreadsheet's error, such as #N/A or #REF!, is no comment."""


@dataclass(frozen=True)
class Line:
    number: int
    cells: list[str]


def encoding_of(start: bytes) -> str:
    """UTF-16 is told by its mark, or by the zero in its first character."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in start[:2] and start[:2].strip(b"\0"):
        return "utf-16-le" if start[0] else "utf-16-be"
    return "utf-8-sig"


def read_text(path: Path, max_bytes: int) -> str:
    data = read_past(path.expanduser(), max_bytes)
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes >> 20} MiB.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive; save it as CSV.")
    likely = encoding_of(data)
    for encoding in [likely, "cp1252"] if likely == "utf-8-sig" else [likely]:
        try:
            text = data.decode(encoding)
        except UnicodeError:
            continue
        if "\0" not in text:
            text = re.sub("\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")
            return text.replace("\N{MINUS SIGN}", "-").rstrip("\x1a")
    raise InputError(f"{path} is not a text file.")


def read_table(text: str) -> tuple[list[Line], str]:
    """The lines that hold something, split into cells, and the separator that they use."""
    lines = ["" if COMMENT.match(line) else line for line in text.split("\n")]
    # Excel's own hint about the separator; the lines themselves tell.
    lines = ["" if re.fullmatch(r'"?sep=."?', line.strip(), re.I) else line for line in lines]
    sample = [line for line in lines if line.strip()][:200]
    separator = max("\t;|,", key=lambda candidate: _agreement(sample, candidate))
    if 2 * _agreement(sample, separator) < len(sample):
        rows = [Line(number, line.split()) for number, line in enumerate(lines, 1)]
        return [row for row in rows if row.cells], " "
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=separator, skipinitialspace=True)
    try:
        rows = [Line(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}.") from None
    # A line of only dashes is the rule under a Markdown table's header.
    return [row for row in rows if "".join(row.cells).strip(":- ")], separator


def _agreement(lines: list[str], separator: str) -> int:
    """How many lines hold the separator equally often, outside quotes."""
    counts = Counter(re.sub(r'"[^"]*"', "", line).count(separator) for line in lines)
    return max((times for count, times in counts.items() if count), default=0)

"""Lists of shapes in CSV, JSON or plain text files."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tilewright import _shape_text as text_form
from tilewright._text_files import Line, read_table, read_text
from tilewright_core.errors import InputError
from tilewright_core.values import Value

MAX_BYTES = 4 * 2**20

Shapes = list[dict[str, Value]]

_SHAPE_LINE = re.compile(rf"""["'(\[\s-]*(\w+\s*=|\d[\d./:]*{text_form.TIMES.pattern}\d)""")
_LABELS = {"name", "id", "label", "title", "comment", "comments", "note", "notes", "description"}
"""Columns that are there for people, and are no part of a shape."""
_WORD_FOR_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}


def read(path: Path) -> Shapes:
    text = read_text(path, MAX_BYTES)
    shapes: Shapes = []
    try:
        for some in _json(text) if _is_json(path, text) else _lines(text):
            shapes += some
            text_form.check_count(len(shapes))
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    if not shapes:
        raise InputError(f"{path} holds no shapes.")
    return shapes


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".json", ".jsonl") or text.lstrip().startswith(("{", "["))


def _json(text: str) -> Iterator[Shapes]:
    # Comments and a last comma are not JSON, but hand-written files have them.
    extras = r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/'
    text = re.sub(extras, lambda m: m[1] or "\n" * m[0].count("\n"), text, flags=re.S)
    text = re.sub(r'("(?:[^"\\\n]|\\.)*")|,(?=\s*[\]}])', lambda m: m[1] or "", text)
    decoder, position, items = json.JSONDecoder(), 0, []
    while start := re.compile(r"[^\s,]").search(text, position):
        try:
            data, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno}: this is not JSON ({error.msg}).") from None
        except (RecursionError, ValueError):
            raise InputError("as JSON: it nests too deeply, or has too long a number.") from None
        items += _json_items(data)
    for number, item in enumerate(items, 1):
        with _at(f"item {number}"):
            yield _json_shape(item)


def _json_items(data: Any) -> list[Any]:
    if isinstance(data, dict):
        if isinstance(columns := data.get("columns"), list) and isinstance(data.get("data"), list):
            rows = [row if isinstance(row, list) else [] for row in data["data"]]
            if any(len(row) != len(columns) for row in rows):
                raise InputError("as JSON: a row of `data` does not match `columns`.")
            return [dict(zip(map(str, columns), row, strict=True)) for row in rows]
        lists = [key for key, value in data.items() if _is_shape_list(key, value)]
        if lists and (beside := [k for k in data if k not in lists and k.lower() not in _LABELS]):
            raise InputError(
                f"as JSON: {beside[0]!r} stands beside the list of shapes. "
                "Put it in each shape, or take it out."
            )
        if lists:
            return [item for key in lists for item in data[key]]
        lengths = {len(value) if isinstance(value, list) else 1 for value in data.values()}
        if len(lengths) == 1 and lengths != {1}:
            raise InputError(
                "as JSON: lists of equal length could be columns or could be choices. "
                'Write one object for each shape, or choices as text: "m=4/8,n=4/8".'
            )
    return data if isinstance(data, list) and not _is_sizes(data) else [data]


def _is_shape_list(key: str, value: Any) -> bool:
    def is_shape(item: Any) -> bool:
        return isinstance(item, dict | list) or (
            isinstance(item, str) and bool(_SHAPE_LINE.match(item))
        )

    return isinstance(value, list) and (key.lower() == "shapes" or any(map(is_shape, value)))


def _is_sizes(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 3 and all(type(v) in (int, float) for v in item)


def _json_shape(item: Any) -> Shapes:
    if isinstance(item, str):
        return text_form.parse(item)
    if _is_sizes(item):
        item = dict(zip("mnk", item, strict=True))
    if not isinstance(item, dict):
        raise InputError(f'{item!r:.60} is not a shape such as {{"m": 23, "n": 23, "k": 23}}.')
    if isinstance(item.get("shape"), dict):  # An answer, as `best --json` prints it.
        return text_form.from_mapping(item["shape"])
    given = {key.strip(): value for key, value in item.items() if value is not None}
    given = {key: value for key, value in given.items() if key.lower() not in _LABELS}
    for key, value in given.items():
        value = text_form.scalar(value.strip()) if isinstance(value, str) else value
        given[key] = _whole(value)
    return text_form.from_mapping(given)


def _whole(value: Any) -> Any:
    """Spreadsheets and data frames write 23 as 23.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _lines(text: str) -> Iterator[Shapes]:
    numbered = [(n, re.sub(r"(^|\s)#.*", "", s).strip()) for n, s in enumerate(text.split("\n"), 1)]
    filled = [(number, line) for number, line in numbered if line.strip(",;\t\"' ")]
    first = next((i for i, (_, line) in enumerate(filled) if _SHAPE_LINE.match(line)), None)
    listed = sum(bool(_SHAPE_LINE.match(line)) and "sep=" not in line for _, line in filled)
    headed = first and len(re.findall(r"[^,;\t]+", filled[first - 1][1])) > 1
    if (
        first is None
        or 2 * listed < len(filled) - first
        or (headed and "=" not in filled[first][1])
    ):
        yield from _table(text)
        return
    for i, (number, line) in enumerate(filled):
        if i < first and not line[0].isdigit() and not re.search(r"\w[xX]\w+[xX]\d", line):
            continue  # A title.
        with _at(f"line {number}"):
            line = re.sub(r"""^- |["'()\[\]]""", "", line)
            packed = [part for part in re.split(r"[\s,;]+", line) if part]
            several = "=" not in line and all(len(text_form.TIMES.split(p)) == 3 for p in packed)
            for part in packed if several else [line]:
                yield text_form.parse(part)


def _table(text: str) -> Iterator[Shapes]:
    lines, separator = read_table(re.sub(r"(?m)^\s*\((.*)\),?\s*$|[ \t]+#\s.*$", r"\1", text))
    start = next((i for i, line in enumerate(lines) if _is_data(line)), None)
    if start is None:
        if len(lines) > 1:
            raise InputError(f"line {lines[1].number}: no row has a number in it.")
        return
    width = len(_filled(lines[start]))
    header = lines[start - 1] if start else None
    if header is None and lines[start].number > 1:
        # NumPy's savetxt writes the header as a comment.
        above = text.split("\n")[lines[start].number - 2].strip().lstrip("#")
        words = [word.strip() for word in above.split(separator.strip() or None)]
        named = all(map(text_form.KEY.fullmatch, words)) and len(words) == len(lines[start].cells)
        if named and (separator != " " or max(map(len, words)) == 1 or width != 3):
            header = Line(lines[start].number - 1, words)
    if header is None or len(_filled(header)) < min(width, 2):
        if width != 3 or not all(cell[:1].isdigit() for cell in _filled(lines[start])):
            raise InputError(
                f"line {lines[start].number}: a table without a header must have just m, n and k. "
                "Name the columns in a line above this one."
            )
        names = iter("mnk")
        header = Line(0, [next(names) if cell else "" for cell in lines[start].cells])
    keys = [re.sub(r"[\s-]+", "_", cell) for cell in header.cells]
    filled = [key for key in keys if key]
    if len(set(filled)) < len(filled):
        raise InputError(f"line {header.number}: two columns have the same name.")
    numeric = {
        key
        for line in lines[start:]
        for key, cell in zip(keys, line.cells, strict=False)
        if re.fullmatch(r"[+-]?\d[\d., ]*", cell)
    }
    for line in lines[start:]:
        if line.cells != header.cells:  # Files that were joined repeat their header.
            with _at(f"line {line.number}"):
                yield _row(keys, line, separator, numeric)


def _filled(line: Line) -> list[str]:
    return [cell for cell in line.cells if cell]


def _is_data(line: Line) -> bool:
    """A title or a header may hold a date or a count, but more than that is words."""
    numbers = sum(
        bool(re.fullmatch(r"[+-]?\d[\d.,/:x ]*(e[+-]?\d+)?", c, re.I)) for c in line.cells
    )
    dates = sum(bool(re.fullmatch(r"\d+([./-])\d+\1\d{4}.*", cell)) for cell in line.cells)
    return numbers > dates and 4 * numbers >= len(_filled(line))


def _row(keys: list[str], line: Line, separator: str, numeric: set[str]) -> Shapes:
    if any(line.cells[len(keys) :]) or any(keys[len(line.cells) :]):
        raise InputError(f"it has {len(line.cells)} cells, and the header has {len(keys)}.")
    choices: dict[str, list[Any]] = {}
    for key, cell in zip(keys, line.cells, strict=False):
        # A column with no name is a data frame's row number.
        if not key or key.lower().startswith("unnamed:") or key.lower() in _LABELS:
            continue
        if cell.lower() in _WORD_FOR_NOTHING and (key in numeric or not cell):
            if key in numeric:
                raise InputError(f"{key} has no value.")
            continue
        if len(text_form.TIMES.split(cell)) == 3 and key.lower() in ("shape", "size", "mxnxk"):
            choices |= {k: [v] for k, v in text_form.parse(cell)[0].items()}
            continue
        choices[key] = [_whole(v) for v in text_form.values_of(key, _number(key, cell, separator))]
        if key in numeric and isinstance(choices[key][0], str):
            raise InputError(f"{key} is {cell!r:.40} here, and a number in other rows.")
    return text_form.combine(choices)


def _number(key: str, cell: str, separator: str) -> str:
    """Respells a cell that holds a number in some locale's way."""
    if re.fullmatch(r"[1-9]\d{0,2}([ '_\N{NARROW NO-BREAK SPACE}]\d{3})+", cell):
        return re.sub(r"\D", "", cell)
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*", cell):
        if grouped[2] or grouped[1] == separator:
            return re.sub(r"\D", "", cell)
        if grouped[1] == "," or separator == ";" or key.lower() in ("m", "n", "k"):
            raise InputError(
                f"{key}={cell} could be a whole number or a fraction. "
                "Save the file without thousands separators."
            )
    return cell.replace(",", ".") if re.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?", cell) else cell

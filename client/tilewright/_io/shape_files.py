"""Lists of shapes in CSV, JSON or plain text files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tilewright._io import files, json_stream, summaries
from tilewright._io import shape_text as text_form
from tilewright._io.shape_table import LABELS, NOTHING, Shapes, shapes_in, whole
from tilewright_core.errors import InputError

MAX_BYTES = 4 * 2**20

_SHAPE_LINE = re.compile(rf"""["'(\[\s-]*(\w+\s*=|\d[\d./:]*{text_form.TIMES.pattern}\d)""")


def read(path: Path) -> Shapes:
    file = files.whole(path, MAX_BYTES)
    with file.text() as stream:
        text = stream.read()
    if "\0" in text:
        raise InputError(f"{path} is not a text file.")
    is_json = path.suffix.lower() in (".json", ".jsonl") or text.lstrip().startswith(("{", "["))
    shapes: Shapes = []
    for some in _json(file) if is_json else _lines(file.name, text):
        shapes += some
        with _at(file.name):
            text_form.check_count(len(shapes))
    if not shapes:
        raise InputError(f"{path} holds no shapes.")
    return shapes


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _json(file: files.File) -> Iterator[Shapes]:
    items = []
    with json_stream.walk(file) as cursor:
        for document in cursor.documents():
            with _at(file.name):
                items += _json_items(document)
    objects = [item for item in items if isinstance(item, dict) and "shape" not in item]
    numeric = {key for item in objects for key, v in item.items() if type(v) in (int, float)}
    numeric = {key for key in numeric if key.lower() not in LABELS}
    for number, item in enumerate(items, 1):
        with _at(f"{file.name}, item {number}"):
            for key in sorted(numeric & item.keys()) if isinstance(item, dict) else ():
                if str(item[key]).strip().lower() in NOTHING:
                    raise InputError(f"{key} has no value.")
            shapes = _json_shape(item)
        yield shapes


def _json_items(data: Any) -> list[Any]:
    if isinstance(data, dict):
        if isinstance(columns := data.get("columns"), list) and isinstance(data.get("data"), list):
            rows = [row if isinstance(row, list) else [] for row in data["data"]]
            if any(len(row) != len(columns) for row in rows):
                raise InputError("a row of `data` does not match `columns`.")
            return [dict(zip(map(str, columns), row, strict=True)) for row in rows]
        lists = [key for key, value in data.items() if _is_shape_list(key, value)]
        if lists and (beside := [k for k in data if k not in lists and k.lower() not in LABELS]):
            raise InputError(
                f"{beside[0]!r} stands beside the list of shapes. "
                "Put it in each shape, or take it out."
            )
        if lists:
            return [item for key in lists for item in data[key]]
        lengths = {len(value) if isinstance(value, list) else 1 for value in data.values()}
        if len(lengths) == 1 and lengths != {1}:
            raise InputError(
                "lists of equal length could be columns or could be choices. "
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
    given = {key: value for key, value in given.items() if key.lower() not in LABELS}
    for key, value in given.items():
        value = text_form.scalar(value.strip()) if isinstance(value, str) else value
        given[key] = whole(value)
    return text_form.from_mapping(given)


def _lines(name: str, text: str) -> Iterator[Shapes]:
    text = text.replace("\N{MINUS SIGN}", "-").rstrip("\x1a")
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
        yield from shapes_in(name, text)
        return
    for i, (number, line) in enumerate(filled):
        if i < first and not line[0].isdigit() and not re.search(r"\w[xX]\w+[xX]\d", line):
            continue  # A title.
        if summaries.is_total(line.strip(",;\t\"' ")):
            continue
        with _at(f"{name}, line {number}"):
            line = re.sub(r"""^- |["'()\[\]]""", "", line)
            packed = [part for part in re.split(r"[\s,;]+", line) if part]
            several = "=" not in line and all(len(text_form.TIMES.split(p)) == 3 for p in packed)
            found = [text_form.parse(part) for part in (packed if several else [line])]
        yield from found

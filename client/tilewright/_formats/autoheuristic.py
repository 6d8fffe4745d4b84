"""Reads PyTorch's AutoHeuristic logs: a line of JSON, then a table of choices and times."""

import csv
import json
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tilewright._importing.files import File
from tilewright._importing.reading import Options, Reading
from tilewright_core.errors import InputError
from tilewright_core.imported import Origin, Row, spelt
from tilewright_core.values import Value, canonical

TOOL = "AutoHeuristic"
_SIZE = re.compile(r"(BLOCK-[A-Z]+|numstages|numwarps)=(-?\d+)")
_NAMES = {"numstages": "num_stages", "numwarps": "num_warps"}


def recognises(file: File, options: Options) -> bool:
    return "numerical_features" in file.head and "feedback" in file.head.lower()


@lru_cache(maxsize=4096)
def config_of(choice: str) -> dict[str, Value]:
    sizes = {_NAMES.get(k, k.replace("-", "_")): int(v) for k, v in _SIZE.findall(choice)}
    return {"choice": choice, **sizes}


def rows(file: File, reading: Reading) -> Iterator[Row]:
    lines = file.lines()
    header: dict[str, Any] = json.loads(next(lines))
    major, minor = header["device_capa"]
    device = f"NVIDIA sm_{major}{minor} ({header['shared_memory']} bytes of shared memory)"
    origin = Origin(header["name"], device, TOOL, "cuda", canonical(header))
    table = csv.reader(lines)
    names = next(table)[:-2]
    numerical = set(header["numerical_features"])

    @lru_cache(maxsize=4096)
    def shape_of(cells: tuple[str, ...]) -> str:
        pairs = zip(names, cells, strict=True)
        return spelt({name: int(cell) if name in numerical else cell for name, cell in pairs})

    spelt_config = lru_cache(maxsize=4096)(lambda choice: spelt(config_of(choice)))
    for cells in table:
        where = f"{file.name}, line {table.line_num + 1}"
        try:
            time_ms = math.inf if cells[-1] == "None" else float(cells[-1])
            shape = shape_of(tuple(cells[:-2]))
        except ValueError as error:
            raise InputError(f"{where}: {error}.") from None
        if 0 < time_ms < math.inf:
            yield Row(origin, shape, spelt_config(cells[-2]), time_ms * 1e6)
        else:
            reading.skip("rows with no finite time", where)

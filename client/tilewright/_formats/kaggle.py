"""The submission file of Kaggle's competition on TpuGraphs, "Fast or Slow?"."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from tilewright_core.errors import InputError
from tilewright_model.graph.program import Graph

_TILES_SCORED = 5
_COLLECTION = re.compile(r"tile:\w+|layout:\w+:\w+")


def submission(orders: Iterable[tuple[Graph, list[int]]], collection: str = "") -> Iterator[str]:
    """The lines of the file. `collection` is for graphs whose paths name none."""
    if collection and not _COLLECTION.fullmatch(collection):
        raise InputError(f"{collection!r} is no collection, such as tile:xla or layout:nlp:random.")
    yield "ID,TopConfigs\n"
    written: set[str] = set()
    for graph, order in orders:
        assert graph.configs is not None
        kind = graph.configs.kind
        place = graph.collection or collection or ("tile:xla" if kind == "tile" else "")
        if not place.startswith(kind):
            raise InputError(
                f"{graph.name} is in no {kind} collection's folder, and its ID needs one. "
                "Give it as, say, --collection layout:xla:random."
            )
        if (key := f"{place}:{graph.name}") in written:
            raise InputError(f"Two graphs have the ID {key}; a submission has each once.")
        written.add(key)
        listed = order[:_TILES_SCORED] if kind == "tile" else order
        line = io.StringIO()
        csv.writer(line).writerow([key, ";".join(map(str, listed))])
        yield line.getvalue().removesuffix("\r\n") + "\n"

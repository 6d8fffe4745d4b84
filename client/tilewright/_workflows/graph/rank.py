"""Ordering each graph's configs, fastest first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright._workflows.graph import files as graph_files
from tilewright._workflows.listener import Listener
from tilewright_core.errors import InputError

if TYPE_CHECKING:
    from tilewright_model.graph.model_file import Model
    from tilewright_model.graph.program import Graph


def rank(
    paths: Sequence[Path],
    model: Path,
    *,
    graph: str,
    split: str,
    csv: Path | None,
    collection: str,
    ranked: "Callable[[Graph, list[int]], None]",
    listener: Listener,
) -> list[Path]:
    """Hands each graph to `ranked` with its order, and returns the files written.

    The graphs of a data set do not fit in memory together, so none is kept.
    """
    from tilewright_model.graph import model_file, reading

    files = graph_files.listed(paths, split)
    if graph and len(files) > 1:
        raise InputError(f"--graph takes one file, not {len(files):,}.")
    if collection and csv is None:
        raise InputError("--collection is for --csv.")
    if csv is not None:
        graph_files.check_out(csv := csv.expanduser(), "--csv", [*files, model])
        if not split and any(graph_files.split_of(f) == "test" for f in files if f not in paths):
            files = [f for f in files if f in paths or graph_files.split_of(f) == "test"]
    loaded = model_file.read(model)
    graphs: Iterable[Graph] = (one for _, one in graph_files.graphs(files, paths, listener))
    if graph:
        graphs = [reading.read_one(files[0], graph)]

    def orders() -> "Iterator[tuple[Graph, list[int]]]":
        empty = True
        for one, order in _orders(graphs, loaded, listener):
            empty = False
            ranked(one, order)
            yield one, order
        if empty:
            raise InputError(f"There are no configs to rank in {', '.join(map(str, paths))}.")

    if csv is None:
        for _ in orders():
            pass
        return []
    from tilewright._formats.kaggle import submission
    from tilewright._workflows.writing import write

    write(csv, submission(orders(), collection))
    return [csv]


def _orders(
    graphs: "Iterable[Graph]", model: "Model", listener: Listener
) -> "Iterator[tuple[Graph, list[int]]]":
    ranker = graph_files.rankers(model)
    for graph in graphs:
        if (configs := graph.configs) is None:
            continue
        if len(configs.features) < 2:
            listener.warning(f"The configs of {graph.name} are all alike, and keep their order.")
            yield graph, list(range(len(configs.rows)))
        else:
            yield graph, ranker(configs.kind).order(graph)

"""`tilewright graph rank`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilewright._cli import completion, graph_files, options
from tilewright._cli.output import literal, print_json, say, show, table, wrote
from tilewright._cli.progress import progress
from tilewright._io.figures import nanoseconds
from tilewright_core.errors import InputError

if TYPE_CHECKING:
    from tilewright_model.graph.model_file import Model
    from tilewright_model.graph.program import Graph

_SHOWN = 10


def rank(
    paths: graph_files.Paths,
    model: graph_files.ModelPath,
    graph: Annotated[
        str, typer.Option(metavar="NAME", help="Only this graph, of a file that holds several.")
    ] = "",
    split: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Only files in train, valid or test folders.",
            autocompletion=completion.one_of(graph_files.SPLITS),
        ),
    ] = "",
    csv: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write a Kaggle submission. Of a tree with test folders, it has only those.",
        ),
    ] = None,
    collection: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="For IDs in --csv, where paths do not tell: layout:xla:random."
        ),
    ] = "",
    as_json: options.Json = False,
) -> None:
    """Order each graph's configs, fastest first."""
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
    found: list[dict[str, object]] = []

    def reported(
        orders: "Iterable[tuple[Graph, list[int]]]",
    ) -> "Iterator[tuple[Graph, list[int]]]":
        for one, order in orders:
            found.append({"name": one.name} | ({"order": order} if as_json else {}))
            if not as_json and csv is None:
                _show(one, order)
            yield one, order
        if not found:
            raise InputError(f"There are no configs to rank in {', '.join(map(str, paths))}.")

    with progress() as update:
        graphs: Iterable[Graph] = (one for _, one in graph_files.graphs(files, paths, update))
        if graph:
            graphs = [reading.read_one(files[0], graph)]
        orders = reported(_orders(graphs, loaded))
        if csv is None:
            for _ in orders:
                pass
        else:
            from tilewright._formats.kaggle import submission
            from tilewright._workflows.writing import write

            write(csv, submission(orders, collection))
    written = wrote([csv], f"{len(found):,} graph{'s' * (len(found) != 1)}") if csv else {}
    if as_json:
        print_json((found[0] if len(found) == 1 else {"graphs": found}) | written)


def _orders(graphs: "Iterable[Graph]", model: "Model") -> "Iterator[tuple[Graph, list[int]]]":
    ranker = graph_files.rankers(model)
    for graph in graphs:
        if (configs := graph.configs) is None:
            continue
        if len(configs.features) < 2:
            say(f"The configs of {graph.name} are all alike, and keep their order.", "yellow")
            yield graph, list(range(len(configs.rows)))
        else:
            yield graph, ranker(configs.kind).order(graph)


def _show(graph: "Graph", order: list[int]) -> None:
    configs = graph.configs
    assert configs is not None
    firsts: dict[int, int] = {}
    for index in order:
        firsts.setdefault(int(configs.rows[index]), index)
    firsts.pop(-1, None)
    rows = [
        [
            str(place),
            str(index),
            nanoseconds(float(configs.times_ns[line]) if configs.runs[line] else None),
            "the compiler's default" if line == configs.default else "",
        ]
        for place, (line, index) in enumerate(list(firsts.items())[:_SHOWN], 1)
    ]
    counts = f": {len(order):,} {configs.kind} configs, {len(firsts):,} distinct"
    more = f"--json lists all {len(order):,}.\n" if len(order) > len(rows) else ""
    show(
        literal(graph.name, "bold") + literal(counts),
        table([">place", ">config", ">measured", ""], rows),
        literal(more, "dim"),
    )

"""`tilewright graph rank`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilewright._cli import graph_options, options
from tilewright._cli.output import literal, print_json, show, table, wrote
from tilewright._cli.progress import listening
from tilewright._io.figures import nanoseconds
from tilewright_core.wording import count

if TYPE_CHECKING:
    from tilewright_model.graph.program import Graph

_SHOWN = 10


def rank(
    paths: graph_options.Paths,
    model: graph_options.ModelPath,
    graph: Annotated[
        str, typer.Option(metavar="NAME", help="Only this graph, of a file that holds several.")
    ] = "",
    split: graph_options.Split = "",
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
    """Order each graph's configs, fastest first.

    --json gives name and order, which has every config index of the file; of several graphs, a list
    of those under graphs. --csv writes the columns ID and TopConfigs, with all of a layout's
    configs and a tile kernel's first five.
    """
    from tilewright._workflows.graph import rank as workflow

    found: list[dict[str, object]] = []

    def ranked(one: "Graph", order: list[int]) -> None:
        found.append({"name": one.name} | ({"order": order} if as_json else {}))
        if not as_json and csv is None:
            _show(one, order)

    with listening() as listener:
        files = workflow.rank(
            paths,
            model,
            graph=graph,
            split=split,
            csv=csv,
            collection=collection,
            ranked=ranked,
            listener=listener,
        )
    written = wrote(files, count(len(found), "graph")) if files else {}
    if as_json:
        print_json((found[0] if len(found) == 1 else {"graphs": found}) | written)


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
    counts = f": {count(len(order), f'{configs.kind} config')}, {len(firsts):,} distinct"
    more = f"--json lists all {len(order):,}.\n" if len(order) > len(rows) else ""
    show(
        literal(graph.name, "bold") + literal(counts),
        table([">place", ">config", ">measured", ""], rows),
        literal("").append(more, "dim"),
    )

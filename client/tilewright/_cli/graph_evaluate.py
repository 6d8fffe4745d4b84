"""`tilewright graph evaluate`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from tilewright._cli import graph_options, options
from tilewright._cli.output import literal, print_json, say, show, table
from tilewright._cli.progress import listening
from tilewright._workflows.graph.files import MAX_SCORED_CONFIGS
from tilewright_core.wording import count

if TYPE_CHECKING:
    from tilewright_model.graph.ranking.evaluation import Figures, Summary

_NAMES = {
    "model": "the model",
    "trees": "boosted trees",
    "default": "compiler's default",
    "random": "random order",
}


def evaluate(
    paths: graph_options.Paths,
    model: graph_options.ModelPath,
    split: graph_options.Split = "",
    max_configs: Annotated[
        int, typer.Option(metavar="N", min=2, help="Of a graph with more runs, score a sample.")
    ] = MAX_SCORED_CONFIGS,
    as_json: options.Json = False,
) -> None:
    """Score a model's order of measured configs, beside boosted trees and random order.

    Top K is the best time among the first K configs over the best of all, less 1. Tau is Kendall's
    tau-b. Clear tau counts only pairs that differ by more than 99% of the graph's repeated configs
    differ from themselves, and needs five of those. Figures are means over a collection's graphs,
    and --json adds each graph's.
    """
    from tilewright._workflows.graph import evaluate as workflow

    with listening() as listener:
        done = workflow.evaluate(paths, model, split, max_configs, listener)
    if as_json:
        print_json({"groups": [*map(asdict, done.groups)], "graphs": [*map(asdict, done.graphs)]})
    else:
        print_summaries(done.groups)
    for note in done.notes:
        say(note, "yellow")


def print_summaries(summaries: "Sequence[Summary]") -> None:
    for one in summaries:
        title = literal(" ".join(filter(None, [one.collection, one.split])), "bold")
        counts = f"{count(one.graphs, 'graph')}, {count(one.configs, 'config')}"
        rows = [[_NAMES.get(name, name), *_cells(figures)] for name, figures in one.methods.items()]
        show(
            title + literal(f", {one.data}: {counts}"),
            table(["order", ">top 1", ">top 5", ">top 10", ">tau", ">clear tau"], rows),
            literal(""),
        )
    key = "Top K is the slowdown of the best of the first K. "
    show(literal(key + "Clear tau leaves out pairs as close as repeats are.", "dim"))


def _cells(figures: "Figures") -> list[str]:
    slowdowns = (figures.top_1, figures.top_5, figures.top_10)
    return [
        *("-" if value is None else f"{value:.2%}" for value in slowdowns),
        *("-" if value is None else f"{value:.3f}" for value in (figures.tau, figures.clear_tau)),
    ]

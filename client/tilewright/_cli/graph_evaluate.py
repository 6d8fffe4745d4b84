"""`tilewright graph evaluate`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from tilewright._cli import completion, graph_files, options
from tilewright._cli.output import literal, print_json, say, show, table
from tilewright._cli.progress import progress
from tilewright_core.errors import InputError

if TYPE_CHECKING:
    from tilewright_model.graph.model_file import Model
    from tilewright_model.graph.program import Graph
    from tilewright_model.graph.ranking.evaluation import Figures, Scored, Summary

MAX_CONFIGS = 20_000
_NAMES = {
    "model": "the model",
    "trees": "boosted trees",
    "default": "compiler's default",
    "random": "random order",
}


def evaluate(
    paths: graph_files.Paths,
    model: graph_files.ModelPath,
    split: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Only files in train, valid or test folders.",
            autocompletion=completion.one_of(graph_files.SPLITS),
        ),
    ] = "",
    max_configs: Annotated[
        int, typer.Option(metavar="N", min=2, help="Of a graph with more runs, score a sample.")
    ] = MAX_CONFIGS,
    as_json: options.Json = False,
) -> None:
    """Score a model's order of measured configs, beside boosted trees and random order."""
    from tilewright._formats.graph_manifest import is_manifest
    from tilewright_model.graph import model_file

    files, loaded = graph_files.listed(paths, split), model_file.read(model)
    for file in filter(is_manifest, files):
        raise InputError(
            f"{file} lists no configs to order. To score run-time estimates, give the manifest "
            "to `graph train` with --hold-out 0.3."
        )
    with progress() as update:
        read = graph_files.graphs(files, paths, update, max_configs)
        scored = scores((graph for _, graph in read), loaded, max_configs)
    if not scored:
        raise InputError(
            "There is nothing to score: no graph has two distinct configs with times. "
            "The times of TpuGraphs' test files are withheld."
        )
    from tilewright_model.graph.ranking import evaluation

    summaries = evaluation.summarise(scored)
    if as_json:
        print_json({"groups": [*map(asdict, summaries)], "graphs": [*map(asdict, scored)]})
    else:
        print_summaries(summaries)
    if any(one.data == evaluation.TRAINED for one in scored):
        say(
            "Figures on what the model was trained on say nothing of new configs, and have no "
            "trees beside them. Score other graphs, or train with --hold-out 0.3.",
            "yellow",
        )


def scores(graphs: "Iterable[Graph]", model: "Model", max_configs: int) -> "list[Scored]":
    ranker = graph_files.rankers(model)
    scored, untimed, sampled = [], 0, 0
    lacking: list[Graph] = []
    for graph in graphs:
        if graph.configs is None or len(graph.configs.timed) < 2:
            untimed += 1
        elif graph.configs.kind not in model.parts:
            lacking = [graph]
        else:
            from tilewright_model.graph.ranking.evaluation import score

            sampled += len(graph.configs.rows) > max_configs
            scored.append(score(graph, ranker(graph.configs.kind)))
    for kind in (graph.configs.kind for graph in lacking if graph.configs):
        if not scored:
            model.part(kind)
        say(f"Left out the {kind} graphs: the model has no {kind} part.", "yellow")
    if untimed and scored:
        say(f"Left out graphs with fewer than two distinct timed configs: {untimed:,}.")
    if sampled:
        say(f"Graphs scored on a sample of {max_configs:,} runs: {sampled:,}.", "yellow")
    return scored


def print_summaries(summaries: "Sequence[Summary]") -> None:
    for one in summaries:
        title = literal(" ".join(filter(None, [one.collection, one.split])), "bold")
        counts = f"{one.graphs:,} graph{'s' * (one.graphs != 1)}, {one.configs:,} configs"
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

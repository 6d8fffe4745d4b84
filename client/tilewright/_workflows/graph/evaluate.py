"""Scoring a model's order of measured configs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright._workflows.graph import files as graph_files
from tilewright._workflows.listener import Listener
from tilewright_core.errors import InputError

if TYPE_CHECKING:
    from tilewright_model.graph.model_file import Model
    from tilewright_model.graph.program import Graph
    from tilewright_model.graph.ranking.evaluation import Scored, Summary


@dataclass(frozen=True)
class GraphScores:
    groups: "Sequence[Summary]"
    graphs: "Sequence[Scored]"
    notes: tuple[str, ...] = ()


def evaluate(
    paths: Sequence[Path], model: Path, split: str, max_configs: int, listener: Listener
) -> GraphScores:
    from tilewright._formats.graph_manifest import is_manifest
    from tilewright_model.graph import model_file

    files, loaded = graph_files.listed(paths, split), model_file.read(model)
    for file in filter(is_manifest, files):
        raise InputError(
            f"{file} lists no configs to order. To score run-time estimates, give the manifest "
            "to `graph train` with --hold-out 0.3."
        )
    read = graph_files.graphs(files, paths, listener, max_configs)
    scored = scores((graph for _, graph in read), loaded, max_configs, listener)
    if not scored:
        raise InputError(
            "There is nothing to score: no graph has two distinct configs with times. "
            "The times of TpuGraphs' test files are withheld."
        )
    from tilewright_model.graph.ranking import evaluation

    notes: tuple[str, ...] = ()
    if any(one.data == evaluation.TRAINED for one in scored):
        notes = (
            "Figures on what the model was trained on say nothing of new configs, and have no "
            "trees beside them. Score other graphs, or train with --hold-out 0.3.",
        )
    return GraphScores(evaluation.summarise(scored), scored, notes)


def scores(
    graphs: "Iterable[Graph]", model: "Model", max_configs: int, listener: Listener
) -> "list[Scored]":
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
        listener.warning(f"Left out the {kind} graphs: the model has no {kind} part.")
    if untimed and scored:
        listener.note(f"Left out graphs with fewer than two distinct timed configs: {untimed:,}.")
    if sampled:
        listener.warning(f"Graphs scored on a sample of {max_configs:,} runs: {sampled:,}.")
    return scored

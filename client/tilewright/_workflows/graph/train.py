"""Training whichever the data supports: tile order, layout order, run-time estimates."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilewright._io.durations import seconds
from tilewright._io.figures import clock
from tilewright._workflows.graph import evaluate
from tilewright._workflows.graph import files as graph_files
from tilewright._workflows.listener import Listener
from tilewright_core.errors import InputError
from tilewright_core.wording import count

if TYPE_CHECKING:
    from tilewright_model.graph.model_file import Part
    from tilewright_model.graph.program import Graph
    from tilewright_model.graph.ranking.evaluation import Summary
    from tilewright_model.graph.ranking.examples import Example
    from tilewright_model.graph.ranking.fitting import RankingState
    from tilewright_model.graph.ranking.training import Settings
    from tilewright_model.graph.ranking.workspace import Workspace


@dataclass(frozen=True)
class TrainedModel:
    facts: dict[str, Any]
    """On each part of the model, by its name."""
    lines: list[str]
    """The same in words."""
    scores: "list[Summary]"
    """On the validation graphs and the held-out configs."""


@dataclass(frozen=True)
class _Data:
    examples: "list[Example]"
    scored: list[Path]
    """The files that hold validation graphs or held-out configs."""
    timed: list[Path]
    """Those that hold a program with a run time."""


def train(
    paths: Sequence[Path],
    out: Path,
    *,
    steps: int | None,
    time: float | str | None,
    hold_out: float,
    max_configs: int,
    seed: int,
    unit: str,
    clock_ghz: float | None,
    written: Callable[[Path], None],
    listener: Listener,
) -> TrainedModel:
    """After an interruption, the same call goes on from its last checkpoint.

    `written` is called once the model is safe, before the scoring, which may take long.
    """
    from tilewright._formats import graph_manifest
    from tilewright_model.graph import model_file

    time_s = math.inf if time is None else seconds(time)
    if time_s <= 0:
        raise InputError("--time must be more than 0.")
    if not 0 <= hold_out < 1:
        raise InputError(f"--hold-out is a share from 0 to below 1, such as 0.3, not {hold_out}.")
    given = graph_files.listed(paths)
    graph_files.check_out(out := out.expanduser(), "--out", given)
    manifests = [file for file in given if graph_manifest.is_manifest(file)]
    files = [f for f in given if f not in manifests and graph_files.split_of(f) != "test"]
    from tilewright_model.graph.ranking import training, workspace

    graph_files.one_thread()
    settings = training.Settings(steps, time_s, seed, hold_out)
    parts: dict[str, Part] = {}
    report: dict[str, Any] = {}
    lines: list[str] = []
    with workspace.opened(out, given, [seed, hold_out, max_configs]) as place:
        data = _data(files, paths, place, settings, max_configs, listener)
        examples = _with_something_to_learn(data.examples, listener)
        kinds, estimates = training.kinds(examples), bool(manifests or data.timed)
        if not kinds and not estimates:
            raise InputError(f"There is nothing to learn from. {_why_nothing(given)}")
        if manifests and data.timed:
            listener.warning(
                f"Run times are learned from the manifests alone: {data.timed[0].name} "
                "does not say which device it was timed on."
            )
        each_s = time_s / (len(kinds) + estimates)
        try:
            # The estimators go first, so that a slip in a manifest is told at once.
            if estimates:
                from tilewright_model.graph.estimating import training as estimating

                def programs() -> "Iterator[Graph]":
                    for manifest in manifests:
                        for entry in graph_manifest.entries(manifest, unit):
                            yield entry.sided(hold_out, seed).graph(clock_ghz)
                    others = [] if manifests else data.timed
                    read = graph_files.graphs(others, paths, listener, max_configs, seed)
                    yield from (graph for _, graph in read if _is_timed(graph))

                trained = estimating.train(
                    programs(),
                    seed=seed,
                    steps=steps,
                    time_s=each_s,
                    checkpoint=place.folder / "estimator.checkpoint",
                    progress=lambda done, total, text: listener.progress(
                        done / max(1, total), text
                    ),
                )
                parts, report["estimators"], lines = trained.parts, trained.report, [*trained.lines]
                for note in trained.notes:
                    listener.warning(note)
            for kind in kinds:
                part = _ranker(examples, kind, place, settings, each_s, listener)
                parts[kind], report[kind] = part, dict(part.settings)
                lines.append(_line(kind, part))
            model_file.write(out, parts)
        except KeyboardInterrupt:
            listener.note(
                f"Stopped. Run the same command to go on; its progress is in {place.folder}."
            )
            raise
    written(out)
    return TrainedModel(report, lines, _scores(data.scored, parts, listener))


def _with_something_to_learn(examples: "list[Example]", listener: Listener) -> "list[Example]":
    lacking = {one.kind for one in examples} - {one.kind for one in examples if not one.validates}
    for kind in sorted(lacking):
        listener.warning(
            f"Only validation graphs have {kind} configs to order, so they are learned from, "
            "and nothing validates that network."
        )
    return [replace(one, validates=False) if one.kind in lacking else one for one in examples]


def _why_nothing(given: Sequence[Path]) -> str:
    from tilewright_model.graph import reading

    measured = [file for file in given if reading.may_hold_runs(file)]
    if not measured:
        return "HLO files hold no times: give a manifest, a CSV with the columns file and time_ms."
    kept_out = "Files in folders named test are never learned from"
    learned = [file for file in measured if graph_files.split_of(file) != "test"]
    if not learned:
        return f"{kept_out}; to train on one, copy it elsewhere."
    where = str(learned[0]) if len(learned) == 1 else "any graph"
    return (
        f"Training needs two configs of one graph that differ in features and in time, and none "
        f"are left in {where}. Configs with equal features are one, and a time of 0 is withheld."
    ) + f" {kept_out}." * (len(learned) < len(measured))


def _is_timed(graph: "Graph") -> bool:
    return graph.time_ns is not None and bool(graph.instructions)


def _data(
    files: Sequence[Path],
    named: Sequence[Path],
    place: "Workspace",
    settings: "Settings",
    max_configs: int,
    listener: Listener,
) -> _Data:
    from tilewright_model.graph.ranking import training

    recalled = place.recall()
    if recalled is None:
        scored: dict[str, None] = {}
        timed: dict[str, None] = {}

        def noted() -> "Iterator[Graph]":
            for file, graph in graph_files.graphs(
                files, named, listener, max_configs, settings.seed
            ):
                if graph.configs and (graph.split == "valid" or settings.hold_out):
                    scored[str(file.absolute())] = None
                if _is_timed(graph) and graph.split != "valid":
                    timed[str(file.absolute())] = None
                yield graph

        examples = training.gather(noted(), place.folder, settings)
        recalled = examples, {"scored": list(scored), "timed": list(timed)}
        place.remember(*recalled)
    examples, facts = recalled
    return _Data(examples, [*map(Path, facts["scored"])], [*map(Path, facts["timed"])])


def _ranker(
    examples: "Sequence[Example]",
    kind: str,
    place: "Workspace",
    settings: "Settings",
    time_s: float,
    listener: Listener,
) -> "Part":
    from tilewright_model.graph.ranking import training

    started = False

    def tell(_: str, done: float, state: "RankingState") -> None:
        nonlocal started
        if not started and state.step:
            listener.note(f"Resuming the {kind} network at step {state.step:,}.")
        started = True
        valid = "" if state.best_tau is None else f", best validation tau {state.best_tau:.3f}"
        spent = clock(state.elapsed_s)
        listener.progress(
            done, f"{kind}: step {state.step:,}, {spent}, loss {state.loss:.3f}{valid}"
        )

    own = [example for example in examples if example.kind == kind]
    return training.train(own, place.folder, replace(settings, time_s=time_s), tell)[kind]


def _line(kind: str, part: "Part") -> str:
    facts = part.settings
    configs, graphs, steps = (
        count(facts[f"{noun}s"], noun) for noun in ("config", "graph", "step")
    )
    line = f"{kind.title()}s: {configs} of {graphs}, {steps}"
    if facts["valid_tau"] is not None:
        line += f"; kept step {facts['kept_step']:,}, the best on validation"
    if "margin" not in facts:
        return line + "."
    if facts["margin"] is None:
        return line + ". It was not shown to beat the default on new kernels, so that ranks first."
    return line + f". On new kernels the default ranks first unless led by {facts['margin']:.3g}."


def _scores(files: Sequence[Path], parts: "dict[str, Part]", listener: Listener) -> "list[Summary]":
    from tilewright_model.graph.model_file import Model
    from tilewright_model.graph.ranking import evaluation

    most = graph_files.MAX_SCORED_CONFIGS
    read = (graph for _, graph in graph_files.graphs(files, files, listener, most))
    known = (graph for graph in read if graph.configs and graph.configs.kind in parts)
    return evaluation.summarise(evaluate.scores(known, Model(parts), most, listener))

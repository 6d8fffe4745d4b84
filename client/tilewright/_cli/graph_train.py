"""`tilewright graph train`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tilewright._cli import completion, graph_evaluate, graph_files, options
from tilewright._cli.output import clock, literal, print_json, say, show, wrote
from tilewright._cli.progress import Update, progress
from tilewright._io.durations import seconds
from tilewright_core.errors import InputError

if TYPE_CHECKING:
    from tilewright_model.graph.model_file import Part
    from tilewright_model.graph.program import Graph
    from tilewright_model.graph.ranking.evaluation import Summary
    from tilewright_model.graph.ranking.examples import Example
    from tilewright_model.graph.ranking.fitting import State
    from tilewright_model.graph.ranking.training import Settings
    from tilewright_model.graph.ranking.workspace import Workspace

_MANIFESTS = "Manifests of timed programs"


@dataclass(frozen=True)
class _Data:
    examples: "list[Example]"
    scored: list[Path]
    """The files that hold validation graphs or held-out configs."""
    timed: list[Path]
    """Those that hold a program with a run time."""


def train(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH", help="TpuGraphs files, folders of them, or manifests of timed HLO."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The file to write.")],
    steps: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="For each network. By default it grows with the data."
        ),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="The most to spend on training steps, such as 10m."),
    ] = None,
    hold_out: Annotated[
        float,
        typer.Option(
            metavar="SHARE",
            help="Keep this share of each graph's configs, or a manifest's groups, for scoring.",
        ),
    ] = 0.0,
    max_configs: Annotated[
        int, typer.Option(metavar="N", min=2, help="Of a graph with more runs, use a sample.")
    ] = 4000,
    seed: Annotated[
        int, typer.Option(metavar="S", min=0, max=2**32 - 1, help="Seeds weights and samples.")
    ] = 0,
    unit: Annotated[
        str,
        typer.Option(
            "--unit",
            metavar="UNIT",
            help="The unit of a manifest's times, where its header names none.",
            autocompletion=completion.one_of(["ns", "us", "ms", "s"]),
            rich_help_panel=_MANIFESTS,
        ),
    ] = "",
    clock_ghz: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="The clock rate of the device that counted a profile's cycles.",
            rich_help_panel=_MANIFESTS,
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Train whichever the data supports: tile order, layout order, run-time estimates.

    After an interruption, the same command goes on from its last checkpoint.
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
    with (
        workspace.opened(out, given, [seed, hold_out, max_configs]) as place,
        progress() as update,
    ):
        data = _data(files, paths, place, settings, max_configs, update)
        examples = _with_something_to_learn(data.examples)
        kinds, estimates = training.kinds(examples), bool(manifests or data.timed)
        if not kinds and not estimates:
            raise InputError(f"There is nothing to learn from. {_why_nothing(given)}")
        if manifests and data.timed:
            say(
                f"Run times are learned from the manifests alone: {data.timed[0].name} "
                "does not say which device it was timed on.",
                "yellow",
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
                    read = graph_files.graphs(others, paths, update, max_configs, seed)
                    yield from (graph for _, graph in read if _is_timed(graph))

                trained = estimating.train(
                    programs(),
                    seed=seed,
                    steps=steps,
                    time_s=each_s,
                    checkpoint=place.folder / "estimator.checkpoint",
                    progress=lambda done, total, text: update(done / max(1, total), text),
                )
                parts, report["estimators"], lines = trained.parts, trained.report, [*trained.lines]
                for note in trained.notes:
                    say(note, "yellow")
            for kind in kinds:
                part = _ranker(examples, kind, place, settings, each_s, update)
                parts[kind], report[kind] = part, dict(part.settings)
                lines.append(_line(kind, part))
            model_file.write(out, parts)
        except KeyboardInterrupt:
            say(f"Stopped. Run the same command to go on; its progress is in {place.folder}.")
            raise
    report |= wrote([out], f"{out.stat().st_size / 1000:,.0f} kB")
    summaries = _scores(data.scored, parts)
    if as_json:
        print_json(report | {"groups": [*map(asdict, summaries)]})
    else:
        show(*map(literal, lines))
        if summaries:
            print()
            graph_evaluate.print_summaries(summaries)


def _with_something_to_learn(examples: "list[Example]") -> "list[Example]":
    lacking = {one.kind for one in examples} - {one.kind for one in examples if not one.validates}
    for kind in sorted(lacking):
        say(
            f"Only validation graphs have {kind} configs to order, so they are learned from, "
            "and nothing validates that network.",
            "yellow",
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
    update: Update,
) -> _Data:
    from tilewright_model.graph.ranking import training

    recalled = place.recall()
    if recalled is None:
        scored: dict[str, None] = {}
        timed: dict[str, None] = {}

        def noted() -> "Iterator[Graph]":
            for file, graph in graph_files.graphs(files, named, update, max_configs, settings.seed):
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
    update: Update,
) -> "Part":
    from tilewright_model.graph.ranking import training

    started = False

    def tell(_: str, done: float, state: "State") -> None:
        nonlocal started
        if not started and state.step:
            say(f"Resuming the {kind} network at step {state.step:,}.")
        started = True
        valid = "" if state.best_tau is None else f", best validation tau {state.best_tau:.3f}"
        spent = clock(state.elapsed_s)
        update(done, f"{kind}: step {state.step:,}, {spent}, loss {state.loss:.3f}{valid}")

    own = [example for example in examples if example.kind == kind]
    return training.train(own, place.folder, replace(settings, time_s=time_s), tell)[kind]


def _line(kind: str, part: "Part") -> str:
    facts = part.settings
    graphs = f"{facts['graphs']:,} graph{'s' * (facts['graphs'] != 1)}"
    line = f"{kind.title()}s: {facts['configs']:,} configs of {graphs}, {facts['steps']:,} steps"
    if facts["valid_tau"] is None:
        return line + "."
    return line + f"; kept step {facts['kept_step']:,}, the best on validation."


def _scores(files: Sequence[Path], parts: "dict[str, Part]") -> "list[Summary]":
    from tilewright_model.graph.model_file import Model
    from tilewright_model.graph.ranking import evaluation

    most = graph_evaluate.MAX_CONFIGS
    with progress() as update:
        read = (graph for _, graph in graph_files.graphs(files, files, update, most))
        known = (graph for graph in read if graph.configs and graph.configs.kind in parts)
        return evaluation.summarise(graph_evaluate.scores(known, Model(parts), most))

"""`tilewright replay`."""

from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from tilewright._cli import options
from tilewright._cli.output import errors, literal, print_json, say, show, table
from tilewright._io.figures import nanoseconds
from tilewright_core.errors import InputError
from tilewright_model import strategies

if TYPE_CHECKING:
    from tilewright_core.history import Observation
    from tilewright_model.replay import Recording

_BUDGETS = (10, 20, 50, 100, 200, 500, 1000, 2000, 5000)


def replay(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A Kernel Tuner cache, or a TpuGraphs .npz or .pb."),
    ],
    trials: Annotated[int, typer.Option(metavar="N", help="Configs to try in each run.")] = 100,
    seeds: Annotated[int, typer.Option(metavar="S", help="Run seeds 0 to S-1.")] = 5,
    round_size: Annotated[
        int, typer.Option(metavar="N", help="Configs to propose between looks at the results.")
    ] = 8,
    history: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="A file to learn from, such as the same kernel on another GPU. Repeat for more.",
        ),
    ] = None,
    strategy: options.Strategy = "model",
    graph: Annotated[
        str, typer.Option(metavar="NAME", help="Which graph, of a file that holds several.")
    ] = "",
    model: Annotated[
        Path | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="For a graph: a model from `graph train` that steers the search.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run the search against a recorded space, with no device."""
    for option, number in (("--trials", trials), ("--seeds", seeds), ("--round-size", round_size)):
        if number < 1:
            raise InputError(f"{option} must be at least 1, not {number}.")
    strategies.check(strategy, has_prior=bool(model))
    from tilewright._cli import replay_files
    from tilewright_model.replay import rounds

    recording, recorded = replay_files.space(file, graph)
    sources = [source for path in history or () for source in replay_files.history(path, recording)]
    if sources and recording.source() in sources:
        say("The history includes the replayed space, so the search is told the answer.", "yellow")
    prior = replay_files.prior(model, file, recorded) if model else None
    runs: list[list[Observation]] = []
    notes: set[str] = set()
    for seed in range(seeds):
        tried: list[Observation] = []
        with errors.status(f"seed {seed}") as status:
            for done in rounds(recording, trials, seed, round_size, sources, strategy, prior):
                tried += done.tried
                status.update(f"seed {seed}: {len(tried)} trials")
                if done.note and done.note not in notes:
                    notes.add(done.note)
                    say(done.note, "yellow")
        say(f"seed {seed}: {recording.scores(tried)[-1]:.3f} after {len(tried)} trials", "dim")
        runs.append(tried)
    if trials > len(recording.rows):
        say(f"The runs stopped at the end of the {len(recording.rows):,} recorded configs.")
    if as_json:
        print_json({"runs": [_run(recording, seed, run) for seed, run in enumerate(runs)]})
    else:
        title = recorded.graph.name if recorded else file.name
        _print_scores(title, recording, [recording.scores(run) for run in runs])


def _run(recording: "Recording", seed: int, tried: "list[Observation]") -> dict[str, object]:
    configs = [recording.as_recorded(seen.config) for seen in tried]
    return {"seed": seed, "configs": configs, "score": recording.scores(tried)[-1]}


def _print_scores(name: str, recording: "Recording", runs: list[list[float]]) -> None:
    failed = sum(result.time_ns is None for result in recording.results.values())
    title = literal(name, "bold") + literal(
        f": {len(recording.rows):,} configs, {failed:,} failed, "
        f"best {nanoseconds(recording.best_ns)}"
    )
    title += literal("\nscore: the best time of the space over the best time found", "dim")
    rows = []
    for budget in [*(budget for budget in _BUDGETS if budget < len(runs[0])), len(runs[0])]:
        scores = [run[budget - 1] for run in runs]
        rows.append([str(budget), *(f"{figure(scores):.3f}" for figure in (fmean, min, max))])
    show(title, table([">trials", ">mean score", ">worst seed", ">best seed"], rows))

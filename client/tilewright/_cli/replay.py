"""`tilewright replay`."""

from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from tilewright._cli import options
from tilewright._cli.output import literal, print_json, show, table
from tilewright._cli.progress import listening
from tilewright._io.figures import nanoseconds
from tilewright_core.wording import count

if TYPE_CHECKING:
    from tilewright_core.history import Observation
    from tilewright_model.replay import Recording

_BUDGETS = (10, 20, 50, 100, 200, 500, 1000, 2000, 5000)


def replay(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A Kernel Tuner cache, or a TpuGraphs .npz or .pb."),
    ],
    trials: Annotated[
        str,
        typer.Option(
            metavar="N|auto", help="Configs to try in each run; auto stops as `tune` would."
        ),
    ] = "100",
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
    """Run the search against a recorded space, with no device.

    The search learns a config's time only by asking for it, and the same seed and files give the
    same run. A run's score is the space's best time over the best time found.

    `--json` prints `runs`, each with its `seed`, `score` and `configs` in the order tried, and with
    `--trials auto` why it `stopped`.
    """
    from tilewright._workflows import replay as workflow

    with listening() as listener:
        done = workflow.replay(
            file,
            trials=options.trials(trials),
            seeds=seeds,
            round_size=round_size,
            history=history or (),
            strategy=strategy,
            graph=graph,
            model=model,
            listener=listener,
        )
    recording, runs = done.recording, done.runs
    if as_json:
        listed = [_run(recording, seed, run) for seed, run in enumerate(runs)]
        for run, stop in zip(listed, done.stops, strict=False):
            run["stopped"] = stop
        print_json({"runs": listed})
    else:
        _print_scores(done.name, recording, [recording.scores(run) for run in runs])


def _run(recording: "Recording", seed: int, tried: "list[Observation]") -> dict[str, object]:
    configs = [recording.as_recorded(seen.config) for seen in tried]
    return {"seed": seed, "configs": configs, "score": recording.scores(tried)[-1]}


def _print_scores(name: str, recording: "Recording", runs: list[list[float]]) -> None:
    failed = sum(result.time_ns is None for result in recording.results.values())
    title = literal(name, "bold") + literal(
        f": {count(len(recording.rows), 'config')}, {failed:,} failed, "
        f"best {nanoseconds(recording.best_ns)}"
    )
    title.append("\nscore: the best time of the space over the best time found", "dim")
    fewest, most = min(map(len, runs)), max(map(len, runs))
    scores = {str(n): [run[n - 1] for run in runs] for n in _BUDGETS if n < fewest}
    end = f"{fewest} to {most}, mean {fmean(map(len, runs)):.0f}" if fewest < most else str(most)
    scores[end] = [run[-1] for run in runs]
    rows = [[n, *(f"{of(each):.3f}" for of in (fmean, min, max))] for n, each in scores.items()]
    show(title, table([">trials", ">mean score", ">worst seed", ">best seed"], rows))

"""`tilewright recheck`."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from tilewright._cli import options
from tilewright._cli.display import Display
from tilewright._cli.output import literal, print_answers, print_json, say
from tilewright._workflows.capture_source import source_of
from tilewright_core.job import DEFAULT_TIMEOUT_S

if TYPE_CHECKING:
    from tilewright._workflows.recheck import RecheckedAnswer

_STYLES = {"good": "green", "regressed": "yellow", "broken": "red"}


def recheck(
    kernel: options.StoredOrCapture,
    shape: options.Shapes = None,
    shapes: options.ShapeFiles = None,
    kernels: options.Kernels = None,
    retune: Annotated[
        bool, typer.Option("--retune", help="Search again for the regressed and broken shapes.")
    ] = False,
    trials: Annotated[
        str | None,
        typer.Option(
            metavar="N|auto", help="With --retune: new configs for each such shape. 100 by default."
        ),
    ] = None,
    timeout: options.Timeout = f"{DEFAULT_TIMEOUT_S:g}",
    seed: options.Seed = 0,
    device: options.Device = "",
    timing: options.Timing = "",
    priority: options.Priority = 0,
    label: options.Label = "",
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
    no_ray: options.NoRay = False,
    workers: options.Workers = None,
    cores: options.Cores = None,
    builders: options.Builders = None,
) -> None:
    """Re-time stored winners on today's toolchain: good, regressed or broken.

    A winner has regressed if it is beaten by over 3%, with 95% confidence; if it takes 1.5 times as
    long as when it was tuned, or 1.1 times on a GPU; or if it takes 1.15 times as long and has lost
    as much of its lead over the default. A loser's stored times are no longer reused.

    It covers the model that --device names, or else the last tuned that has a worker. Each winner
    is re-timed in the mode that it won in.
    """
    from tilewright._workflows.recheck import run_recheck
    from tilewright._workflows.session import LocalFleet

    with Display(as_json) as display:
        done = run_recheck(
            source_of(kernel, kernels or (), options.all_shapes(shape, shapes)),
            options.all_shapes(shape, shapes),
            db,
            server,
            LocalFleet(not no_ray, workers, cores, builders),
            display,
            retune=retune,
            trials=options.trials(trials),
            timeout=timeout,
            seed=seed,
            device=device,
            timing=timing,
            priority=priority,
            label=label,
        )
        if done.jobs:
            display.ended(done.jobs[-1])
    if as_json:
        print_json([answer.to_dict() for answer in done.answers])
    else:
        print_answers(done.answers, "old winner", _standing)
    for note in done.notes:
        say(note, "yellow")
    if not done.all_good:
        raise typer.Exit(1)


def _standing(answer: "RecheckedAnswer") -> Text:
    return literal(answer.verdict or "-", _STYLES.get(answer.verdict or "", ""))

"""`tilewright tune`."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilewright._cli import options
from tilewright._cli.display import SHAPES_SHOWN, Display
from tilewright._cli.output import conclude, print_json, say
from tilewright._workflows.connect import chosen_server
from tilewright._workflows.kernel_source import KernelSource
from tilewright._workflows.request import layout_model, tuning_request
from tilewright_core.answer import Found, Query
from tilewright_core.errors import InputError
from tilewright_core.job import DEFAULT_TIMEOUT_S, JobState, JobStatus, Submitted

if TYPE_CHECKING:
    from tilewright._workflows.session import Session


def tune(
    kernel: options.RunnableKernel,
    shape: options.Shapes = None,
    shapes: options.ShapeFiles = None,
    trials: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Distinct configs per shape, stored ones included. 100 unless there is a budget.",
        ),
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="DURATION", help="A budget for the job: 90s, 10m, 2h.")
    ] = None,
    total_trials: Annotated[
        int | None, typer.Option(metavar="N", help="A budget of configs for all shapes together.")
    ] = None,
    timeout: options.Timeout = f"{DEFAULT_TIMEOUT_S:g}",
    seed: options.Seed = 0,
    cold: Annotated[
        bool, typer.Option("--cold", help="Learn nothing from the kernel's other stored searches.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Try again the configs that failed before.")
    ] = False,
    strategy: options.Strategy = "model",
    model: Annotated[
        Path | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="For XLA layouts: a model from `graph train` that steers the search.",
        ),
    ] = None,
    device: options.DeviceToTune = "",
    priority: options.Priority = 0,
    detach: Annotated[
        bool, typer.Option("--detach", help="On a server: print the job's number and return.")
    ] = False,
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
    no_ray: options.NoRay = False,
    workers: options.Workers = None,
    cores: options.Cores = None,
    builders: options.Builders = None,
) -> None:
    """Search for a kernel's fastest correct config. Run it again to resume or extend."""
    where, server = place(db, server), chosen_server(db, server)
    source = KernelSource.of(kernel)
    trained = layout_model(model)
    request = tuning_request(
        source,
        [*(shape or ()), *(shapes or ())] or None,
        time,
        timeout,
        server,
        trained,
        trials=trials,
        total_trials=total_trials,
        cold=cold,
        retry_failed=retry_failed,
        seed=seed,
        strategy=strategy,
        device=device,
        priority=priority,
    )
    if detach and not server:
        raise InputError("--detach needs --server: without one, the job ends with this command.")

    from tilewright._workflows.session import LocalFleet, Session

    with Session(db, server, LocalFleet(not no_ray, workers, cores, builders)) as session:
        submitted = session.remote.submit(request, source.bundle, trained)
        if sent := source.sent_note():
            say(sent, "dim")
        if detach:
            print_json({"job": submitted.job}) if as_json else print(submitted.job)
            say(f"Follow it with: tilewright jobs watch {submitted.job}{where}")
            return
        status = run_job(session, submitted, as_json)
        found = session.answers(submitted.job)
    conclude_job(status, found, as_json, where)


def place(db: str | None, server: str | None) -> str:
    """The option that takes a suggested command to the same store. A URL may hold a password."""
    if server:
        return f" --server {shlex.quote(server)}"
    return f" --db {'URL' if '://' in db else shlex.quote(db)}" if db else ""


def run_job(session: "Session", submitted: Submitted, as_json: bool) -> JobStatus:
    """Shows a job's progress until it ends. On Ctrl-C, prints the best so far and exits."""
    with Display() as display, suppress(KeyboardInterrupt):
        status = session.finish(submitted, display, SHAPES_SHOWN)
        if status.tried and (cores := session.cores(status.device)):
            say(f"job {status.id}: timed on {cores} core{'s' * (cores > 1)} (--cores)")
        return status
    found = session.remote.find(Query(job=submitted.job))
    conclude(Found(tuple(answer for answer in found.answers if answer.config)), as_json)
    say("Interrupted. Every result is kept, and the same command goes on from here.", "yellow")
    raise typer.Exit(130)


def conclude_job(status: JobStatus, found: Found, as_json: bool, where: str) -> None:
    """Prints a finished job's answers, and exits with its status."""
    if status.state is JobState.FAILED:
        if answers := tuple(answer for answer in found.answers if answer.config):
            conclude(Found(answers), as_json)
        raise InputError(status.message)
    if status.state is not JobState.DONE:
        found = Found(found.answers, (*found.notes, f"Job {status.id} was {status.state}."), False)
    conclude(found, as_json)
    if not as_json:
        say(f"See why: tilewright report --job {status.id} --out report.html{where}", "dim")

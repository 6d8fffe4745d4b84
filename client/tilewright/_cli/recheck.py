"""`tilewright recheck`."""

from typing import Annotated

import typer

from tilewright._cli import options
from tilewright._cli.output import literal, print_json, say, show, show_with_configs, title, verdict
from tilewright._cli.tune import run_job
from tilewright._io.durations import seconds
from tilewright._io.figures import nanoseconds
from tilewright._io.shapes import shapes_from
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.answer import Found
from tilewright_core.errors import InputError
from tilewright_core.job import DEFAULT_TIMEOUT_S, MAX_SHAPES, JobRequest, JobState
from tilewright_core.values import canonical, format_values

_STYLES = {"good": "green", "regressed": "yellow", "broken": "red"}


def recheck(
    kernel: options.StoredKernel,
    shape: options.Shapes = None,
    shapes: options.ShapeFiles = None,
    retune: Annotated[
        bool, typer.Option("--retune", help="Search again for the regressed and broken shapes.")
    ] = False,
    trials: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="With --retune: new configs for each such shape. 100 by default."
        ),
    ] = None,
    timeout: options.Timeout = f"{DEFAULT_TIMEOUT_S:g}",
    seed: options.Seed = 0,
    device: options.Device = "",
    priority: options.Priority = 0,
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
    no_ray: options.NoRay = False,
    workers: options.Workers = None,
    cores: options.Cores = None,
    builders: options.Builders = None,
) -> None:
    """Re-time stored winners on today's toolchain: good, regressed or broken."""
    source = KernelSource.of(kernel)
    if trials is not None and not retune:
        raise InputError("--trials needs --retune.")
    request = JobRequest(
        entry=source.entry,
        shapes=tuple(shapes_from([*(shape or ()), *(shapes or ())])),
        trials=trials,
        timeout_s=seconds(timeout),
        seed=seed,
        device=device,
        recheck=True,
        retune=retune,
        priority=priority,
    )
    request.validate()

    from tilewright._workflows.session import LocalFleet, Session

    # Starting Ray would take longer than the few timings that a plain recheck makes.
    fleet = LocalFleet(retune and not no_ray, workers, cores, builders)
    with Session(db, server, fleet, create=False) as session:
        known = session.remote.find(source.query(request.shapes, device))
        if not known.answers:
            _conclude(known, {}, as_json)
        ended = run_job(session, session.remote.submit(request, source.bundle), as_json)
        if ended.state is JobState.FAILED:
            raise InputError(ended.message)
        found = session.answers(ended.id)
        tasks = session.remote.job(ended.id, MAX_SHAPES).tasks
    verdicts = {canonical(task.shape): task.verdict for task in tasks if task.verdict}
    complete = found.complete and not known.notes and len(verdicts) == len(tasks)
    _conclude(Found(found.answers, known.notes + found.notes, complete), verdicts, as_json)


def _conclude(found: Found, verdicts: dict[str, str], as_json: bool) -> None:
    # A shape whose re-timing did not take place has no verdict, and a note that says why.
    judged = [(answer, verdicts.get(canonical(answer.shape))) for answer in found.answers]
    if as_json:
        print_json([answer.to_dict() | {"verdict": standing} for answer, standing in judged])
    elif judged:
        first = judged[0][0]
        headers = ["shape", "old winner", ">time", "speed-up (95%)"]
        rows = [
            (
                literal(format_values(answer.shape)),
                literal(standing or "unknown", _STYLES.get(standing or "", "")),
                literal(nanoseconds(answer.median_ns)),
                verdict(answer),
            )
            for answer, standing in judged
        ]
        show(title(first))
        show_with_configs(headers, rows, [answer for answer, _ in judged])
    for note in found.notes:
        say(note, "yellow")
    raise typer.Exit(0 if judged and found.complete and set(verdicts.values()) == {"good"} else 1)

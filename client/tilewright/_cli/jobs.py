"""`tilewright jobs`."""

import sys
from typing import Annotated

import typer

from tilewright._cli import display, options
from tilewright._cli.output import errors, literal, print_json, say, show, show_rows
from tilewright._io.figures import audit_lines, clock
from tilewright._workflows import jobs
from tilewright_core.codec import to_data
from tilewright_core.job import JobState
from tilewright_core.values import format_values

app = typer.Typer(help="List, show, watch and cancel jobs.")

JobNumber = Annotated[
    int, typer.Argument(metavar="JOB", min=0, max=2**63 - 1, help="From `tilewright jobs list`.")
]


@app.callback(invoke_without_command=True)
def _bare(
    context: typer.Context,
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    if context.invoked_subcommand is None:
        list_jobs(as_json=as_json, db=db, server=server)
    else:
        # Options before the subcommand's name count as if they came after it.
        given = {"as_json": as_json, "db": db, "server": server}
        context.default_map = {context.invoked_subcommand: given}


@app.command("list")
def list_jobs(
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="How many.")] = 20,
    before: Annotated[
        int | None,
        typer.Option(min=0, max=2**63 - 1, metavar="JOB", help="Only jobs older than this one."),
    ] = None,
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """List jobs, newest first."""
    found = jobs.listed(limit, before, db, server)
    if as_json:
        print_json(to_data(found))
    elif not found:
        say("There are no jobs.")
    else:
        rows = [
            [
                str(job.id),
                job.kernel,
                job.state,
                str(job.priority),
                f"{job.shapes_done}/{job.shapes}",
                str(job.tried),
                clock(job.elapsed_s),
                job.submitted_at[:16].replace("T", " "),
                job.message or job.device,
            ]
            for job in found
        ]
        headers = [">job", "kernel", "state", ">priority", ">shapes", ">trials", ">time"]
        headers += ["submitted (UTC)", "device or message"]
        show_rows(headers, rows)


@app.command("show")
def show_job(
    job: JobNumber,
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """Show a job's shapes, failures, and what it is waiting for."""
    status = jobs.status(job, db, server)
    if as_json:
        print_json(to_data(status))
        return
    show(literal(f"{display.heading(status)}, {status.state}", "bold"))
    lines = [status.message]
    if status.shapes:
        show(display.task_table(status, errors if sys.stdout.isatty() else None))
        said = (task for task in status.tasks if task.message)
        if not status.kernels:
            lines += [f"{format_values(task.shape)}: {task.message}" for task in said]
        else:  # Thousands of shapes may say the same, and a kernel that failed has none.
            lines += [*jobs.notes(job, db, server), str(status.savings or "")]
        lines += [
            display.summary(status),
            *display.stop_lines(status),
            *display.steering_lines(status),
        ]
        lines += [*display.failure_lines(status)]
        lines += audit_lines(status.audit) if status.audit else []
        lines += [
            f"{status.strategy} search, {status.model_s:.1f} s of thinking; {status.toolchain}"
        ]
    for line in filter(None, lines):
        show(literal(line))


@app.command()
def watch(
    job: JobNumber,
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """Follow a job until it ends, and print its answers. Ctrl-C leaves it running."""
    with display.Display(as_json) as live:
        ended = jobs.watch(job, db, server, live)
    display.conclude_job(ended, as_json, display.place(db, server))


@app.command()
def cancel(
    job: JobNumber,
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """Stop a job. Its results stay in the store."""
    status = jobs.cancel(job, db, server)
    if as_json:
        print_json(to_data(status))
    elif status.state is JobState.CANCELLED:
        print(f"Job {job} is cancelled.")
    else:
        print(f"Job {job} had already ended: {status.state}.")

"""`tilewright jobs`."""

import sys
from typing import Annotated

import typer

from tilewright._cli import completion, display, options
from tilewright._cli.output import errors, literal, print_json, say, show, show_rows
from tilewright._io.figures import audit_lines, clock
from tilewright._workflows import jobs
from tilewright_core.codec import to_data
from tilewright_core.job import ANY_JOB, JobFilter, JobState, JobStatus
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
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Up to 1,000.")] = 20,
    before: Annotated[
        int | None,
        typer.Option(min=0, max=2**63 - 1, metavar="JOB", help="Only jobs older than this one."),
    ] = None,
    mine: Annotated[bool, typer.Option("--mine", help="Only your own.")] = False,
    submitter: Annotated[str, typer.Option(metavar="NAME", help="Only this person's.")] = "",
    label: Annotated[str, typer.Option(metavar="TEXT", help="Only those with this label.")] = "",
    kernel: Annotated[str, typer.Option(metavar="NAME", help="Only this kernel's.")] = "",
    state: Annotated[
        str,
        typer.Option(
            "--state",
            metavar="STATE",
            help=f"Only those that are {', '.join(JobState)}, or open for the first two.",
            autocompletion=completion.one_of(["open", *JobState]),
        ),
    ] = "",
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """List jobs, newest first."""
    only = JobFilter(submitter, label, kernel, state, mine)
    found = jobs.listed(limit, before, only, db, server)
    if as_json:
        print_json(to_data(found))
    elif not found:
        say("There are no jobs." if only == ANY_JOB else "There are no such jobs.")
    else:
        _show_jobs(found)


def _show_jobs(found: list[JobStatus]) -> None:
    """A column in which no job has anything to say is left out."""
    columns: dict[str, list[str]] = {
        ">job": [str(job.id) for job in found],
        "kernel": [job.kernel for job in found],
        "state": [job.state for job in found],
        "submitter": [job.submitter for job in found],
        ">priority": [str(job.priority) for job in found] * any(job.priority for job in found),
        ">shapes": [f"{job.shapes_done}/{job.shapes}" for job in found],
        ">trials": [str(job.tried) for job in found],
        ">time": [clock(job.elapsed_s) for job in found],
        "submitted (UTC)": [job.submitted_at[:16].replace("T", " ") for job in found],
    }
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    last = "label; device or message" if any(job.label for job in found) else "device or message"
    columns[last] = [
        "; ".join(filter(None, (job.label, job.message or job.device))) for job in found
    ]
    show_rows(list(columns), list(zip(*columns.values(), strict=True)))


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
    lines = [
        status.submitter and f"Submitted by {status.submitter}.",
        status.label and f"Label: {status.label}",
        status.message,
    ]
    if status.shapes:
        reached = display.without_left_out(status)
        show(display.task_table(reached, errors if sys.stdout.isatty() else None))
        said = [task for task in status.tasks if task.message]
        if not status.kernels and len(said) <= display.FEW_SHAPES:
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
            f"strategy {status.strategy}, search time {status.model_s:.1f} s; {status.toolchain}"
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
    """Stop a job of your own or, as an operator, anyone's. Its results stay in the store."""
    status = jobs.cancel(job, db, server)
    if as_json:
        print_json(to_data(status))
    elif status.state is JobState.CANCELLED:
        print(f"Job {job} is cancelled.")
    else:
        print(f"Job {job} had already ended: {status.state}.")

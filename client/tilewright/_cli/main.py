"""Puts the commands together, and turns errors into messages and exit statuses."""

import os
import signal
import sys
from typing import Annotated

import typer

from tilewright._cli import (
    best,
    compile,
    db,
    export,
    graph,
    heuristic,
    import_files,
    jobs,
    recheck,
    replay,
    report,
    serve,
    tune,
    workers,
)
from tilewright._cli.output import say
from tilewright_core.errors import TilewrightError

app = typer.Typer(
    name="tilewright",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(tune.tune)
app.command()(best.best)
app.command()(recheck.recheck)
app.command()(report.report)
app.command("compile")(compile.compile_kernel)
app.command("import")(import_files.import_files)
app.command()(export.export)
app.command()(heuristic.heuristic)
app.command()(replay.replay)
app.add_typer(graph.app, name="graph")
app.add_typer(jobs.app, name="jobs", rich_help_panel="A shared cluster")
app.command(rich_help_panel="A shared cluster")(serve.serve)
app.command(rich_help_panel="A shared cluster")(workers.workers)
app.add_typer(db.app, name="db", rich_help_panel="A shared cluster")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tilewright {version('tilewright')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Finds the fastest correct config of a kernel for each shape, and remembers every trial.

    Try it: tilewright tune smm --shape 23x23x23 --trials 40
    """


def _interrupt(*_: object) -> None:
    # A second signal ends the command at once. The guards then clear up its processes.
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    if os.isatty(2):
        os.write(2, b"\nStopping. Press Ctrl-C again not to wait.\n")
    raise KeyboardInterrupt


def main() -> None:
    # Set even where SIGINT came in ignored, as it does for a shell script's background jobs.
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        app()
    except TilewrightError as error:
        say(f"Error: {error}", "red")
        sys.exit(error.exit_status)

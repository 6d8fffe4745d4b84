"""Puts the commands together, and turns errors into messages and exit statuses."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from tilewright._cli import (
    bench,
    best,
    capture,
    check,
    compile,
    completion,
    db,
    export,
    graph,
    heuristic,
    import_files,
    jobs,
    kernels,
    moe,
    recheck,
    replay,
    report,
    run_with_winners,
    serve,
    tune,
    workers,
)
from tilewright._cli.output import say
from tilewright_core.errors import TilewrightError

_HELP = ["-h", "--help"]
_UsageError: Any = typer.BadParameter.__base__
"""Typer does not export it, and its releases keep it in different modules."""

app = typer.Typer(
    name="tilewright",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": _HELP},
)
_TUNE = "Get measurements"
_USE = "Use them"
_OFFLINE = "With no device at hand"
_CLUSTER = "Jobs, the store and a shared cluster"
app.command(rich_help_panel=_TUNE)(tune.tune)
app.command(rich_help_panel=_TUNE, context_settings={"allow_interspersed_args": False})(
    capture.capture
)
app.command(rich_help_panel=_TUNE)(moe.moe)
app.command(rich_help_panel=_TUNE)(bench.bench)
app.command(rich_help_panel=_TUNE)(recheck.recheck)
app.command("import", rich_help_panel=_TUNE)(import_files.import_files)
app.command(rich_help_panel=_USE)(best.best)
app.command(rich_help_panel=_USE)(report.report)
app.command(rich_help_panel=_USE)(export.export)
app.command("run", rich_help_panel=_USE, context_settings={"allow_interspersed_args": False})(
    run_with_winners.run_with_winners
)
app.command(rich_help_panel=_USE)(heuristic.heuristic)
app.command(rich_help_panel=_OFFLINE)(check.check)
app.command("compile", rich_help_panel=_OFFLINE)(compile.compile_kernel)
app.command(rich_help_panel=_OFFLINE)(replay.replay)
app.add_typer(graph.app, name="graph", rich_help_panel=_OFFLINE)
app.command(rich_help_panel=_CLUSTER)(serve.serve)
app.command(rich_help_panel=_CLUSTER)(workers.workers)
app.add_typer(jobs.app, name="jobs", rich_help_panel=_CLUSTER)
app.command(rich_help_panel=_CLUSTER)(kernels.kernels)
app.add_typer(db.app, name="db", rich_help_panel=_CLUSTER)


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


def _tidy_help(command: Any) -> None:
    """Typer would keep a docstring's line ends, and write `<str>` or `[x>=1]` after a name."""
    command.help = re.sub(r"(?<=\S)\n(?=\S)", " ", command.help or "")
    context = command.context_class(command, help_option_names=_HELP)
    for parameter in command.get_params(context):
        parameter._get_number_range_help_str = lambda: None
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
        elif parameter.param_type_name == "argument":
            parameter.display_type_rich = lambda ctx: None
    for inner in getattr(command, "commands", {}).values():
        _tidy_help(inner)


def _advice(error: Any) -> str:
    if error.ctx is None:
        return "See `tilewright --help`."
    advice = f"See `{error.ctx.command_path} --help`."
    lacks_kernel = getattr(getattr(error, "param", None), "name", "") == "kernel"
    is_query = error.ctx.command.name not in ("tune", "bench", "check", "compile")
    if lacks_kernel and is_query and (names := completion.stored_names(error.ctx)):
        return f"Stored kernels include {', '.join(names[:20])}. {advice}"
    return advice


def main() -> None:
    # Set even where SIGINT came in ignored, as it does for a shell script's background jobs.
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    if completion.finish_in_bash():
        return
    sys.exit(run(sys.argv[1:]))


def run(words: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    command = typer.main.get_command(app)
    _tidy_help(command)
    try:
        return command.main(words, prog_name="tilewright", standalone_mode=False) or 0
    except TilewrightError as error:
        say(f"Error: {error}", "red")
        return error.exit_status
    except _UsageError as error:
        # With no words at all, the error is the help, and has been printed.
        if message := error.format_message():
            say(f"Error: {message}", "red")
            say(_advice(error))
        return 2

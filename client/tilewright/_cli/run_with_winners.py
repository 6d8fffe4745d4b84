"""`tilewright run`."""

from pathlib import Path
from typing import Annotated

import typer


def run_with_winners(
    program: Annotated[
        list[str], typer.Argument(metavar="-- PROGRAM...", help="Such as: -- python serve.py")
    ],
    winners: Annotated[
        Path,
        typer.Option(
            metavar="FILE", envvar="TILEWRIGHT_WINNERS", help="From export --format winners."
        ),
    ],
) -> None:
    """Run a program, unchanged, with its kernels' winners."""
    from tilewright._workflows.program import end_as
    from tilewright._workflows.run import run_applying

    raise typer.Exit(end_as(run_applying(program, winners)))

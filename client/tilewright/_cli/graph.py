"""`tilewright graph`."""

import typer

app = typer.Typer(
    no_args_is_help=True, help="Train and use a cost model of whole XLA programs and their configs."
)

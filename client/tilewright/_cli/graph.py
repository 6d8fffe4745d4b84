"""`tilewright graph`."""

import typer

from tilewright._cli import graph_estimate

app = typer.Typer(
    no_args_is_help=True, help="Train and use a cost model of whole XLA programs and their configs."
)
app.command()(graph_estimate.estimate)

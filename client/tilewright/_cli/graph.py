"""`tilewright graph`."""

import typer

from tilewright._cli import graph_estimate, graph_evaluate, graph_rank, graph_train

app = typer.Typer(
    no_args_is_help=True, help="Train and use a cost model of whole XLA programs and their configs."
)
app.command()(graph_train.train)
app.command()(graph_rank.rank)
app.command()(graph_evaluate.evaluate)
app.command()(graph_estimate.estimate)

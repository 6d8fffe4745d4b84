"""Options that the `graph` commands share."""

from pathlib import Path
from typing import Annotated

import typer

from tilewright._cli import completion
from tilewright._workflows.graph.files import SPLITS

Paths = Annotated[
    list[Path],
    typer.Argument(metavar="PATH", help="TpuGraphs files (.npz, .pb), or folders of them."),
]
ModelPath = Annotated[
    Path, typer.Option("--model", metavar="MODEL", help="A file that `graph train` wrote.")
]
Split = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="Only files in train, valid or test folders.",
        autocompletion=completion.one_of(SPLITS),
    ),
]

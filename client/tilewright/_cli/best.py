"""`tilewright best`."""

from typing import Annotated

import typer

from tilewright._cli import options
from tilewright._cli.output import conclude
from tilewright._workflows.kernel_source import KernelSource


def best(
    kernel: options.StoredKernel,
    shape: options.Shapes = None,
    shapes: options.ShapeFiles = None,
    predict: Annotated[
        bool, typer.Option("--predict", help="Predict a config for a shape that was never tuned.")
    ] = False,
    device: options.Device = "",
    timing: options.Timing = "",
    as_json: options.Json = False,
    db: options.Db = None,
    server: options.Server = None,
) -> None:
    """Look up the best config for each device, shape and timing mode."""
    from tilewright._workflows.best import look_up

    wanted = options.all_shapes(shape, shapes)
    found = look_up(KernelSource.of(kernel), wanted, predict, device, timing, db, server)
    conclude(found, as_json)

"""Turns what a user gave `tune` into a request."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tilewright._io.durations import seconds
from tilewright._io.shapes import ShapeLike, weighted_shapes
from tilewright._workflows.kernel_source import KernelSource
from tilewright_core.blob import Blob
from tilewright_core.job import JobRequest
from tilewright_model import strategies


def tuning_request(
    source: KernelSource,
    shapes: ShapeLike | Iterable[ShapeLike] | None,
    time: float | str | None,
    timeout: float | str,
    server: str | None,
    model: Blob | None = None,
    **plain: Any,
) -> JobRequest:
    """`plain` has the fields of the request that need no reading."""
    listed, weights = weighted_shapes(source.default_shapes if shapes is None else shapes)
    request = JobRequest(
        # A server's workers may have kernels installed that are not here.
        entry=source.entry if server else source.runnable_entry(),
        shapes=listed,
        weights=weights,
        time_s=None if time is None else seconds(time),
        timeout_s=seconds(timeout),
        model=model.key if model else "",
        file=source.file,
        **plain,
    )
    request.validate()
    strategies.check(request.strategy, has_prior=bool(request.model))
    return request


def layout_model(path: str | os.PathLike[str] | None) -> Blob | None:
    """A model's file, refused here by its name if it is damaged or knows nothing of layouts."""
    if path is None:
        return None
    from tilewright_model.graph import model_file

    blob = Blob.read(Path(path).expanduser())
    model_file.read(blob.content, os.fspath(path)).part("layout")
    return blob

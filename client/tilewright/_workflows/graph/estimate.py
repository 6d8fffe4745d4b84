"""Estimating an HLO module's run time, here or on a server."""

from contextlib import closing
from itertools import islice
from pathlib import Path

from tilewright_core import blob
from tilewright_core.errors import InputError
from tilewright_core.estimate import (
    MAX_MODULE_BYTES,
    Estimate,
    check_request,
)
from tilewright_core.files import read_past


def estimate(file: Path, model: str, estimator: str, top: int, server: str | None) -> Estimate:
    from tilewright_model.graph import model_file

    check_request(estimator, top)
    if (file := file.expanduser()).is_dir():
        raise InputError(f"{file} is a folder; give one HLO module.")
    if model_file.is_model(file):
        raise InputError(f"{file} is a graph model. Give it as --model, after an HLO module.")
    if server:
        return _ask(server, file, model, estimator, top)
    return _here(file, model, estimator, top)


def _here(file: Path, model: str, estimator: str, top: int) -> Estimate:
    from tilewright_model.graph import reading
    from tilewright_model.graph.estimating.estimator import Estimator

    graphs = list(islice(reading.read(file, max_configs=1), 2))
    if len(graphs) != 1:
        raise InputError(f"{file} is a TuningData of several kernels, not one HLO module.")
    return Estimator(model, estimator).estimate(graphs[0], top)


def _ask(server: str, file: Path, model: str, estimator: str, top: int) -> Estimate:
    from tilewright_proto.remote import Remote

    module = read_past(file, MAX_MODULE_BYTES)
    if len(module) > MAX_MODULE_BYTES:
        raise InputError(
            f"{file} is over the {MAX_MODULE_BYTES >> 20} MiB that a server takes; "
            "estimate it without --server."
        )
    trained = model if model.startswith(blob.PREFIX) else blob.Blob.read(Path(model).expanduser())
    with closing(Remote(server)) as remote:
        return remote.estimate(module, trained, estimator, top)

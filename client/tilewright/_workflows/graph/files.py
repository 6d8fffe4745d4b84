"""What the graph workflows share: their files and their model."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright._workflows.listener import Listener
from tilewright_core.errors import InputError, check_choice

if TYPE_CHECKING:
    from tilewright_model.graph.model_file import Model
    from tilewright_model.graph.program import Graph, Kind
    from tilewright_model.graph.ranking.ranker import Ranker

SPLITS = ("train", "valid", "test")
MAX_SCORED_CONFIGS = 20_000


def split_of(file: Path) -> str:
    folder = Path(os.path.abspath(file)).parent.name
    return folder if folder in SPLITS else ""


def listed(paths: Sequence[Path], split: str = "") -> list[Path]:
    from tilewright_model.graph import reading

    if split:
        check_choice("split", split, SPLITS)
    found = reading.files(path.expanduser() for path in paths)
    found = [file for file in found if split in ("", split_of(file))]
    if split and not found:
        raise InputError(f"None of the files is in a folder named {split}.")
    return found


def graphs(
    files: Sequence[Path],
    named: Sequence[Path],
    listener: Listener,
    max_configs: int | None = None,
    seed: int = 0,
) -> Iterator[tuple[Path, "Graph"]]:
    """One at a time. An npz file of another schema is an error only if `named` has it."""
    from tilewright_model.graph import reading

    for number, file in enumerate(files):
        listener.progress(number / len(files), f"Reading {file.name}")
        try:
            for graph in reading.read(file, max_configs=max_configs, seed=seed):
                yield file, graph
        except reading.ForeignFileError as error:
            if len(files) == 1 or file in (path.expanduser() for path in named):
                raise
            listener.warning(f"Skipped: {error}")


def check_out(out: Path, option: str, inputs: Sequence[Path]) -> None:
    """Before any long work, so that none is lost to a slip, and no data either."""
    from tilewright._workflows import overwriting
    from tilewright_model.graph import model_file, reading

    if os.path.isdir(out) or not os.path.isdir(out.parent):
        raise InputError(f"{out} cannot be written: give {option} a file in a folder that exists.")
    overwriting.check(out)
    if os.path.exists(out):
        is_data = reading.is_graph_file(out) and not model_file.is_model(out)
        if is_data or any(path.exists() and out.samefile(path) for path in inputs):
            raise InputError(f"{out} is data that would be lost; choose another {option}.")


def one_thread() -> None:
    """Where cores are busy, torch's threads wait on each other and run many times slower."""
    import torch

    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)


def rankers(model: "Model") -> Callable[["Kind"], "Ranker"]:
    """Loads each of the model's networks when it is first needed."""
    from functools import cache

    @cache
    def load(kind: "Kind") -> "Ranker":
        model.part(kind)  # A missing one is told without the wait for torch.
        from tilewright_model.graph import sage
        from tilewright_model.graph.ranking.ranker import Ranker

        one_thread()
        return Ranker.load(model, kind, sage.device())

    return load

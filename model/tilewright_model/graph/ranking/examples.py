"""Training data on disk: each graph is read and cut down once, and sampled from then on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph.program import Graph, Kind
from tilewright_model.graph.ranking import noise, seen
from tilewright_model.graph.ranking.network import INPUTS
from tilewright_model.graph.ranking.subgraph import Subgraph


@dataclass(frozen=True)
class Example:
    """One graph's timed configs. This is all of it that stays in memory."""

    path: str
    """Without a suffix."""
    kind: Kind
    validates: bool
    configs: int
    key: int
    default: int | None
    """The line of the compiler's own choice, if that is known and among these."""

    def subgraph(self) -> Subgraph:
        with np.load(f"{self.path}.subgraph") as arrays:
            return Subgraph.from_arrays(dict(arrays))

    def labels(self) -> NDArray[np.void]:
        """For each config: `log_time`, its `variance`, and the config's `key`."""
        labels: NDArray[np.void] = np.load(f"{self.path}.labels.npy")
        return labels

    def features(self, lines: NDArray[np.intp]) -> NDArray[Any]:
        """Reads those lines only."""
        return np.asarray(np.load(f"{self.path}.configs.npy", mmap_mode="r")[lines])

    def is_whole(self) -> bool:
        """False where a crash of the machine, or a person, has cut or removed its files."""
        try:
            self.subgraph()
            self.features(np.array([self.configs - 1]))
            return len(self.labels()) == self.configs
        except (OSError, EOFError, ValueError, LookupError, BadZipFile):
            return False


_LABEL = np.dtype([("log_time", "f8"), ("variance", "f8"), ("key", "u8")])


def store(graph: Graph, path: Path, hold_out: float, seed: int) -> Example | None:
    """None for a graph with no order to learn, and for one of the test split."""
    configs = graph.configs
    if configs is None or graph.split == "test":
        return None
    validates, keys = graph.split == "valid", seen.config_keys(graph)
    lines = configs.timed
    if not validates:
        lines = lines[~seen.held_out(keys[lines], hold_out, seed)]
    if len(lines) < 2 or np.ptp(configs.times_ns[lines]) == 0:
        return None
    subgraph = INPUTS[configs.kind].subgraph(graph)
    if not len(subgraph.sites):
        return None
    labels = np.empty(len(lines), _LABEL)
    labels["log_time"], labels["key"] = np.log(configs.times_ns[lines]), keys[lines]
    labels["variance"] = noise.deviation(seen.only(graph, lines).configs or configs) ** 2
    labels["variance"] /= configs.runs[lines].clip(min=1)
    try:
        # Not named .npz, or a model's folder inside the data's would be read as more data.
        with open(f"{path}.subgraph", "wb") as file:
            np.savez(file, **subgraph.to_arrays())
        np.save(f"{path}.labels.npy", labels)
        np.save(f"{path}.configs.npy", configs.features[lines])
    except OSError as error:
        raise InputError(f"{path.parent} cannot be written: {error.strerror or error}.") from None
    default = next(iter(np.flatnonzero(lines == configs.default).tolist()), None)
    return Example(str(path), configs.kind, validates, len(lines), seen.graph_key(graph), default)

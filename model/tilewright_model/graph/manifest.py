"""A manifest's rows: HLO files with their measured step times."""

import random
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from tilewright_core.errors import InputError
from tilewright_model.graph import profiles, reading
from tilewright_model.graph.program import Graph


@dataclass(frozen=True)
class ManifestEntry:
    where: str
    """The manifest and the line, for messages."""
    file: Path
    time_ns: float
    profile: Path | None = None
    group: str = ""
    split: str = ""

    def sided(self, hold_out: float, seed: int) -> "ManifestEntry":
        """Holds out that share of the rows that name no split. A group stays on one side."""
        draw = random.Random(f"{seed} {self.group or self.file.name}").random()
        return replace(self, split="test") if not self.split and draw < hold_out else self

    def graph(self, clock_ghz: float | None = None) -> Graph:
        try:
            graphs = list(islice(reading.read(self.file, max_configs=1), 2))
            if len(graphs) != 1 or not (graph := graphs[0]).instructions:
                raise InputError(f"{self.file} is not one HLO module.")
            if self.profile:
                graph = profiles.attach(graph, self.profile, clock_ghz)
        except InputError as error:
            raise InputError(f"{self.where}: {error}") from None
        return replace(
            graph, time_ns=self.time_ns, group=self.group, split=self.split, configs=None
        )

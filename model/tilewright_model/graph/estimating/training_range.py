"""What an estimator learnt from, and how a module differs from that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tilewright_model.graph.estimating.schedule import Schedule, without_phase
from tilewright_model.graph.estimating.work import EITHER, OPTIMIZED, UNOPTIMIZED, Work, token

REVISION = 1
"""Of the rows that the estimators read. A change to them must keep the old ones for old models."""
FEW_PROGRAMS = 30
_FAR = 4.0
_WORTH_SAYING = 0.02
_OTHER_FORM = {
    OPTIMIZED: "Give it the module as JAX lowers it",
    UNOPTIMIZED: "Give it the compiled module",
}


@dataclass(frozen=True)
class TrainingRange:
    revision: int
    programs: int
    forms: tuple[str, ...]
    shortest_ns: float
    longest_ns: float
    tokens: tuple[int, ...]
    """Of the opcodes and element types."""

    def doubts(
        self, schedule: Schedule, work: Work, launches_ns: NDArray[np.float64], time_ns: float
    ) -> list[str]:
        notes = []
        if work.form != EITHER and work.form not in self.forms:
            notes.append(
                f"This module is {work.form} HLO, and the model learnt from none. "
                f"{_OTHER_FORM[work.form]}, or train it on both forms."
            )
        if unseen := self._unseen(schedule, work, launches_ns / time_ns):
            notes.append(unseen)
        if not self.shortest_ns / _FAR <= time_ns <= self.longest_ns * _FAR:
            notes.append(
                "The estimate is far outside the times that the model learnt from, "
                f"{self.shortest_ns / 1e6:.3g} to {self.longest_ns / 1e6:.3g} ms."
            )
        if schedule.unknown_loops:
            notes.append(
                f"The module does not say how often {_listed(schedule.unknown_loops)} will loop, "
                "so one trip is counted."
            )
        if self.programs < FEW_PROGRAMS:
            notes.append(
                f"The model learnt from too few programs ({self.programs}) to be trusted on others."
            )
        return notes

    def _unseen(self, schedule: Schedule, work: Work, shares: NDArray[np.float64]) -> str:
        known, names, launches = set(self.tokens), set(), set()
        opcodes, types = work.rows["tokens"][:, 0], work.rows["tokens"][:, 2]
        listed = np.array(self.tokens, np.int64)
        for row in work.rows[~np.isin(opcodes, listed) | ~np.isin(types, listed)]:
            instruction = schedule.instructions[row["node"]]
            if token(opcode := without_phase(instruction.opcode)) not in known:
                names.add(opcode)
            elements = (array.element for array in instruction.outputs)
            names |= {element for element in elements if token("type " + element) not in known}
            launches.add(row["launch"])
        share = shares[np.isin(work.launches, list(launches))].sum()
        # A small share proves little here: a collective or a library call may cost anything.
        opaque = (work.rows["node"][launch] for launch in launches)
        matters = share >= _WORTH_SAYING or any(
            schedule.is_collective(node) or schedule.instructions[node].opcode == "custom-call"
            for node in opaque
        )
        if not (names and matters):
            return ""
        return (
            f"The model never saw {_listed(sorted(names))}, so {share:.0%} of the estimate is a "
            "guess from sizes alone."
        )


def _listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(name[:60] for name in names[:5]) + rest

"""The table of times by opcode and shape.

An instruction that it does not list takes the pace of the listed ones that are most like it: those
with the same fused steps, or else the same opcode, and nearest in bytes and operations. With none
of those, it is costed by the rates alone.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph.estimating.rates import AMOUNTS
from tilewright_model.graph.estimating.work import UNOPTIMIZED, Work
from tilewright_model.graph.model_file import Model

PART = "table"
MAX_ENTRIES = 100_000
"""9 MB of the model file."""
_NEIGHBOURS = 5


@dataclass(frozen=True, eq=False)
class Costs:
    launches_ns: NDArray[np.float64]
    """For each of the work's launches, over all its executions."""
    overhead_ns: float
    fallback: NDArray[np.bool_] | None = None

    @property
    def time_ns(self) -> float:
        return self.overhead_ns + float(self.launches_ns.sum())


@dataclass(frozen=True, eq=False)
class CostTable:
    keys: NDArray[np.int64]
    amounts: NDArray[np.float32]
    times_ns: NDArray[np.float64]
    """Of one execution: the geometric mean of all that were seen."""
    rates_ns: NDArray[np.float64]
    """As `rates.fit` gives them."""

    @property
    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def costs(self, work: Work) -> Costs:
        rows, amounts = work.rows[work.launches], work.per_launch()
        _, first, inverse = np.unique(rows["keys"][:, 0], return_index=True, return_inverse=True)
        each_ns, missing = amounts[first] @ self.rates_ns[2:], np.ones(len(first), bool)
        for i, launch in enumerate(first):
            for level, key in enumerate(rows["keys"][launch]):
                if len(alike := np.flatnonzero(self.keys[:, level] == key)):
                    missing[i] = level > 0
                    each_ns[i] = (
                        each_ns[i] * self._pace(alike, amounts[launch])
                        if level
                        else self.times_ns[alike[0]]
                    )
                    break
        overhead_ns = float(self.rates_ns[:2] @ [1, work.arrays])
        return Costs(each_ns[inverse] * rows["executions"], overhead_ns, missing[inverse])

    def _pace(self, alike: NDArray[np.intp], amounts: NDArray[np.float64]) -> float:
        distances = np.abs(np.log1p(self.amounts[alike]) - np.log1p(amounts)).sum(1)
        near = alike[np.argsort(distances, kind="stable")[:_NEIGHBOURS]]
        return float(np.median(self.times_ns[near] / (self.amounts[near] @ self.rates_ns[2:])))


def build(works: Iterable[Work], rates_ns: NDArray[np.float64]) -> CostTable:
    """`works` is gone through twice.

    Where no program of a form has a profile, each one's step time is shared among its instructions
    as the rates would share it.
    """
    profiled = {work.form == UNOPTIMIZED for work in works if is_profiled(work)}
    entries: dict[tuple[int, ...], tuple[bytes, float, int]] = {}
    overheads = []
    for work in works:
        assert work.time_ns
        rows, amounts = work.rows[work.launches], work.per_launch()
        times_ns = rows["profiled_ns"] / rows["executions"]
        if (work.form == UNOPTIMIZED) not in profiled:
            times_ns = amounts @ rates_ns[2:] * work.time_ns / (work.totals() @ rates_ns)
        elif is_profiled(work):
            left_ns = work.time_ns - np.nansum(rows["profiled_ns"])
            overheads.append((work.time_ns, left_ns / (rates_ns[:2] @ [1, work.arrays])))
        for launch in np.flatnonzero(times_ns > 0):
            key = tuple(rows["keys"][launch].tolist())
            if key in entries or len(entries) < MAX_ENTRIES:
                _, logs, count = entries.get(key, (b"", 0.0, 0))
                packed = amounts[launch].astype(np.float32).tobytes()
                entries[key] = packed, logs + float(np.log(times_ns[launch])), count + 1
    rates_ns = rates_ns.copy()
    if overheads:
        # What a profile leaves of the step time; in a long program, noise would drown it.
        shortest = sorted(overheads)[: 1 + len(overheads) // 4]
        rates_ns[:2] *= max(0.01, float(np.median([ratio for _, ratio in shortest])))
    packed = b"".join(entry[0] for entry in entries.values())
    return CostTable(
        np.array(list(entries), np.int64).reshape(-1, 3),
        np.frombuffer(packed, np.float32).reshape(-1, len(AMOUNTS)),
        np.exp([logs / count for _, logs, count in entries.values()]),
        rates_ns,
    )


def is_profiled(work: Work) -> bool:
    return bool(np.isfinite(work.rows["profiled_ns"]).any())


def load(model: Model) -> CostTable:
    arrays = model.part(PART).arrays
    count = arrays["times_ns"].size if "times_ns" in arrays else 0
    shapes = {
        "keys": (count, 3),
        "amounts": (count, len(AMOUNTS)),
        "times_ns": (count,),
        "rates_ns": (2 + len(AMOUNTS),),
    }
    if {name: array.shape for name, array in arrays.items()} != shapes:
        raise InputError(f"{model.name} is damaged: its table's columns do not fit together.")
    return CostTable(**arrays)

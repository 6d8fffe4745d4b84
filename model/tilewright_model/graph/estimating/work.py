"""A program as both estimators see it: a row of numbers for each launch and each fused step."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_model.graph.estimating.amounts import Amounts, bits, format_arrays, size_bytes
from tilewright_model.graph.estimating.rates import AMOUNTS, PRODUCTS, class_of
from tilewright_model.graph.estimating.schedule import CONTROL, WRAPPERS, Schedule, without_phase
from tilewright_model.graph.program import Graph

TRAITS = 38
OPTIMIZED, UNOPTIMIZED, EITHER = "optimized", "unoptimized", "either"
ROW = np.dtype(
    [
        ("node", np.int32),
        ("launch", np.int32),  # The row of the launch that it belongs to; its own, if it is one.
        ("tokens", np.int64, 6),  # Its opcode, variant, type and class, and its launch's kind.
        ("keys", np.int64, 3),  # Under which the table files a launch, the most exact first.
        ("traits", np.float32, TRAITS),
        ("amounts", np.float32, len(AMOUNTS)),  # Of one execution.
        ("executions", np.float32),
        ("profiled_ns", np.float32),  # Of all executions; NaN where unknown.
    ]
)
MAX_ROWS = 500_000
_MAX_AMOUNT = 1e18
_ALONE = PRODUCTS | {"custom-call", "sort", "scatter", "fft", "select-and-scatter", "topk", "copy"}
_ENDS_A_FUSION = frozenset({"reduce", "reduce-window", "dynamic-update-slice"})
_FUSED_SHARE = 0.05
"""Of its traffic, what is kept for a step that should fuse, so that learning can overrule that."""


@dataclass(frozen=True, eq=False)
class Work:
    rows: NDArray[Any]
    edges: NDArray[np.int32]
    """(edges, 2): the rows of a consumer and of what makes its operand."""
    form: str
    arrays: int
    """How many the program takes and returns, each of which adds to the cost of a call."""
    time_ns: float | None

    @property
    def launches(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.rows["launch"] == np.arange(len(self.rows)))

    def per_launch(self) -> NDArray[np.float64]:
        """(launches, amounts), of one execution and with the fused steps."""
        sums = np.zeros((len(self.rows), len(AMOUNTS)))
        np.add.at(sums, self.rows["launch"], self.rows["amounts"])
        return sums[self.launches]

    def totals(self) -> NDArray[np.float64]:
        """One call, its arrays, and then each of the amounts over the whole run."""
        sums = self.rows["executions"].astype(np.float64) @ self.rows["amounts"]
        return np.concatenate([[1.0, self.arrays], sums])


@lru_cache(maxsize=4096)
def token(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def work_of(schedule: Schedule) -> Work:
    return _Builder(schedule).build()


def from_graph(graph: Graph) -> Work:
    return work_of(Schedule(graph))


class _Builder:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._instructions = schedule, schedule.instructions
        self._amounts = Amounts(schedule)
        self._members: dict[int, list[int]] = {}
        rows = 0
        for node in filter(schedule.is_launched, range(len(self._instructions))):
            self._members[node] = schedule.members(node)
            if (rows := rows + 1 + len(self._members[node])) > MAX_ROWS:
                raise InputError(
                    f"{schedule.graph.name} runs more instructions than the limit of {MAX_ROWS:,}."
                )
        self._steps = [
            (one, launch) for launch, rest in self._members.items() for one in (launch, *rest)
        ]
        self._sources = {
            node: [
                s
                for operand in self._instructions[node].operands
                for s in schedule.sources(operand)
            ]
            for node, _ in self._steps
        }
        self._users = Counter(s for sources in self._sources.values() for s in set(sources))
        self._alone = {
            node
            for node in self._members
            if self._instructions[node].opcode in _ALONE or schedule.is_collective(node)
        }
        self._form = self._find_form()
        self._stored = self._find_stored()

    def _find_form(self) -> str:
        if any(self._instructions[node].opcode == "fusion" for node in self._members):
            return OPTIMIZED
        return UNOPTIMIZED if set(self._members) - self._alone else EITHER

    def _find_stored(self) -> set[int]:
        """The launches whose results reach memory: before fusion, a guess at those that will."""
        if self._form != UNOPTIMIZED:
            return set(self._members)
        stored = self._alone | self._schedule.outputs
        for node in self._members:
            opcode = self._instructions[node].opcode
            if node in self._alone or opcode == "reduce-window":
                stored.update(self._sources[node])
            shared = self._users[node] > 1 and opcode not in ("broadcast", "reshape", "iota")
            if shared or opcode in _ENDS_A_FUSION:
                stored.add(node)
        return stored

    def build(self) -> Work:
        schedule, graph = self._schedule, self._schedule.graph
        given = [
            array
            for node in schedule.entry
            if self._instructions[node].opcode == "parameter"
            for array in self._instructions[node].outputs
        ]
        footprint = size_bytes(given) + sum(
            self._amounts.written_bytes(node) for node in self._members if node in self._stored
        )
        profiled = self._profiled()
        records: list[Any] = []
        for launch in self._members:
            records += self._records(launch, len(records), footprint, profiled.get(launch, np.nan))
        row_of = {node: row for row, (node, _) in enumerate(self._steps)}
        edges = [
            (row, row_of[source])
            for row, (node, _) in enumerate(self._steps)
            for source in self._sources[node]
            if source in row_of
        ]
        return Work(
            np.array(records, ROW),
            np.array(edges, np.int32).reshape(-1, 2),
            self._form,
            len(given) + len(self._instructions[schedule.root].outputs),
            graph.time_ns,
        )

    def _records(self, launch: int, row: int, footprint: float, profiled_ns: float) -> list[Any]:
        amounts, members, own = self._amounts, self._members[launch], self._instructions[launch]
        chief = max(members, key=self._weight, default=launch)
        kind = f"{self._variant(launch)} of {self._variant(chief)}"
        steps = Counter(self._instructions[member].opcode for member in members)
        recipe = f"{kind} {sorted(steps.items())}"
        operands = [format_arrays(self._instructions[operand].outputs) for operand in own.operands]
        exact = f"{recipe} {format_arrays(own.outputs)} {operands} {amounts.operations(chief)}"
        keys = [token(f"{self._form == UNOPTIMIZED} {key}") for key in (exact, recipe, kind)]
        read, written = self._read_bytes(launch), amounts.written_bytes(launch)
        share = 1.0 if launch in self._stored else _FUSED_SHARE
        executions = self._schedule.executions[launch]
        context = [*map(bits, (read, written, footprint, executions)), 2 * bits(len(members))]
        context += [float(self._form == UNOPTIMIZED), float(launch in self._stored)]
        records = []
        for node in (launch, *members):
            instruction, is_launch = self._instructions[node], node == launch
            done = {} if instruction.opcode in WRAPPERS else amounts.computed(node)
            if is_launch:
                done |= {"launch": share, "read": read, "written": share * written}
            sums = [done.get(name, 0.0) for name in AMOUNTS]
            if not all(amount <= _MAX_AMOUNT for amount in sums):
                raise InputError(
                    f"{self._schedule.graph.name}: {instruction.name} is larger than any device."
                )
            words = [without_phase(instruction.opcode), "variant " + self._variant(node)]
            words += ["type " + amounts.output(node).element, kind]
            group = "class " + class_of(instruction.opcode)
            words += [group, f"{group} in {own.detail}"]
            traits = amounts.traits(chief if is_launch else node) + context
            traits += [float(not is_launch), 3 * bits(self._users[node])]
            tokens, time_ns = list(map(token, words)), profiled_ns if is_launch else np.nan
            records.append((node, row, tokens, keys, traits, sums, executions, time_ns))
        return records

    def _weight(self, node: int) -> tuple[bool, bool, float, int]:
        """The heaviest step of a fusion says most about how it is emitted."""
        opcode = self._instructions[node].opcode
        return opcode in _ALONE, opcode in _ENDS_A_FUSION, self._amounts.operations(node), node

    def _variant(self, node: int) -> str:
        instruction = self._instructions[node]
        applies = instruction.called and instruction.opcode not in WRAPPERS
        detail = self._instructions[instruction.called[0]].opcode if applies else ""
        return f"{instruction.opcode}:{instruction.detail or detail}"

    def _read_bytes(self, launch: int) -> float:
        if self._form != UNOPTIMIZED:
            return self._amounts.read_bytes(launch)
        total = 0.0
        for place, operand in enumerate(self._instructions[launch].operands):
            sources = self._schedule.sources(operand)
            fused = all(one in self._members and one not in self._stored for one in sources)
            total += self._amounts.needed_bytes(launch, place) * (_FUSED_SHARE if fused else 1.0)
        return total

    def _profiled(self) -> dict[int, float]:
        schedule, times_ns = self._schedule, self._schedule.graph.node_times_ns
        if times_ns is None:
            return {}
        found = {node: float(times_ns[node]) for node in self._members if times_ns[node] > 0}
        # Instructions that overlap add up to more than the step, which is what is to be estimated.
        overlap = max(1.0, sum(found.values()) / (schedule.graph.time_ns or np.inf))
        # A loop of unknown length is counted once, but its profile holds every trip: the cost of
        # one execution cannot be told, and must not be learnt.
        waiting = [
            root
            for instruction in self._instructions
            if instruction.opcode == "while" and instruction.trips is None
            for root in instruction.called
        ]
        seen = set(waiting)
        while waiting:
            for node in schedule.computation_of(waiting.pop()):
                found.pop(node, None)
                if self._instructions[node].opcode in CONTROL:
                    waiting += set(self._instructions[node].called) - seen
                    seen.update(self._instructions[node].called)
        return {node: time_ns / overlap for node, time_ns in found.items()}

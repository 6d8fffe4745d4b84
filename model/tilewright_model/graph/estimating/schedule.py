"""Which of a module's instructions the device launches, how often, and on whose results."""

from functools import cached_property

import numpy as np

from tilewright_core.errors import InputError
from tilewright_model.graph.names import NODE_COLUMNS
from tilewright_model.graph.program import Graph

CONTROL = frozenset({"while", "call", "conditional"})
"""These cost what the computations that they run cost."""
WRAPPERS = frozenset({"fusion", "async-start"})
"""One launch does the work of the whole called computation."""
_BOOKKEEPING = {"tuple", "get-tuple-element", "bitcast", "after-all", "opt-barrier", "domain"}
FREE = frozenset({"parameter", "constant", "add-dependency", *_BOOKKEEPING})
_COLLECTIVES = frozenset(
    {"all-reduce", "all-gather", "all-to-all", "ragged-all-to-all", "reduce-scatter", "send"}
    | {"collective-permute", "collective-broadcast", "cross-replica-sum", "recv"}
)
_PHASES = ("-start", "-update", "-done")
_IS_ROOT, _PARAMETER_NUMBER = NODE_COLUMNS["is_root"], NODE_COLUMNS["parameter_number"]
_MAX_SOURCES = 8
_MAX_EXECUTIONS = 1e18


def without_phase(opcode: str) -> str:
    return opcode.rpartition("-")[0] if opcode.endswith(_PHASES) else opcode


class Schedule:
    def __init__(self, graph: Graph) -> None:
        if not graph.instructions:
            raise InputError(
                f"{graph.name} holds node features only, and an estimate needs an HLO module."
            )
        self.graph, self.instructions = graph, graph.instructions
        self._bounds = [*map(int, graph.starts), len(graph)]
        self._computation = np.searchsorted(graph.starts, np.arange(len(graph)), "right") - 1
        self.executions = [0.0] * len(graph)
        """In one run of the program. 0 inside a fusion or a reducer."""
        self.unknown_loops: list[str] = []
        self._callers: dict[int, list[int]] = {}
        self._count()

    @property
    def entry(self) -> range:
        return range(*self._bounds[-2:])

    @property
    def root(self) -> int:
        return max(self.entry, key=lambda node: (self.graph.features[node, _IS_ROOT], node))

    def computation_of(self, node: int) -> range:
        which = self._computation[node]
        return range(self._bounds[which], self._bounds[which + 1])

    def is_launched(self, node: int) -> bool:
        opcode = self.instructions[node].opcode
        return self.executions[node] > 0 and opcode not in FREE and opcode not in CONTROL

    def members(self, node: int) -> list[int]:
        """The instructions that do a fusion's work, those of nested fusions among them."""
        seen: set[int] = set()
        found, waiting = [], [node]
        while waiting:
            instruction = self.instructions[one := waiting.pop()]
            if instruction.opcode in WRAPPERS or (one != node and instruction.opcode in CONTROL):
                for root in set(instruction.called) - seen:
                    seen.add(root)
                    waiting += self.computation_of(root)
            elif one != node and instruction.opcode not in FREE:
                found.append(one)
        return sorted(found)

    def is_collective(self, node: int) -> bool:
        instruction = self.instructions[node]
        while instruction.opcode in ("async-update", "async-done") and instruction.operands:
            instruction = self.instructions[node := instruction.operands[0]]
        opcodes = (self.instructions[one].opcode for one in (node, *self.members(node)))
        return any(without_phase(opcode) in _COLLECTIVES for opcode in opcodes)

    def parameter_number(self, node: int) -> int:
        return int(self.graph.features[node, _PARAMETER_NUMBER])

    @cached_property
    def outputs(self) -> set[int]:
        """The nodes whose results leave the program, or go on to a loop's next trip."""
        roots = [self.root]
        for node, instruction in enumerate(self.instructions):
            if instruction.opcode in ("while", "conditional") and self.executions[node]:
                roots += [*instruction.called, *instruction.operands]
        return {source for root in roots for source in self.sources(root, limit=10_000)}

    def sources(self, node: int, limit: int = _MAX_SOURCES) -> list[int]:
        """What makes a node's value, looking through tuples, calls and fusions' parameters.

        A front end wraps much in calls that XLA will inline, so they must not hide neighbours.
        """
        found: list[int] = []
        waiting = [node]
        for _ in range(8 * limit):
            if not waiting or len(found) >= limit:
                break
            instruction = self.instructions[one := waiting.pop()]
            if instruction.opcode == "call" and instruction.called:
                waiting.append(instruction.called[0])
            elif instruction.opcode == "get-tuple-element" and (picked := self._picked(one)):
                waiting += picked
            elif instruction.opcode in _BOOKKEEPING:
                waiting += instruction.operands[:limit]
            elif instruction.opcode == "parameter" and (given := self._given(one)):
                waiting += given
            elif one not in found:
                found.append(one)
        return found

    def _picked(self, node: int) -> list[int]:
        """The graph does not keep the index, so any element of the right type may be meant."""
        wanted = self.instructions[node]
        whole = self.instructions[wanted.operands[0]] if wanted.operands else wanted
        if whole.opcode == "call" and whole.called:
            whole = self.instructions[whole.called[0]]
        parts = whole.operands[:64] if whole.opcode == "tuple" else ()
        return [part for part in parts if self.instructions[part].outputs == wanted.outputs]

    def _given(self, parameter: int) -> list[int]:
        number = self.parameter_number(parameter)
        callers = self._callers.get(self._computation[parameter], [])[:_MAX_SOURCES]
        given = (self.instructions[caller].operands[number : number + 1] for caller in callers)
        return [operand for one in given for operand in one]

    def _count(self) -> None:
        runs = [0.0] * len(self.graph.starts)
        runs[-1] = 1.0
        # A caller comes after what it calls, so going backwards meets every caller first.
        for node in reversed(range(len(self.graph))):
            instruction = self.instructions[node]
            self.executions[node] = count = runs[self._computation[node]]
            if count > _MAX_EXECUTIONS:
                raise InputError(f"{self.graph.name}: its loops run over 1e18 times.")
            if instruction.opcode == "while" and instruction.trips is None and count:
                self.unknown_loops.append(instruction.name)
            trips = 1 if instruction.trips is None else instruction.trips
            for place, root in enumerate(instruction.called):
                called = self._computation[root]
                if instruction.opcode == "while":
                    runs[called] += count * (trips + place)  # The condition runs once more.
                elif instruction.opcode in CONTROL:
                    runs[called] += count / len(instruction.called)
                if instruction.opcode == "call" or instruction.opcode in WRAPPERS:
                    self._callers.setdefault(called, []).append(node)

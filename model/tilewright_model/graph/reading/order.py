"""Checks that a module is a program, and puts each instruction after all that it uses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tilewright_core.errors import InputError
from tilewright_model.graph.reading import limits
from tilewright_proto.hlo_pb2 import HloComputationProto, HloInstructionProto, HloModuleProto

# Recent versions of XLA keep the computation's id in the upper half of an instruction's, and refer
# to an instruction by either form.
_LOCAL = 2**32 - 1


@dataclass(frozen=True)
class Node:
    source: HloInstructionProto
    place: int
    """Among all the instructions of the module, in the file's order."""
    operands: tuple[int, ...]
    called: tuple[int, ...]
    is_root: bool


def nodes(module: HloModuleProto) -> tuple[list[Node], list[int]]:
    """The nodes and where each computation starts. The file's order is kept where it can be."""
    computations = list(module.computations)
    entry = _entry(module)
    places = [0]
    for computation in computations:
        places.append(places[-1] + len(computation.instructions))
    limits.at_most(places[-1], limits.MAX_NODES, "instructions")
    indices = {computation.id: index for index, computation in enumerate(computations)}
    if len(indices) < len(computations):
        raise InputError("Two of its computations have the same id.")
    callees = [_callees(computation, indices) for computation in computations]
    wanted = [*(index for index in range(len(computations)) if index != entry), entry]
    order = _sorted(wanted, callees, lambda index: f"computation {computations[index].name!r:.80}")
    if order[-1] != entry:
        raise InputError("Its entry computation is called by another.")
    found: list[Node] = []
    starts: list[int] = []
    roots: dict[int, int] = {}
    depths: dict[int, int] = {}
    for index in order:
        depths[index] = 1 + max((depths[callee] for callee in callees[index]), default=0)
        limits.at_most(depths[index], limits.MAX_CALL_DEPTH, "or more levels of nested calls")
        computation = computations[index]
        schedule = module.schedule.sequences.get(computation.id)
        starts.append(len(found))
        sequence = schedule.instruction_ids if schedule else ()
        roots[computation.id] = _append(found, computation, sequence, places[index], roots)
    edges = sum(len(node.operands) + len(node.called) for node in found)
    limits.at_most(edges, limits.MAX_EDGES, "edges")
    return found, starts


def _entry(module: HloModuleProto) -> int:
    name, computations = module.entry_computation_name, list(enumerate(module.computations))
    named = [index for index, one in computations if name and one.name == name]
    numbered = [index for index, one in computations if one.id == module.entry_computation_id]
    both = [index for index in named if index in numbered]
    # A module that is cut off has lost its entry's id, and the 0 in its place must match nothing.
    found = both or named or (numbered if module.entry_computation_id or not name else [])
    if not found:
        hint = f" It names {name!r:.80}, so it may be cut off." if name else ""
        raise InputError(f"The module has no entry computation.{hint}")
    return found[0]


def _callees(computation: HloComputationProto, indices: dict[int, int]) -> list[int]:
    found = []
    for source in computation.instructions:
        for called in source.called_computation_ids:
            if called not in indices:
                raise InputError(f"{source.name!r:.80} calls a computation that is not there.")
            found.append(indices[called])
    return found


def _append(
    found: list[Node],
    computation: HloComputationProto,
    schedule: Sequence[int],
    first_place: int,
    roots: dict[int, int],
) -> int:
    """Adds the nodes of one computation, and returns its root."""
    sources = list(computation.instructions)
    indices = {source.id: index for index, source in enumerate(sources)}
    if len(indices) < len(sources):
        raise InputError(f"Two instructions of {computation.name!r:.80} have the same id.")
    indices = {id & _LOCAL: index for id, index in indices.items()} | indices
    operands = []
    for source in sources:
        try:
            operands.append([indices[id] for id in source.operand_ids])
        except KeyError:
            raise InputError(f"{source.name!r:.80} has an operand that is not there.") from None
    if (root := indices.get(computation.root_id)) is None:
        raise InputError(f"The computation {computation.name!r:.80} has no root instruction.")
    # Text lists a scheduled module in the order that it runs.
    wanted = [*(indices[id] for id in schedule if id in indices), *range(len(sources))]
    order = _sorted(wanted, operands, lambda index: f"instruction {sources[index].name!r:.80}")
    numbers = {index: number for number, index in enumerate(order, len(found))}
    for index in order:
        source = sources[index]
        uses = tuple(numbers[operand] for operand in operands[index])
        called = tuple(roots[id] for id in source.called_computation_ids)
        found.append(Node(source, first_place + index, uses, called, index == root))
    return numbers[root]


def _sorted(
    wanted: Iterable[int], needs: Sequence[Sequence[int]], name: Callable[[int], str]
) -> list[int]:
    """Depth first, with a stack of its own: a chain may be as long as the module."""
    order: list[int] = []
    done: dict[int, bool] = {}
    for start in wanted:
        if start in done:
            continue
        done[start] = False
        stack = [(start, iter(needs[start]))]
        while stack:
            item, rest = stack[-1]
            for needed in rest:
                if needed not in done:
                    done[needed] = False
                    stack.append((needed, iter(needs[needed])))
                    break
                if not done[needed]:
                    raise InputError(
                        f"The module is cyclic: the {name(needed)} is part of a cycle."
                    )
            else:
                done[item] = True
                order.append(item)
                stack.pop()
    return order

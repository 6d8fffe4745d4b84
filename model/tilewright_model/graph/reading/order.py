"""Checks that a module is a program, and puts each instruction after all that it uses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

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


@dataclass(frozen=True)
class _Body:
    """One computation. Every number is an index into `sources`."""

    sources: list[HloInstructionProto]
    operands: list[list[int]]
    order: list[int]
    root: int


def nodes(module: HloModuleProto, as_listed: bool) -> tuple[list[Node], list[int]]:
    """The nodes, and where each computation starts.

    XLA lists one module in different orders as text and as a proto, so computations are put in the
    order that they are called, and instructions in that of the schedule. `as_listed` keeps the
    file's order instead, as far as it is a valid one.
    """
    computations = list(module.computations)
    entry = _entry(module)
    places = [0, *accumulate(len(computation.instructions) for computation in computations)]
    limits.at_most(places[-1], limits.MAX_NODES, "instructions")
    sources = (source for computation in computations for source in computation.instructions)
    edges = sum(len(one.operand_ids) + len(one.called_computation_ids) for one in sources)
    limits.at_most(edges, limits.MAX_EDGES, "edges")
    indices = {computation.id: index for index, computation in enumerate(computations)}
    if len(indices) < len(computations):
        raise InputError("Two of its computations have the same id.")
    sequences = {} if as_listed else module.schedule.sequences
    schedules = {id: sequence.instruction_ids for id, sequence in sequences.items()}
    bodies = [_body(one, schedules.get(one.id, ())) for one in computations]
    callees = [_callees(body, indices) for body in bodies]
    listed = list(range(len(computations)))
    order = _sorted(
        listed if as_listed else [entry, *listed],
        callees,
        lambda index: f"computation {computations[index].name!r:.80}",
    )
    if any(entry in called for called in callees):
        raise InputError("Its entry computation is called by another.")
    found: list[Node] = []
    starts: list[int] = []
    roots: dict[int, int] = {}
    depths: dict[int, int] = {}
    for index in sorted(order, key=lambda index: index == entry):
        depths[index] = 1 + max((depths[callee] for callee in callees[index]), default=0)
        limits.at_most(depths[index], limits.MAX_CALL_DEPTH, "or more levels of nested calls")
        body = bodies[index]
        starts.append(len(found))
        numbers = {at: number for number, at in enumerate(body.order, len(found))}
        for at in body.order:
            operands = tuple(numbers[operand] for operand in body.operands[at])
            called = tuple(roots[id] for id in body.sources[at].called_computation_ids)
            found.append(
                Node(body.sources[at], places[index] + at, operands, called, at == body.root)
            )
        roots[computations[index].id] = numbers[body.root]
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


def _callees(body: _Body, indices: dict[int, int]) -> list[int]:
    found = []
    for source in (body.sources[at] for at in body.order):
        for called in source.called_computation_ids:
            if called not in indices:
                raise InputError(f"{source.name!r:.80} calls a computation that is not there.")
            found.append(indices[called])
    return found


def _body(computation: HloComputationProto, schedule: Sequence[int]) -> _Body:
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
    wanted = [*(indices[id] for id in schedule if id in indices), *range(len(sources))]
    order = _sorted(wanted, operands, lambda index: f"instruction {sources[index].name!r:.80}")
    return _Body(sources, operands, order, root)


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

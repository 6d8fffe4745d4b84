"""An HLO module as a graph."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tilewright_core.errors import InputError
from tilewright_core.values import storable
from tilewright_model.graph.names import OPCODE_NUMBERS
from tilewright_model.graph.program import Array, Graph, Instruction
from tilewright_model.graph.reading import features, flops, order, shapes, trips
from tilewright_proto.hlo_pb2 import HloModuleProto


def graph(module: HloModuleProto) -> Graph:
    return _built(module, *order.nodes(module, as_listed=False))


def as_listed(module: HloModuleProto) -> tuple[Graph, NDArray[np.int32]]:
    """The graph with TpuGraphs' numbering, and the node of each place in the module's listing."""
    nodes, starts = order.nodes(module, as_listed=True)
    places = np.argsort([node.place for node in nodes]).astype(np.int32)
    return _built(module, nodes, starts), places


def _built(module: HloModuleProto, nodes: Sequence[order.Node], starts: Sequence[int]) -> Graph:
    values = features.blank(len(nodes))
    instructions: list[Instruction] = []
    # A large module has few distinct shapes.
    known: dict[bytes, tuple[Array, ...]] = {}
    for node, row in zip(nodes, values, strict=True):
        source = node.source
        try:
            if not source.opcode:
                raise InputError("It has no opcode.")
            if (shape := source.shape.SerializeToString()) not in known:
                known[shape] = shapes.arrays(source.shape)
            features.fill(row, source, node.is_root)
            operands = [instructions[operand].outputs for operand in node.operands]
            work = flops.count(source, known[shape], operands)
        except InputError as error:
            raise InputError(f"The instruction {source.name!r:.80} is unusable. {error}") from None
        instructions.append(
            Instruction(
                name=source.name,
                opcode=source.opcode,
                outputs=known[shape],
                operands=node.operands,
                called=node.called,
                flops=work,
                trips=trips.count(nodes, node, module.payloads)
                if source.opcode == "while"
                else None,
                detail=source.fusion_kind or source.custom_call_target,
                label=storable(source.metadata.op_name.decode(errors="replace")),
            )
        )
    return Graph(
        name=storable(module.name),
        opcodes=np.array([OPCODE_NUMBERS.get(one.opcode, 0) for one in instructions], np.uint8),
        features=values,
        edges=_pairs([node.operands for node in nodes]),
        calls=_pairs([node.called for node in nodes]),
        starts=np.array(starts, np.int32),
        instructions=tuple(instructions),
    )


def _pairs(targets: Sequence[Sequence[int]]) -> NDArray[np.int32]:
    pairs = [(node, target) for node, some in enumerate(targets) for target in sorted(set(some))]
    return np.array(pairs, np.int32).reshape(-1, 2)

"""How often a `while` runs: what XLA has noted, or else what a counter and its bound come to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tilewright_model.graph.reading.order import Node

_KNOWN = re.compile(rb'known_trip_count"?\s*:\s*\{\s*(?:"?n"?\s*:\s*"?(\d{1,18})"?\s*)?\}')
_SAME_VALUE = ("copy", "convert", "bitcast", "reshape", "opt-barrier")
_DIRECTIONS = ("LT", "LE", "GT", "GE", "NE")
_CONFIG_BYTES = 2**14
# A counter is a few instructions from its start and its bound.
_STEPS = 100

Path = tuple[int, ...]
"""Indices into nested tuples."""
Callers = tuple[Node, ...]
"""The calls and fusions that were entered on the way to a node."""


@dataclass(frozen=True)
class _Value:
    """A constant, plus the part of the loop's state at `slot` if there is one."""

    offset: int
    slot: Path | None = None


class _Unknown(Exception):
    pass


def count(nodes: Sequence[Node], loop: Node, payloads: Sequence[bytes]) -> int | None:
    payload = loop.source.backend_config_payload
    config = loop.source.backend_config or payload.value
    if payload.HasField("id") and 0 <= payload.id < len(payloads):
        config = payloads[payload.id]
    if known := _KNOWN.search(config, 0, _CONFIG_BYTES):
        return int(known[1] or 0)
    try:
        return _Loop(nodes, loop).trips()
    except (_Unknown, IndexError):
        return None


class _Loop:
    def __init__(self, nodes: Sequence[Node], loop: Node) -> None:
        self._nodes = nodes
        self._loop = loop
        self._steps = _STEPS

    def trips(self) -> int:
        test, _, callers = self._origin(self._loop.called[1], (), ())
        direction = test.source.comparison_direction
        if test.source.opcode != "compare" or direction not in _DIRECTIONS:
            raise _Unknown
        left, left_step = self._course(self._value(test.operands[0], (), callers))
        right, right_step = self._course(self._value(test.operands[1], (), callers))
        room, step = right - left, left_step - right_step
        if direction in ("GT", "GE") or (direction == "NE" and room < 0):
            room, step = -room, -step
        room += direction in ("LE", "GE")
        if room <= 0:
            return 0
        if step <= 0 or (direction == "NE" and room % step):
            raise _Unknown
        return -(-room // step)

    def _course(self, value: _Value) -> tuple[int, int]:
        """What a value is at the first test, and what each trip adds to it."""
        if value.slot is None:
            return value.offset, 0
        start = self._value(self._loop.operands[0], value.slot, ())
        after = self._value(self._loop.called[0], value.slot, ())
        if start.slot is not None or after.slot != value.slot:
            raise _Unknown
        return start.offset + value.offset, after.offset

    def _value(self, index: int, path: Path, callers: Callers) -> _Value:
        node, path, callers = self._origin(index, path, callers)
        opcode, literal = node.source.opcode, node.source.literal
        if opcode == "parameter":
            return _Value(0, path)
        if opcode == "constant" and not node.source.shape.dimensions:
            return _Value((literal.s32s or literal.s64s or literal.u32s or literal.u64s)[0])
        if opcode in ("add", "subtract"):
            left = self._value(node.operands[0], (), callers)
            right = self._value(node.operands[1], (), callers)
            if opcode == "add" and left.slot is None:
                left, right = right, left
            if right.slot is None:
                sign = 1 if opcode == "add" else -1
                return _Value(left.offset + sign * right.offset, left.slot)
        raise _Unknown

    def _origin(self, index: int, path: Path, callers: Callers) -> tuple[Node, Path, Callers]:
        """Follows a value back through all that only passes it on."""
        while self._steps:
            self._steps -= 1
            node = self._nodes[index]
            opcode = node.source.opcode
            if opcode in _SAME_VALUE:
                index = node.operands[0]
            elif opcode == "get-tuple-element":
                index, path = node.operands[0], (node.source.tuple_index, *path)
            elif opcode == "tuple":
                index, path = node.operands[path[0]], path[1:]
            elif opcode in ("call", "fusion"):
                index, callers = node.called[0], (*callers, node)
            elif opcode == "parameter" and callers:
                index, callers = callers[-1].operands[node.source.parameter_number], callers[:-1]
            else:
                return node, path, callers
        raise _Unknown

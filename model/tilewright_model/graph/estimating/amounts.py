"""How much one execution of an instruction computes and moves, and the traits that set its pace."""

import math
import re
from collections.abc import Iterable
from functools import cache

from tilewright_model.graph.estimating.rates import PRODUCTS, class_of
from tilewright_model.graph.estimating.schedule import Schedule
from tilewright_model.graph.names import NODE_COLUMNS
from tilewright_model.graph.program import Array

_PICKS = frozenset({"slice", "dynamic-slice", "gather"})
_UPDATE_PLACE = {"dynamic-update-slice": 1, "scatter": -1}
_SWEEPS = frozenset({"reduce", "select-and-scatter", "topk", "custom-call"})
_NOTHING = Array("token", ())
_DIMENSIONS, _WINDOW = NODE_COLUMNS["dimensions_0"], NODE_COLUMNS["window_size_product"]
_FEATURE_AXIS = NODE_COLUMNS["convolution_dim_numbers_output_feature_dim"]
_SPECIAL_WINDOWS = [
    *(NODE_COLUMNS[f"window_{x}_product"] for x in ("stride", "window_dilation", "base_dilation")),
    *(NODE_COLUMNS[f"{x}_group_count"] for x in ("feature", "batch")),
]


@cache
def element_bytes(element: str) -> float:
    bits = re.search(r"\d{1,3}", element)
    return int(bits[0]) / 8 if bits else float(element == "pred")


def elements(array: Array) -> float:
    return math.prod(float(max(0, size)) for size in array.dimensions)


def size_bytes(arrays: Iterable[Array]) -> float:
    return sum(elements(array) * element_bytes(array.element) for array in arrays)


def format_arrays(arrays: tuple[Array, ...]) -> str:
    each = [f"{array.element}[{','.join(map(str, array.dimensions))}]" for array in arrays]
    return each[0] if len(each) == 1 else f"({', '.join(each)})"


def bits(value: float) -> float:
    """A size on the scale of the other traits: a thousand is about 1."""
    return math.log2(1 + max(0.0, value)) / 10


def _minor_axis(array: Array) -> int:
    fits = len(array.minor_to_major) == len(array.dimensions) > 0
    return array.minor_to_major[0] if fits else len(array.dimensions) - 1


def _minor(array: Array) -> int:
    axis = _minor_axis(array)
    return array.dimensions[axis] if 0 <= axis < len(array.dimensions) else 1


class Amounts:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._instructions = schedule, schedule.instructions

    def output(self, node: int) -> Array:
        return max(self._instructions[node].outputs, key=elements, default=_NOTHING)

    def operand(self, node: int, place: int) -> Array:
        operands = self._instructions[node].operands
        return self.output(operands[place]) if -len(operands) <= place < len(operands) else _NOTHING

    def operations(self, node: int) -> float:
        """Flops for a product. Otherwise the elements that it handles, whatever it does to each."""
        instruction, made = self._instructions[node], elements(self.output(node))
        if instruction.opcode in PRODUCTS:
            return max(instruction.flops, made)
        if instruction.opcode in _UPDATE_PLACE:
            return elements(self.operand(node, _UPDATE_PLACE[instruction.opcode]))
        if instruction.opcode == "sort":
            return made * math.log2(2 + _minor(self.output(node)))
        if instruction.opcode == "reduce-window":
            return made * max(1.0, float(self._schedule.graph.features[node, _WINDOW]))
        if instruction.opcode in _SWEEPS:
            return max(made, elements(self.operand(node, 0)), instruction.flops)
        return made

    def computed(self, node: int) -> dict[str, float]:
        opcode, operations = self._instructions[node].opcode, self.operations(node)
        if opcode != "convolution":
            return {class_of(opcode): operations}
        # With few output features, gathering the inputs of each window outweighs the arithmetic.
        row, sizes = self._schedule.graph.features[node], self.output(node).dimensions
        axis, groups = int(row[_FEATURE_AXIS]), max(1.0, *map(float, row[_SPECIAL_WINDOWS[-2:]]))
        features = sizes[axis] / groups if 0 <= axis < len(sizes) else 1
        return {"product": operations, "window": operations / 2 / max(1, features)}

    def needed_bytes(self, node: int, place: int) -> float:
        """Of one operand. A slice reads only what it returns, and an update works in place."""
        instruction = self._instructions[node]
        whole = size_bytes(self._instructions[instruction.operands[place]].outputs)
        if place == 0 and instruction.opcode in _PICKS:
            return min(whole, size_bytes(instruction.outputs))
        return 0.0 if place == 0 and instruction.opcode == "dynamic-update-slice" else whole

    def read_bytes(self, node: int) -> float:
        instruction = self._instructions[node]
        if instruction.opcode != "fusion" or not instruction.called:
            return sum(self.needed_bytes(node, place) for place in range(len(instruction.operands)))
        needed: dict[int, float] = {}
        for inner in self._schedule.computation_of(instruction.called[0]):
            for place, operand in enumerate(self._instructions[inner].operands):
                if self._instructions[operand].opcode == "parameter":
                    needed[operand] = needed.get(operand, 0.0) + self.needed_bytes(inner, place)
        return sum(min(n, size_bytes(self._instructions[p].outputs)) for p, n in needed.items())

    def written_bytes(self, node: int) -> float:
        instruction = self._instructions[node]
        last = (
            instruction.called[0] if instruction.opcode == "fusion" and instruction.called else node
        )
        if self._instructions[last].opcode == "dynamic-update-slice":
            return size_bytes([self.operand(last, 1)])
        return size_bytes(instruction.outputs)

    def traits(self, node: int) -> list[float]:
        out, first, second = self.output(node), self.operand(node, 0), self.operand(node, 1)
        row, made = self._schedule.graph.features[node], max(1.0, elements(out))
        operations, minor = self.operations(node), _minor(out)
        depth = operations / made
        shapes = [
            *(bits(elements(array)) for array in (out, first, second)),
            *(2 * bits(min(512, _minor(array))) for array in (out, first, second)),
            *(len(array.dimensions) / 4 for array in (out, first)),
            bits(operations),
            2 * bits(depth),
            bits(made / max(1, minor)),
            # How often a product uses each element of either operand.
            *(2 * bits(min(1024, operations / max(1, elements(a)))) for a in (first, second)),
            2 * bits(min(1024, minor & -minor)),
            float(minor == _minor(first)),
            *(float(depth == 2 * _minor(array)) for array in (first, second)),
            float(self._acts_on_minor_axis(node)),
            float(_minor_axis(out) != len(out.dimensions) - 1),
        ]
        types = [element_bytes(out.element) / 4, float(out.element[:1] in "fbc")]
        types += [float(array.element == "pred") for array in (out, first)]
        windows = [2 * bits(row[_WINDOW]), *(float(row[column] > 1) for column in _SPECIAL_WINDOWS)]
        return shapes + types + windows

    def _acts_on_minor_axis(self, node: int) -> bool:
        """Vector units gain little from such work."""
        opcode, out, first = (
            self._instructions[node].opcode,
            self.output(node),
            self.operand(node, 0),
        )
        axes = self._schedule.graph.features[node, _DIMENSIONS : _DIMENSIONS + 6].tolist()
        rank = len(first.dimensions)
        if opcode == "reduce":
            return _minor_axis(first) in axes[: rank - len(out.dimensions)]
        if opcode == "broadcast":
            return rank > 0 and _minor_axis(out) not in axes[:rank]
        if opcode == "transpose":
            return 0 <= _minor_axis(out) < 6 and axes[_minor_axis(out)] != _minor_axis(first)
        if opcode in ("concatenate", "sort", "reverse"):
            return bool(axes[0] == _minor_axis(out))
        return opcode == "copy" and _minor_axis(out) != _minor_axis(first)

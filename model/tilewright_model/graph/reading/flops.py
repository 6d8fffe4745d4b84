"""How much arithmetic one instruction does. A multiply-add is two; a transcendental is one."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from tilewright_core.errors import InputError
from tilewright_model.graph.program import Array
from tilewright_proto.hlo_pb2 import HloInstructionProto

_ONE_FOR_EACH = """
    abs acos acosh add and asin asinh atan2 atanh cbrt ceil clamp compare complex convert cosh
    cosine count-leading-zeros divide erf exponential exponential-minus-one floor imag is-finite log
    log-plus-one logistic map maximum minimum multiply negate not or popcnt power real
    reduce-precision remainder rng round-nearest-afz round-nearest-even rsqrt select shift-left
    shift-right-arithmetic shift-right-logical sign sine sinh sqrt stochastic-convert subtract tan
    tanh xor all-reduce all-reduce-start
"""
_ELEMENTWISE = frozenset(_ONE_FOR_EACH.split())


def count(
    source: HloInstructionProto, outputs: Sequence[Array], operands: Sequence[Sequence[Array]]
) -> float:
    if source.opcode in _ELEMENTWISE:
        return sum(map(_size, outputs), 0.0)
    with suppress(IndexError, OverflowError):
        if math.isfinite(found := _count(source, outputs, operands)):
            return max(0.0, found)
    raise InputError("Its operands do not fit its attributes.")


def _count(
    source: HloInstructionProto, outputs: Sequence[Array], operands: Sequence[Sequence[Array]]
) -> float:
    match source.opcode:
        case "dot":
            contracted = source.dot_dimension_numbers.lhs_contracting_dimensions
            depth = math.prod(operands[0][0].dimensions[axis] for axis in set(contracted))
            return 2 * _size(outputs[0]) * depth
        case "convolution":
            return _convolution(source, outputs[0], operands[0][0], operands[1][0])
        case "reduce":
            return len(outputs) * (_size(operands[0][0]) - _size(outputs[0]))
        case "reduce-scatter":
            return sum((_size(operand[0]) for operand in operands), 0.0)
        case "reduce-window":
            return sum(map(_size, outputs)) * (_window(source) - 1)
        case "select-and-scatter":
            return _size(operands[1][0]) * _window(source)
        case "scatter":
            return len(outputs) * _size(operands[-1][0])
        case "sort":
            length = outputs[0].dimensions[source.dimensions[0]]
            return _size(outputs[0]) * math.ceil(math.log2(max(length, 1)))
        case "fft":
            points = max(_size(outputs[0]), _size(operands[0][0]))
            return 5 * points * sum(math.log2(max(length, 1)) for length in source.fft_length)
        case "triangular-solve":
            return _size(outputs[0]) * operands[0][0].dimensions[-1]
        case "cholesky":
            return _size(outputs[0]) * outputs[0].dimensions[-1] / 3
    return 0.0


def _convolution(source: HloInstructionProto, output: Array, image: Array, kernel: Array) -> float:
    """Products with padding and with the holes of a dilated input are not counted."""
    numbers = source.convolution_dimension_numbers
    products = float(kernel.dimensions[numbers.kernel_input_feature_dimension])
    products *= output.dimensions[numbers.output_batch_dimension]
    products *= output.dimensions[numbers.output_feature_dimension]
    for axis, window in enumerate(source.window.dimensions):
        products *= _taps(
            image.dimensions[numbers.input_spatial_dimensions[axis]],
            max(window.base_dilation, 1),
            window.padding_low,
            (output.dimensions[numbers.output_spatial_dimensions[axis]], max(window.stride, 1)),
            (window.size, max(window.window_dilation, 1)),
        )
    return 2 * products


@lru_cache(maxsize=1024)
def _taps(size: int, gap: int, padding: int, *sweeps: tuple[int, int]) -> float:
    """How many pairs of an output and a kernel position fall on one of `size` inputs, `gap` apart.

    Each sweep is a count of positions and their step.
    """
    (few, few_step), (many, step) = sorted(sweeps)
    shared = math.gcd(step, gap)
    period, last = gap // shared, (size - 1) * gap
    inverse = pow(step // shared, -1, period)
    # A kernel of thousands of taps is rare, and a sample of them tells as much.
    positions = range(0, few, max(1, few // 1024))
    total = 0
    for position in positions:
        offset = position * few_step - padding
        if offset % shared == 0:
            low, high = max(0, -(offset // step)), min(many - 1, (last - offset) // step)
            first = low + (-offset // shared * inverse - low) % period
            total += max(0, (high - first) // period + 1)
    return total * few / max(len(positions), 1)


def _window(source: HloInstructionProto) -> float:
    return float(math.prod(one.size for one in source.window.dimensions))


def _size(array: Array) -> float:
    return float(math.prod(array.dimensions))

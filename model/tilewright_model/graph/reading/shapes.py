"""XLA's shapes and element types."""

import math

from tilewright_core.errors import InputError
from tilewright_model.graph.program import Array
from tilewright_model.graph.reading import limits
from tilewright_proto.hlo_pb2 import ShapeProto

_ELEMENTS = """
    invalid pred s8 s16 s32 s64 u8 u16 u32 u64 f16 f32 f64 tuple opaque c64 bf16 token c128 f8e5m2
    f8e4m3fn s4 u4 f8e4m3b11fnuz f8e5m2fnuz f8e4m3fnuz s2 u2 f8e4m3 f8e3m4 s1 u1 f4e2m1fn
    f8e8m0fnu buffer f6e3m2fn f6e2m3fn
"""
ELEMENTS = dict(enumerate(_ELEMENTS.split()))
"""By their number in XLA's PrimitiveType."""
NUMBERS = {element: number for number, element in ELEMENTS.items()}
TUPLE = NUMBERS["tuple"]


def arrays(shape: ShapeProto, depth: int = 0) -> tuple[Array, ...]:
    """The arrays of a value, with tuples flattened."""
    if shape.element_type in (TUPLE, NUMBERS["buffer"]):
        limits.at_most(depth + 1, limits.MAX_TUPLE_DEPTH, "or more levels of nested tuples")
        return tuple(array for part in shape.tuple_shapes for array in arrays(part, depth + 1))
    dimensions = tuple(shape.dimensions)
    limits.at_most(len(dimensions), limits.MAX_RANK, "dimensions in one array")
    if min(dimensions, default=0) < 0:
        raise InputError("It has a dimension of unknown or negative size.")
    if math.prod(size or 1 for size in dimensions) >= 2**63:
        raise InputError("It has an array of 2**63 elements or more.")
    order = tuple(shape.layout.minor_to_major)
    if order and sorted(order) != list(range(len(dimensions))):
        raise InputError(f"Its layout {order!s:.60} is no order of {len(dimensions)} dimensions.")
    return (Array(ELEMENTS.get(shape.element_type, "invalid"), dimensions, order),)

"""The attributes of an instruction in HLO text, as the fields of its proto."""

import codecs
import re

from tilewright_model.graph.reading import shapes
from tilewright_model.graph.reading.scanner import STRING, integers
from tilewright_proto.hlo_pb2 import HloInstructionProto

_OP_NAME = re.compile(rf"[{{\s]op_name=({STRING})", re.DOTALL)
_INTEGER = re.compile(r"\s*+-?\d{1,20}\s*+")
_LITERALS = {shapes.NUMBERS[element]: f"{element}s" for element in ("s32", "s64", "u32", "u64")}
_SLICE = re.compile(r"\[([^\[\]]*+)\]")
_WINDOW_SIZES = {"stride": "stride", "lhs_dilate": "base_dilation", "rhs_dilate": "window_dilation"}


def apply(target: HloInstructionProto, key: str, value: str) -> None:
    """Raises ValueError. An attribute that says nothing of cost is passed over.

    What a `parameter` or a `constant` has in its parentheses comes under the opcode as its key.
    """
    match key:
        case "parameter":
            target.parameter_number = int(value)
        case "constant" if target.shape.element_type in _LITERALS and _INTEGER.fullmatch(value):
            getattr(target.literal, _LITERALS[target.shape.element_type]).append(int(value))
        case "dimensions" | "iota_dimension" | "inferred_dimension":
            target.dimensions.extend(integers(value))
        case "dynamic_slice_sizes" | "fft_length":
            getattr(target, key).extend(integers(value))
        case "feature_group_count" | "batch_group_count":
            setattr(target, key, int(value))
        case "index" if target.opcode == "get-tuple-element":
            target.tuple_index = int(value)
        case "lhs_contracting_dims":
            target.dot_dimension_numbers.lhs_contracting_dimensions.extend(integers(value))
        case "is_stable":
            target.is_stable = value == "true"
        case "direction":
            target.comparison_direction = value
        case "kind" if target.opcode == "fusion":
            target.fusion_kind = value
        case "custom_call_target":
            target.custom_call_target = _unquoted(value).decode(errors="replace")
        case "backend_config" if target.opcode == "while":
            target.backend_config = _unquoted(value)
        case "metadata" if found := _OP_NAME.search(value):
            target.metadata.op_name = _unquoted(found[1])
        case "slice":
            for found in _SLICE.finditer(value):
                start, limit, stride, *_ = (*integers(found[1], ":"), 1)
                target.slice_dimensions.add(start=start, limit=limit, stride=stride)
        case "padding":
            for edges in value.split("x"):
                low, high, *_ = integers(edges, "_")
                target.padding_config.dimensions.add(edge_padding_low=low, edge_padding_high=high)
        case "window":
            _window(target, value)
        case "dim_labels":
            _labels(target, value)


def _window(target: HloInstructionProto, value: str) -> None:
    parts = dict(part.split("=", 1) for part in value.strip("{}").split())
    window = target.window.dimensions
    for size in integers(parts.pop("size", ""), "x"):
        window.add(size=size, stride=1, base_dilation=1, window_dilation=1)
    for key, listed in parts.items():
        for one, text in zip(window, listed.split("x"), strict=True):
            if key == "pad":
                one.padding_low, one.padding_high = integers(text, "_")
            elif key == "rhs_reversal":
                one.window_reversal = bool(int(text))
            elif key in _WINDOW_SIZES:
                setattr(one, _WINDOW_SIZES[key], int(text))


def _labels(target: HloInstructionProto, value: str) -> None:
    """`b01f_01io->b01f` names the dimensions of the input, the kernel and the output."""
    image, kernel, output = value.replace("->", "_").split("_")
    numbers = target.convolution_dimension_numbers
    numbers.input_batch_dimension, numbers.input_feature_dimension = map(image.index, "bf")
    numbers.output_batch_dimension, numbers.output_feature_dimension = map(output.index, "bf")
    numbers.kernel_input_feature_dimension = kernel.index("i")
    numbers.kernel_output_feature_dimension = kernel.index("o")
    digits = sorted(filter(str.isdigit, image))
    numbers.input_spatial_dimensions.extend(map(image.index, digits))
    numbers.kernel_spatial_dimensions.extend(map(kernel.index, digits))
    numbers.output_spatial_dimensions.extend(map(output.index, digits))


def _unquoted(value: str) -> bytes:
    """Strings have C's escapes, with an octal one for each byte that is not ASCII."""
    if not value.startswith('"'):
        return value.encode()
    known = re.sub(r"""(\\(?:[\\"'nrt]|[0-3][0-7]{2}|x[0-9a-fA-F]{2}))|\\""", _kept, value[1:-1])
    return codecs.decode(known.encode(), "unicode_escape").encode("latin-1")


def _kept(found: re.Match[str]) -> str:
    return found[1] or ""

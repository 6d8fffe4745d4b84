"""Protobuf's wire format, to tell XLA's messages apart and to walk files too large to parse."""

import mmap
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message

from tilewright_core.errors import InputError
from tilewright_model.graph.reading import limits

Buffer = bytes | mmap.mmap
M = TypeVar("M", bound=Message)
Format = Literal["HloModuleProto", "HloProto", "ModuleTuningData", "TuningData"]

VARINT, BYTES = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_OPCODE = re.compile(rb"[a-z][a-z0-9-]{0,63}")
# What tells the messages apart comes early, and a file of noise must not be walked to its end.
_GLANCE = 64


class Field(NamedTuple):
    number: int
    type: int
    head: int
    """Where its tag is."""
    start: int
    end: int


def whole(data: Buffer) -> Field:
    return Field(0, BYTES, 0, 0, len(data))


def fields(data: Buffer, message: Field) -> Iterator[Field]:
    at = message.start
    while at < message.end:
        tag, start = _varint(data, at, message.end)
        if tag < 8 or tag & 7 not in (VARINT, BYTES, *_FIXED_BYTES):
            raise InputError("It is damaged, or is not a protobuf message.")
        if tag & 7 == BYTES:
            size, start = _varint(data, start, message.end)
            end = start + size
        elif tag & 7 == VARINT:
            end = _varint(data, start, message.end)[1]
        else:
            end = start + _FIXED_BYTES[tag & 7]
        if end > message.end:
            raise InputError(
                "It is cut off in the middle of a field, or is not a protobuf message."
            )
        yield Field(tag >> 3, tag & 7, at, start, end)
        at = end


def parse(kind: type[M], data: Buffer, field: Field) -> M:
    limits.at_most(field.end - field.start, limits.MAX_MODULE_BYTES, "bytes in one message")
    try:
        return kind.FromString(data[field.start : field.end])
    except (DecodeError, RecursionError):
        raise InputError(f"Its {kind.__name__} is cut off, damaged or nested too deeply.") from None


def recognise(data: Buffer) -> Format:
    """Each of these holds the one before in its field 1, so the module's depth tells which it is.

    What has no instruction anywhere passes for a module, whose reader then says what it lacks.
    """
    top = whole(data)
    if _is_module(data, top):
        return "HloModuleProto"
    if _is_module(data, _inside(data, top, 1)):
        return "ModuleTuningData" if _has_runs(data, top) else "HloProto"
    if _is_module(data, _inside(data, top, 1, 1)):
        return "TuningData"
    for _ in zip(range(_GLANCE), fields(data, top), strict=False):
        pass  # Says so if it is cut off.
    return "HloModuleProto" if _inside(data, top, 1, 1) is None else "HloProto"


def _is_module(data: Buffer, message: Field | None) -> bool:
    opcode = _inside(data, message, 3, 2, 2)
    return opcode is not None and bool(_OPCODE.fullmatch(data, opcode.start, opcode.end))


def _has_runs(data: Buffer, message: Field) -> bool:
    """Field 3 of an HloProto is its buffers, which begin with numbers where runs hold configs."""
    marks = (_inside(data, message, 3, config, 1) for config in (1, 2))
    return any(marks) or any(field.number in (2, 4) for field in _glance(data, message))


def _inside(data: Buffer, message: Field | None, *numbers: int) -> Field | None:
    for number in numbers:
        if message is None:
            break
        found = (field for field in _glance(data, message) if field[:2] == (number, BYTES))
        message = next(found, None)
    return message


def _glance(data: Buffer, message: Field) -> Iterator[Field]:
    try:
        for _, field in zip(range(_GLANCE), fields(data, message), strict=False):
            yield field
    except InputError:
        return


def _varint(data: Buffer, at: int, end: int) -> tuple[int, int]:
    value = 0
    for index in range(at, min(end, at + 10)):
        value |= (data[index] & 0x7F) << 7 * (index - at)
        if data[index] < 0x80:
            return value, index + 1
    raise InputError("It is cut off in the middle of a field, or is not a protobuf message.")

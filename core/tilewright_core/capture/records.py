"""The lines of a process's log. An id is 16 hex digits, and is the same in every process."""

from dataclasses import dataclass, field
from typing import Any

from tilewright_core.capture.encoding import encode
from tilewright_core.capture.launch import JitOrigin, Launch, Tensor, leaves
from tilewright_core.values import Value


@dataclass(frozen=True)
class KernelRecord:
    id: str
    origin: JitOrigin
    autotuned: bool


@dataclass(frozen=True)
class SpaceRecord:
    id: str
    names: tuple[str, ...]
    rows: tuple[tuple[Value, ...], ...]
    listed: int = 0
    """So many of the first rows are the autotuner's. With none, the first is the launch's own."""
    held: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class LaunchRecord:
    kernel: str
    lookup: dict[str, Value]
    space: str
    launch: Launch
    """Its `original` lacks what the config sets."""
    pruned: tuple[int, ...] = ()
    """Positions among the space's rows."""


@dataclass(frozen=True)
class ChoiceRecord:
    """What an autotuner picked."""

    kernel: str
    lookup: dict[str, Value]
    config: dict[str, Value]


@dataclass(frozen=True)
class SharedRecord:
    """The program can learn this autotuner's tile, and may hand it to another kernel."""

    kernel: str


@dataclass(frozen=True)
class DeclaredRecord:
    id: str
    reference: str


@dataclass(frozen=True)
class ShapeRecord:
    id: str
    kernel: str
    shape: dict[str, Value]


@dataclass(frozen=True)
class MachineRecord:
    target: str
    compiler: str


@dataclass(frozen=True)
class NoteRecord:
    text: str
    kernel: str = ""


LogRecord = (
    KernelRecord
    | SpaceRecord
    | LaunchRecord
    | ChoiceRecord
    | SharedRecord
    | DeclaredRecord
    | ShapeRecord
    | MachineRecord
    | NoteRecord
)


def layout_of(launch: Launch) -> list[Any]:
    """What makes it another launch besides its scalars. Neither values nor addresses do."""
    firsts: dict[int, int] = {}
    layout: list[Any] = [encode(launch.effects).decode()]
    for one in leaves(launch.original.arguments.values()):
        if isinstance(one, Tensor):
            apart = one.offset - firsts.setdefault(one.buffer, one.offset)
            alignment = (launch.buffers[one.buffer].misalignment + one.offset) % 16
            layout.append([one.dtype, one.sizes, one.strides, one.buffer, apart, alignment])
    return layout

"""Reads the HLO text that XLA prints, as far as tuning layouts needs it.

Exports include this module, so it imports nothing of Tilewright's outside this folder.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tilewright_worker.frontends.xla.sites import Order, squeezed

MARK = "tuned_layout"
"""Starts the names by which a constraint and its operation are found again after compiling."""

_INSTRUCTION = re.compile(
    r"^\s*(ROOT )?%(\S+) = (?:\w+\[([\d,]*)\](?:\{([\d,]*)\S*)?|\(.*?\)) ([\w-]+)\((.*)$", re.M
)
_MARKED = re.compile(rf'op_name="[^"]*\b{MARK}\.(\w+)')
_CANONICAL_NAME = re.compile(r"\btmp_\d+\b")
_CANONICAL_DEFINITION = re.compile(r" *(ROOT )?(tmp_\d+) = (\S+ constant\(.*)?")


@dataclass(frozen=True)
class PrintedInstruction:
    name: str
    is_root: bool
    dims: tuple[int, ...]
    """Without those of size 1, as is `order`. A tuple has none."""
    order: Order
    opcode: str
    operands: list[str]
    parameter: int | None
    """Its number, if it is one."""
    mark: str
    """What follows `MARK` in its name."""


def read_instructions(text: str) -> list[PrintedInstruction]:
    found = []
    for root, name, sizes, minor_to_major, opcode, rest in _INSTRUCTION.findall(text):
        dims, order = (tuple(map(int, re.findall(r"\d+", t))) for t in (sizes, minor_to_major))
        dims, order = squeezed(dims, order[::-1])
        operands = re.findall(r"%([^\s,)]+)", re.split(r"\), \w+=", rest)[0])
        number = int(rest.partition(")")[0]) if opcode == "parameter" else None
        mark = match[1] if (match := _MARKED.search(rest)) else ""
        found.append(
            PrintedInstruction(name, bool(root), dims, order, opcode, operands, number, mark)
        )
    return found


def entry_computation(text: str) -> str:
    return text[text.index("\nENTRY ") :].partition("\n}")[0]


def canonical_definition(line: str) -> tuple[str, bool, str] | None:
    """The name that a line of canonical text defines, whether it is a root, and any constant."""
    match = _CANONICAL_DEFINITION.match(line)
    return (match[2], bool(match[1]), match[3] or "") if match else None


def with_names(line: str, names: Mapping[str, str]) -> str:
    """A line of canonical text, with its instructions renamed."""
    return _CANONICAL_NAME.sub(lambda name: names.get(name[0], name[0]), line)

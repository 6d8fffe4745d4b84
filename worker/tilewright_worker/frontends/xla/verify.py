"""Looks in a compiled program for the layouts that were asked of it. XLA drops some silently."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax

from tilewright_worker.frontends.xla.sites import LayoutError, Order, Site, spell_order, squeezed

MARK = "tuned_layout"
"""Starts the names by which a constraint and its operation are found again after compiling."""

_INSTRUCTION = re.compile(
    r"^\s*(?:ROOT )?%(\S+) = (?:\w+\[([\d,]*)\](?:\{([\d,]*)\S*)?|\(.*?\)) ([\w-]+)\((.*)$", re.M
)
_MARKED = re.compile(rf'op_name="[^"]*\b{MARK}\.(\w+)')
_TAKES_OPERANDS_IN_PLACE = ("dot", "convolution", "reshape", "bitcast", "custom-call")


@dataclass(frozen=True)
class _Instruction:
    dims: tuple[int, ...]
    order: Order
    opcode: str
    operands: list[str]
    mark: str


def verify_layouts(compiled: Any, asked: Mapping[Site, Order]) -> None:
    """Raises `LayoutError` for the first layout that `compiled` lacks."""
    inputs = jax.tree.leaves(compiled.input_formats)
    outputs = jax.tree.leaves(compiled.output_formats)
    program = _instructions(compiled.as_text() or "") if any(s.operation for s in asked) else {}
    for site, order in asked.items():
        dims, wanted = squeezed(site.dims, order)
        if site.operation:
            found = _operand_orders(program, site, dims, wanted)
        else:
            layout = (inputs if site.name.startswith("in") else outputs)[site.position].layout
            found = {squeezed(site.dims, layout.major_to_minor)[1]} if layout else set()
        if wanted not in found:
            kept = [i for i, size in enumerate(site.dims) if size != 1]
            others = sorted(spell_order(tuple(kept[i] for i in other)) for other in found)
            has = f"has the order {' or '.join(others)}" if others else "has no such array"
            raise LayoutError(
                f"XLA did not keep {site.name}={spell_order(order)}: the compiled program {has}."
            )


def _operand_orders(
    program: Mapping[str, _Instruction], site: Site, dims: tuple[int, ...], wanted: Order
) -> set[Order]:
    """The orders that an operand is stored in on its way to its operation."""
    near: list[str] = []
    for name, one in program.items():
        if one.mark == site.name:
            near += [name, *one.operands]
        elif one.mark == site.operation and one.opcode in _TAKES_OPERANDS_IN_PLACE:
            near += one.operands[site.position : site.position + 1]
    stored = tuple(dims[i] for i in wanted)
    # A rewritten operation loses its mark, and then any array of the operand's shape must do.
    for names in (near, list(program)):
        arrays = [program[name] for name in names if name in program]
        found = {one.order for one in arrays if one.dims == dims}
        # XLA may also spell a layout as a row-major array with its dimensions permuted.
        permuted = [one for one in arrays if tuple(one.dims[i] for i in one.order) == stored]
        if any(
            one.dims != dims or (one.opcode, one.mark) == ("transpose", site.name)
            for one in permuted
            if names is near
        ):
            found.add(wanted)
        if found:
            break
    return found


def _instructions(text: str) -> dict[str, _Instruction]:
    program = {}
    for name, sizes, minor_to_major, opcode, rest in _INSTRUCTION.findall(text):
        dims, order = (tuple(map(int, re.findall(r"\d+", t))) for t in (sizes, minor_to_major))
        operands = re.findall(r"%([^\s,)]+)", re.split(r"\), \w+=", rest)[0])
        mark = match[1] if (match := _MARKED.search(rest)) else ""
        program[name] = _Instruction(*squeezed(dims, order[::-1]), opcode, operands, mark)
    return program

"""HLO text, parsed into the proto that XLA would write for it."""

import re

from tilewright_core.errors import InputError
from tilewright_model.graph.reading import attributes, limits, shapes
from tilewright_model.graph.reading.scanner import NAME, STRING, Scanner
from tilewright_proto.hlo_pb2 import HloComputationProto, HloInstructionProto, HloModuleProto

_MODULE = re.compile(r"\s*+HloModule\b[ \t]*+([^\s,]*+):?")
# Tables of source locations, which recent versions print before the first computation.
_TABLE = re.compile(
    r"\s*+(?:FileNames|FunctionNames|FileLocations|StackFrames)[ \t\r]*+\n"
    rf"(?:\s*+\d++[ \t]++(?:{STRING}|\{{[^{{}}]*+\}}))*+"
)
_COMPUTATION = re.compile(rf"\s*+(ENTRY\s++)?{NAME}")
_ARROW = re.compile(r"\s*+->")
_INSTRUCTION = re.compile(rf"\s*+(ROOT\s++)?{NAME}\s*+=")
_OPCODE = re.compile(r"\s*+([a-z][a-z0-9\-]*+)\s*+(?=\()")
_NAME = re.compile(rf"\s*+{NAME}")
_KEY = re.compile(r"\s*+,\s*+([\w\-]++)\s*+=")
_INTEGER = re.compile(r"\s*+-?\d{1,20}\s*+")
# In the order of a proto's called computations.
_CALLS = (
    *("body", "condition", "select", "scatter", "true_computation", "false_computation"),
    *("branch_computations", "calls", "to_apply", "called_computations"),
)
_LITERALS = {shapes.NUMBERS[element]: f"{element}s" for element in ("s32", "s64", "u32", "u64")}


def parse(text: str) -> HloModuleProto:
    return _Parser(text).module()


class _Parser:
    def __init__(self, text: str) -> None:
        self._scanner = Scanner(text)
        self._module = HloModuleProto()
        self._calls: list[tuple[HloInstructionProto, str]] = []
        self._count = 0

    def module(self) -> HloModuleProto:
        scanner, module = self._scanner, self._module
        if header := scanner.take(_MODULE):
            module.name = header[1].removesuffix(":")
            self._attributes()
        ids: dict[str, int] = {}
        while scanner.peek():
            if scanner.take(_TABLE):
                continue
            is_entry, name = scanner.need(_COMPUTATION, "a computation").groups()
            if name == "HloModule" or (is_entry and module.entry_computation_id):
                raise InputError(f"Line {scanner.line} begins a second module or entry.")
            if name in ids:
                raise InputError(f"Line {scanner.line} defines {name!r:.80} a second time.")
            ids[name] = len(ids) + 1
            if is_entry:
                module.entry_computation_id = ids[name]
            self._computation(module.computations.add(name=name, id=ids[name]))
        # XLA lets the last computation be the entry, but it prints ENTRY, and prints it last: to
        # go without is to take a file that is cut off for a smaller program.
        if not module.entry_computation_id and (len(ids) != 1 or _is_printed(scanner.text)):
            hint = " None is marked ENTRY, so the text may be cut off." if ids else ""
            raise InputError(f"The module has no entry computation.{hint}")
        module.entry_computation_id = module.entry_computation_id or 1
        for caller, name in self._calls:
            if name not in ids:
                raise InputError(f"{caller.name!r:.80} calls {name!r:.80}, which is not there.")
            caller.called_computation_ids.append(ids[name])
        return module

    def _computation(self, computation: HloComputationProto) -> None:
        scanner = self._scanner
        if scanner.peek() == "(":
            scanner.bracketed()
            scanner.need(_ARROW, "`->`")
            scanner.shape()
        scanner.expect("{")
        ids: dict[str, int] = {}
        operands = []
        while not scanner.skip("}"):
            is_root, name = scanner.need(_INSTRUCTION, "an instruction or `}`").groups()
            if name in ids:
                raise InputError(f"Line {scanner.line} defines {name!r:.80} a second time.")
            if is_root and computation.root_id:
                raise InputError(f"Line {scanner.line} has a second ROOT.")
            self._count += 1
            limits.at_most(self._count, limits.MAX_NODES, "or more instructions")
            ids[name] = self._count
            if is_root:
                computation.root_id = self._count
            target = computation.instructions.add(name=name, id=self._count)
            operands.append((target, self._instruction(target)))
        computation.root_id = computation.root_id or self._count
        for target, names in operands:
            for name in names:
                if name not in ids:
                    raise InputError(f"{target.name!r:.80} uses {name!r:.80}, which is not there.")
                target.operand_ids.append(ids[name])
        self._attributes()

    def _instruction(self, target: HloInstructionProto) -> list[str]:
        """Reads what follows the `=`, and returns the names of the operands."""
        scanner = self._scanner
        target.shape.CopyFrom(scanner.shape())
        target.opcode = scanner.need(_OPCODE, "an opcode")[1]
        operands = []
        if target.opcode in ("constant", "parameter"):
            found = {target.opcode: scanner.bracketed()}
        else:
            operands, found = self._operands(), {}
        found |= self._attributes()
        for key, value in found.items():
            try:
                if key == "parameter":
                    target.parameter_number = int(value)
                elif key != "constant":
                    attributes.apply(target, key, value)
                elif (field := _LITERALS.get(target.shape.element_type)) and _INTEGER.fullmatch(
                    value
                ):
                    getattr(target.literal, field).append(int(value))
            except ValueError:
                raise InputError(
                    f"Line {scanner.line} has {value!r:.60} for `{key}`, which is not valid."
                ) from None
        for key in _CALLS:
            if key in found:
                self._calls += [(target, name) for name in _NAME.findall(found[key])]
        return operands

    def _operands(self) -> list[str]:
        scanner = self._scanner
        names: list[str] = []
        scanner.expect("(")
        while not scanner.skip(")"):
            if names:
                scanner.expect(",")
            if scanner.at_shape():
                scanner.shape()
            names.append(scanner.need(_NAME, "an operand")[1])
        return names

    def _attributes(self) -> dict[str, str]:
        found = {}
        while key := self._scanner.take(_KEY):
            found[key[1]] = self._scanner.value()
        return found


def _is_printed(text: str) -> bool:
    """Whether XLA wrote it, rather than a person."""
    return "entry_computation_layout=" in text

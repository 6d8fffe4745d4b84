"""HLO text, parsed into the proto that XLA would write for it."""

import re

from tilewright_core.errors import InputError
from tilewright_model.graph.reading import attributes, limits
from tilewright_model.graph.reading.scanner import NAME, STRING, Scanner
from tilewright_proto.hlo_pb2 import HloComputationProto, HloInstructionProto, HloModuleProto

_MODULE = re.compile(r"\s*+HloModule\b[ \t]*+([^\s,]*+):?")
# Tables of source locations, which recent versions print before the first computation.
_TABLE = re.compile(
    r"\s*+(?:FileNames|FunctionNames|FileLocations|StackFrames)[ \t]*+\n"
    rf"(?:\s*+\d++[ \t]++(?:{STRING}|\{{[^{{}}]*+\}}))*+"
)
_COMPUTATION = re.compile(rf"\s*+(ENTRY\s++)?{NAME}")
_ARROW = re.compile(r"\s*+->")
_INSTRUCTION = re.compile(rf"\s*+(ROOT\s++)?{NAME}\s*+=")
_LINE_OF_INSTRUCTION = re.compile(rf"\n[ \t]*+(?:ROOT )?{NAME} = ")
_OPCODE = re.compile(r"\s*+([a-z][a-z0-9\-]*+)\s*+(?=\()")
_NAME = re.compile(rf"\s*+{NAME}")
_KEY = re.compile(r"\s*+,\s*+([\w\-]++)\s*+=")
# In the order of a proto's called computations.
_CALLS = (
    *("body", "condition", "select", "scatter", "true_computation", "false_computation"),
    *("branch_computations", "calls", "to_apply", "called_computations"),
)
_ASYNCHRONOUS = re.compile(r"(.+)-(start|update|done)")
_OWN_PAIRS = ("async", "all-gather", "all-reduce", "collective-permute", "copy", "recv", "send")


def parse(text: str) -> HloModuleProto:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("=") > limits.MAX_NODES:  # Counting is far quicker than parsing.
        count = sum(1 for _ in _LINE_OF_INSTRUCTION.finditer(text))
        limits.at_most(count, limits.MAX_NODES, "instructions")
    return _Parser(text).module()


class _Parser:
    def __init__(self, text: str) -> None:
        self._scanner = Scanner(text)
        self._module = HloModuleProto()
        self._calls: list[tuple[HloInstructionProto, str]] = []
        self._count = 0
        self._wrappers = 0

    def module(self) -> HloModuleProto:
        scanner, module = self._scanner, self._module
        if header := scanner.take(_MODULE):
            module.name = header[1].removesuffix(":")
            self._attributes()
        elif scanner.peek() and "ENTRY" not in scanner.text:
            raise InputError("It is not HLO text: it has no HloModule and no entry computation.")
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
        # XLA would take the last computation, and so a file that is cut off for a smaller program.
        if not module.entry_computation_id:
            hint = " None is marked ENTRY, so the text may be cut off." if ids else ""
            raise InputError(f"The module has no entry computation.{hint}")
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
        short = _ASYNCHRONOUS.fullmatch(target.opcode)
        if short and short[1] not in _OWN_PAIRS:
            target.opcode = f"async-{short[2]}"
            if short[2] == "start":
                target = self._wrapped(target, short[1])
            else:
                found = {}
        for key, value in found.items():
            try:
                attributes.apply(target, key, value)
            except ValueError:
                raise InputError(
                    f"Line {scanner.line} has {value!r:.60} for `{key}`, which is not valid."
                ) from None
        for key in _CALLS:
            if key in found:
                self._calls += [(target, name) for name in re.findall(NAME, found[key])]
        return operands

    def _wrapped(self, start: HloInstructionProto, opcode: str) -> HloInstructionProto:
        """`dot-start` is short for an `async-start` that calls a computation of one `dot`."""
        if len(start.shape.tuple_shapes) < 2:
            raise InputError(f"Line {self._scanner.line} lacks the shapes of operands and result.")
        operands, result = start.shape.tuple_shapes[:2]
        # Named computations count upward.
        self._wrappers -= 1
        start.called_computation_ids.append(self._wrappers)
        wrapper = self._module.computations.add(name=f"{start.name}.wrapped", id=self._wrappers)
        for number, shape in enumerate(operands.tuple_shapes):
            name = f"{start.name}.operand.{number}"
            wrapper.instructions.add(
                name=name, opcode="parameter", shape=shape, parameter_number=number, id=number
            )
        wrapper.root_id = count = len(operands.tuple_shapes)
        return wrapper.instructions.add(
            name=wrapper.name, opcode=opcode, shape=result, operand_ids=range(count), id=count
        )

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

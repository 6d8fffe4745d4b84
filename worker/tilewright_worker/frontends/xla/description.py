"""A program's HLO, and the instruction and operand that each layout parameter sets in it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from jax.interpreters import mlir
from jaxlib import _jax
from jaxlib.mlir import ir
from jaxlib.mlir.passmanager import PassManager

from tilewright_core.layouts import LayoutProgram, Placement
from tilewright_worker.frontends.xla.hlo_text import MARK, entry_computation, read_instructions
from tilewright_worker.frontends.xla.program import Program, operand_sites
from tilewright_worker.frontends.xla.sites import Site


def describe(program: Program, sites: Sequence[Site]) -> LayoutProgram:
    text = _marked_hlo(program)
    named: dict[str, list[str]] = defaultdict(list)
    for one in read_instructions(text):
        named[one.mark].append(one.name)
    for one in read_instructions(entry_computation(text)):
        if one.parameter is not None:
            named[f"in{one.parameter}"].append(one.name)
        for number, result in enumerate(one.operands if one.is_root else ()):
            named[f"out{number}"].append(result)
    placements = (
        Placement(site.name, instruction, site.position if site.operation else None)
        for site in sites
        for instruction in named[site.operation or site.name]
    )
    return LayoutProgram(text, tuple(placements))


def _marked_hlo(program: Program) -> str:
    with mlir.make_ir_context():
        module = program.module()
        # Source locations would be most of the text, and would tie it to this host's paths.
        PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
        for site, operation in operand_sites(module):
            operation.location = ir.Location.name(f"{MARK}.{site.operation}")
        _inline(module)
        PassManager.parse("builtin.module(symbol-dce)").run(module.operation)
        bytecode = mlir.module_to_bytecode(module)
    computation = _jax.mlir.mlir_module_to_xla_computation(
        bytecode, use_tuple_args=False, return_tuple=True
    )
    return str(computation.get_hlo_module().to_string())


def _inline(module: Any) -> None:
    """XLA does this before it assigns layouts, so a model has learned from graphs with no calls.

    MLIR's own inliner does nothing in JAX's context.
    """
    functions = ir.SymbolTable(module.operation)
    while calls := list(_calls(functions["main"].operation)):
        for call in calls:
            callee = functions[ir.FlatSymbolRefAttr(call.attributes["callee"]).value]
            copy = callee.operation.clone(ir.InsertionPoint(module.body))
            [block] = copy.regions[0].blocks
            for argument, operand in zip(block.arguments, call.operands, strict=True):
                argument.replace_all_uses_with(operand)
            *body, end = block.operations
            for operation in body:
                operation.move_before(call)
            for result, value in zip(call.results, end.operands, strict=True):
                result.replace_all_uses_with(value)
            call.erase()
            copy.erase()


def _calls(parent: Any) -> Iterator[Any]:
    for block in (block for region in parent.regions for block in region.blocks):
        for operation in (view.operation for view in block.operations):
            if operation.name == "func.call":
                yield operation
            yield from _calls(operation)

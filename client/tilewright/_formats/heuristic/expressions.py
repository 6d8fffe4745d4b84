"""Spells formulas and constraints as Python. Whatever a user wrote goes in as a quoted literal."""

import ast
from collections.abc import Collection, Mapping

from tilewright_core import constraint
from tilewright_model.heuristic.features import Formula


def formula(of: Formula, variables: Mapping[str, str] | None = None) -> str:
    """Parameters are read from `config`, unless `variables` names a variable for each."""
    operation, *operands = of
    if operation == "key":
        return f"shape[{operands[0]!r}]"
    if operation == "parameter":
        return variables[operands[0]] if variables else f"config[{operands[0]!r}]"
    if operation == "number":
        return repr(operands[0])
    parts = [formula(operand, variables) for operand in operands]
    return " * ".join(parts) if operation == "product" else f"_{operation}({', '.join(parts)})"


def function(of: Formula, names: tuple[str, ...]) -> str:
    """A lambda of the shape and of each parameter in `names`."""
    variables = {name: f"p{i}" for i, name in enumerate(names)}
    return f"lambda {', '.join(['shape', *variables.values()])}: {formula(of, variables)}"


def constraint_function(text: str, keys: Collection[str]) -> tuple[tuple[str, ...], str]:
    """The parameters that a constraint names, and a lambda of the shape and of those."""
    # Parsing refuses all but arithmetic, comparisons and four functions.
    names = tuple(sorted(constraint.parse(text).names - set(keys)))
    variables = {name: f"p{i}" for i, name in enumerate(names)}

    class Bind(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            called = ast.unparse(node.func)
            arguments = [self.visit(argument) for argument in node.args]
            return ast.Call(ast.Name("_cdiv" if called == "cdiv" else called), arguments, [])

        def visit_Name(self, node: ast.Name) -> ast.AST:
            if node.id in variables:
                return ast.Name(variables[node.id])
            return ast.Subscript(ast.Name("shape"), ast.Constant(node.id))

    body = ast.unparse(Bind().visit(ast.parse(text.strip(), mode="eval")))
    return names, f"lambda {', '.join(['shape', *variables.values()])}: {body}"

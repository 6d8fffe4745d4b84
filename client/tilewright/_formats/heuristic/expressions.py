"""Spells formulas and constraints as Python. Whatever a user wrote goes in as a quoted literal."""

import ast
from collections.abc import Collection, Mapping, Sequence

from tilewright_core import constraint, spelling
from tilewright_core.values import Config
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


def constraint_function(
    text: str, keys: Collection[str], known: Sequence[Config] = ()
) -> tuple[tuple[str, ...], str]:
    """The parameters that a constraint names, and a lambda of the shape and of those.

    The module holds None, tuples and dtypes as stored, so those in `known` are looked up.
    """
    # Parsing refuses all but arithmetic, comparisons and four functions.
    names = tuple(sorted(constraint.parse(text).names - set(keys)))
    variables = {name: f"p{i}" for i, name in enumerate(names)}

    class Bind(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            called = ast.unparse(node.func)
            arguments = [self.visit(argument) for argument in node.args]
            return ast.Call(ast.Name("_cdiv" if called == "cdiv" else called), arguments, [])

        def visit_Name(self, node: ast.Name) -> ast.AST:
            if node.id not in variables:
                return ast.Subscript(ast.Name("shape"), ast.Constant(node.id))
            values = dict.fromkeys(config.get(node.id) for config in known)
            meant = {v: spelling.symbolic(v) for v in values if spelling.symbolic(v) != v}
            name = variables[node.id]
            return _parsed(f"{meant!a}.get({name}, {name})" if meant else name)

        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            return ast.Constant(ast.unparse(node))

        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            symbol = spelling.symbolic(node.value)
            return node if symbol == node.value else _parsed(ascii(symbol))

        def visit_List(self, node: ast.List) -> ast.AST:
            return ast.Tuple([self.visit(item) for item in node.elts])

        def visit_Is(self, node: ast.Is) -> ast.AST:
            return ast.Eq()

        def visit_IsNot(self, node: ast.IsNot) -> ast.AST:
            return ast.NotEq()

    body = ast.unparse(Bind().visit(_parsed(text.strip())))
    return names, f"lambda {', '.join(['shape', *variables.values()])}: {body}"


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body

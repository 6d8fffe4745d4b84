"""Works out a T1 file's lists of values, which are Python expressions, without running them."""

import ast
import operator
import warnings
from collections.abc import Callable
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.space import MAX_VALUES

_MAX_LENGTH = 100_000
_MAX_STEPS = 500_000
_MAX_NUMBER = 2**63
_MAX_EXPONENT = 64
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def values(text: str) -> list[Any]:
    """Takes lists, ranges, their sums, and comprehensions with arithmetic."""
    try:
        if len(text) > _MAX_LENGTH:
            raise ValueError("it is too long")
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.strip(), mode="eval")
        return _Walk().sequence(tree.body, {})
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError) as e:
        raise InputError(f"{text!r:.80} cannot be read: {getattr(e, 'msg', e)}.") from None


class _Walk:
    def __init__(self) -> None:
        self._steps = 0

    def sequence(self, node: ast.expr, scope: dict[str, Any]) -> list[Any]:
        if not isinstance(found := self._value(node, scope), list):
            raise ValueError(f"{ast.unparse(node)!r:.40} is not a list")
        return found

    def _number(self, node: ast.expr, scope: dict[str, Any]) -> Any:
        found = self._value(node, scope)
        if not isinstance(found, int | float) or abs(found) > _MAX_NUMBER:
            raise ValueError(f"{ast.unparse(node)!r:.40} is not a number of up to 64 bits")
        return found

    def _value(self, node: ast.expr, scope: dict[str, Any]) -> Any:
        found = self._of(node, scope)
        length = len(found) if isinstance(found, list) else 0
        self._steps += 1 + length
        if length > MAX_VALUES or self._steps > _MAX_STEPS:
            raise ValueError(f"it makes more than {MAX_VALUES:,} values")
        return found

    def _of(self, node: ast.expr, scope: dict[str, Any]) -> Any:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None as value):
                return value
            case ast.Name(id=name) if name in scope:
                return scope[name]
            case ast.Name(id="true" | "false" as name):
                return name == "true"
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item, scope) for item in items]
            case ast.UnaryOp(ast.USub(), operand):
                return -self._number(operand, scope)
            case ast.BinOp(left, ast.Add(), right):
                a, b = self._value(left, scope), self._value(right, scope)
                if not isinstance(a, str):
                    return a + b
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                a, b = self._number(left, scope), self._number(right, scope)
                if isinstance(op, ast.Pow | ast.LShift) and b > _MAX_EXPONENT:
                    raise ValueError("a power is too large")
                if not isinstance(result := _OPERATORS[type(op)](a, b), complex):
                    return result
            case ast.Call(ast.Name(id="list" | "tuple"), [inner], []):
                return self.sequence(inner, scope)
            case ast.Call(ast.Name(id="range"), bounds, []):
                whole = range(*(self._number(bound, scope) for bound in bounds))
                return list(whole[: MAX_VALUES + 1])
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if isinstance(
                loop.target, ast.Name
            ):
                scopes = (scope | {loop.target.id: one} for one in self.sequence(loop.iter, scope))
                kept = (s for s in scopes if all(self._value(test, s) for test in loop.ifs))
                return [self._of_item(item, inner) for inner in kept]
        raise ValueError(
            f"{ast.unparse(node)!r:.40} is not a list, a range, a comprehension or arithmetic"
        )

    def _of_item(self, node: ast.expr, scope: dict[str, Any]) -> Any:
        """Lists of lists that share their parts could be far larger written out than counted."""
        found = self._value(node, scope)
        if isinstance(found, list) and any(isinstance(part, list) for part in found):
            raise ValueError("its lists nest too deeply")
        return found

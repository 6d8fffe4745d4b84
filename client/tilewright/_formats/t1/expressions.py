"""Works out a T1 file's lists of values, which are Python expressions, without running them."""

import ast
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import simpleeval  # type: ignore[import-untyped]

from tilewright_core.errors import InputError
from tilewright_core.space import MAX_VALUES

_MAX_LENGTH = 100_000
_MAX_STEPS = 500_000
_MAX_NUMBER = 2**63
_MAX_EXPONENT = 64
_NODES = (
    *(ast.Constant, ast.Name, ast.List, ast.Tuple, ast.UnaryOp, ast.BinOp, ast.Compare),
    *(ast.BoolOp, ast.IfExp, ast.Call, ast.ListComp, ast.GeneratorExp),
)
_ERRORS = (SyntaxError, ValueError, TypeError, ArithmeticError, AttributeError, RecursionError)


def values(text: str) -> list[Any]:
    """Takes lists, ranges, their sums, and comprehensions with arithmetic."""
    try:
        if len(text) > _MAX_LENGTH:
            raise ValueError("it is too long")
        with warnings.catch_warnings(action="ignore"):
            found = _Evaluator().eval(text, ast.parse(text.strip(), mode="eval").body)
        if not isinstance(found, list):
            raise ValueError("it is not a list")
        return found
    except (simpleeval.InvalidExpression, MemoryError, *_ERRORS) as error:
        cause = str(getattr(error, "msg", error))[:120].rstrip(".")
        raise InputError(f"{text!r:.80} cannot be read: {cause}.") from None


class _Evaluator(simpleeval.EvalWithCompoundTypes):  # type: ignore[misc]
    """The library's own limits allow powers that take minutes, and do not bound the total work."""

    nodes: dict[type, Callable[[ast.AST], Any]]

    def __init__(self) -> None:
        operators = {
            kind: partial(_apply, kind, run) for kind, run in simpleeval.DEFAULT_OPERATORS.items()
        }
        super().__init__(operators, names={"true": True, "false": False})
        self.functions = {"range": _range, "list": list, "tuple": list}
        self.nodes = {kind: partial(self._counted, self.nodes[kind]) for kind in _NODES}
        self._steps = 0

    def _counted(self, evaluate: Callable[[ast.AST], Any], node: ast.AST) -> Any:
        found = evaluate(node)
        found = list(found) if isinstance(found, tuple) else found
        self._count(found)
        return found

    def _count(self, found: object) -> None:
        """Lists that share their parts count as if they were written out."""
        self._steps += 1
        if self._steps > _MAX_STEPS or (isinstance(found, list) and len(found) > MAX_VALUES):
            raise ValueError(f"it makes more than {MAX_VALUES:,} values")
        if isinstance(found, list):
            for part in found:
                self._count(part)
        elif not isinstance(found, int | float | str | None):
            raise ValueError("it holds something that is not a number, a text or a list")


def _apply(kind: type, run: Callable[..., Any], *operands: Any) -> Any:
    if kind is ast.Add and all(isinstance(operand, list) for operand in operands):
        return run(*operands)
    for operand in operands:
        if not isinstance(operand, int | float) or abs(operand) > _MAX_NUMBER:
            raise ValueError("its arithmetic is not on numbers of up to 64 bits")
    if kind in (ast.Pow, ast.LShift) and operands[1] > _MAX_EXPONENT:
        raise ValueError("a power is too large")
    return run(*operands)


def _range(*bounds: int) -> list[int]:
    if any(abs(bound) > _MAX_NUMBER for bound in bounds):
        raise ValueError("a range's bound has over 64 bits")
    return list(range(*bounds)[: MAX_VALUES + 1])

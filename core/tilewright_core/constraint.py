"""Constraints: a small, safe subset of Python's expressions.

Python's own parser gives the tree. Only the nodes listed here are accepted, and each becomes a
closure, so no text is ever executed.
"""

import ast
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from tilewright_core.errors import InputError, suggestion
from tilewright_core.spelling import MODULES, dotted, symbolic

MAX_LENGTH = 1000
MAX_DEPTH = 100
MAX_BITS = 512

_Scope = Mapping[str, Any]
_Term = Callable[[_Scope], Any]


def _multiply(left: Any, right: Any) -> Any:
    if isinstance(left, str) or isinstance(right, str):
        raise TypeError("text cannot be multiplied")
    if isinstance(left, tuple) or isinstance(right, tuple):
        raise TypeError("a tuple cannot be multiplied")  # A short text could fill memory.
    return left * right


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        raise TypeError("text has no remainder")
    return left % right


def _power(base: Any, exponent: Any) -> Any:
    if abs(base) > 1 and exponent * int(abs(base)).bit_length() > MAX_BITS:
        raise OverflowError(f"a power is past {MAX_BITS} bits")
    return base**exponent


def _shift(value: Any, bits: Any) -> Any:
    if bits > MAX_BITS:
        raise OverflowError(f"a shift is past {MAX_BITS} bits")
    return value << bits


_BINARY: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _remainder,
    ast.Pow: _power,
    ast.LShift: _shift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COMPARE: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "cdiv": lambda a, b: -(-a // b),
}


class Constraint:
    """One parsed expression over config and shape names."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"A constraint is longer than {MAX_LENGTH} characters: {text:.40}...")
        self.text = text
        self.names: set[str] = set()
        self.dotted: set[str] = set()
        """The dtypes and enum members that it names, such as `torch.float16`."""
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text.strip(), mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            reason = getattr(error, "msg", error)
            raise InputError(f"Constraint {text!r} cannot be read: {reason}.") from None
        self.tree = tree.body
        self._term = self.term(self.tree)
        self.size = size_of(self.tree)

    def term(self, node: ast.expr) -> _Term:
        """A function that evaluates a part of `tree`, and raises whatever Python would."""
        return self._build(node, 0)

    def holds(self, scope: _Scope) -> bool:
        """Whether the values pass. A division by zero rules them out."""
        try:
            return bool(self._term(scope))
        except ZeroDivisionError:
            return False
        except (TypeError, OverflowError, ValueError, IndexError) as error:
            values = ", ".join(f"{name}={scope[name]!r}" for name in sorted(self.names))
            raise InputError(f"Constraint {self.text!r} fails for {values}: {error}.") from None

    def _build(self, node: ast.expr, depth: int) -> _Term:
        if depth > MAX_DEPTH:
            raise InputError(f"Constraint {self.text!r:.60} nests deeper than {MAX_DEPTH} levels.")

        def sub(child: ast.expr) -> _Term:
            return self._build(child, depth + 1)

        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None as value):
                constant = symbolic(value)
                return lambda _: constant
            case ast.Name(id=name):
                self.names.add(name)
                return lambda scope: symbolic(scope[name])
            case ast.Attribute() if (named := dotted(node)) and _is_a_value(named):
                self.dotted.add(named)
                return lambda _: named
            case ast.Subscript(ast.Name() | ast.Subscript() as whole, position):
                of, at = sub(whole), sub(position)
                return lambda scope: of(scope)[at(scope)]
            case ast.BinOp(left, op, right) if type(op) in _BINARY:
                binary, a, b = _BINARY[type(op)], sub(left), sub(right)
                return lambda scope: binary(a(scope), b(scope))
            case ast.UnaryOp(sign, operand) if type(sign) in _UNARY:
                unary, inner = _UNARY[type(sign)], sub(operand)
                return lambda scope: unary(inner(scope))
            case ast.BoolOp(joint, parts):
                return _short_circuit([sub(part) for part in parts], isinstance(joint, ast.Or))
            case ast.IfExp(test, body, orelse):
                when, then, otherwise = sub(test), sub(body), sub(orelse)
                return lambda scope: then(scope) if when(scope) else otherwise(scope)
            case ast.Compare(left, ops, rights) if all(type(op) in _COMPARE for op in ops):
                tests = [_COMPARE[type(op)] for op in ops]
                return _chain(sub(left), list(zip(tests, map(sub, rights), strict=True)))
            case ast.Tuple(elts) | ast.List(elts) | ast.Set(elts):
                items = [sub(item) for item in elts]
                kind = set if isinstance(node, ast.Set) else tuple
                if _is_literal(node):  # A list of configs is hundreds of these.
                    literal = kind(item({}) for item in items)
                    return lambda _: literal
                return lambda scope: kind(item(scope) for item in items)
            case ast.Call(ast.Name(id=name), args, []):
                if name not in _FUNCTIONS:
                    raise InputError(
                        f"Constraint {self.text!r} calls {name!r}; the functions are "
                        f"{', '.join(_FUNCTIONS)}.{suggestion(name, _FUNCTIONS)}"
                    )
                function, terms = _FUNCTIONS[name], [sub(arg) for arg in args]
                return lambda scope: function(*[term(scope) for term in terms])
        raise InputError(
            f"Constraint {self.text!r} uses {ast.unparse(node)!r}, which constraints do not allow. "
            f"Use names, numbers, strings, arithmetic, comparisons and {', '.join(_FUNCTIONS)}."
        )


def names_of(node: ast.AST) -> list[str]:
    """The parameters and shape keys in a part of a constraint, from left to right."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute):
        return []
    parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return list(dict.fromkeys(name for part in parts for name in names_of(part)))


def size_of(node: ast.expr) -> int:
    """The number of terms, to which the time for evaluating it is in proportion."""
    if _is_literal(node):
        return 1 + len(getattr(node, "elts", ())) // 4
    parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
    return 1 + sum(map(size_of, parts))


def _is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple | ast.List):
        return all(map(_is_literal, node.elts))
    return isinstance(node, ast.Constant)


def conjuncts(node: ast.expr) -> list[ast.expr]:
    """The parts that `and` joins."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [one for part in node.values for one in conjuncts(part)]
    return [node]


def _is_a_value(name: str) -> bool:
    """A dtype or a class's member, and not an attribute of a parameter."""
    return name.partition(".")[0] in MODULES or name.lstrip("_")[:1].isupper()


def _short_circuit(terms: list[_Term], stop_on: bool) -> _Term:
    def evaluate(scope: _Scope) -> Any:
        for term in terms:
            if bool(value := term(scope)) is stop_on:
                break
        return value

    return evaluate


def _chain(first: _Term, links: list[tuple[Callable[[Any, Any], Any], _Term]]) -> _Term:
    def evaluate(scope: _Scope) -> bool:
        left = first(scope)
        for test, term in links:
            if not test(left, right := term(scope)):
                return False
            left = right
        return True

    return evaluate


@lru_cache(maxsize=4096)
def parse(text: str) -> Constraint:
    """Reads a constraint, or raises `InputError` saying what is wrong with it."""
    return Constraint(text)

"""What a constraint can still come to while some of its parameters are not yet set.

This is interval arithmetic over many rows at once. It is sound: a row is ruled out, or in, only if
Python would say so for every setting of the rest. What it cannot follow is left undecided.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright_core.constraint import Constraint, names_of, size_of
from tilewright_core.space import Space
from tilewright_core.values import digest

Numbers = Any
"""An array with an entry for each row, or one NumPy scalar for all."""
Columns = Mapping[str, NDArray[np.int16]]
"""For the parameters that are set, each row's position among their values."""

_EXACT = float(2**53)
"""Below this a float holds any integer."""
_MAX_MEMBERS, _MAX_POWER, _MAX_SHIFT = 16, 4, 52
PYTHON_COST = 8
"""Of one node for one row in Python, where NumPy's is 1."""
CALL_COST = 3000
"""Of one node in NumPy, however few the rows."""
_NO_KEY = np.uint64(0)
# Keys of different operations on the same operands must differ.
_OPERATION, _COMPARISON, _CHOICE, _EXTREME, _FACTORS, _PRODUCT, _SCALING = range(7)


def hashed(*parts: Numbers) -> Numbers:
    """64 bits for each row. Two different rows share them with a chance of about 2**-64."""
    key: Numbers = np.uint64(len(parts))
    with np.errstate(over="ignore"):
        for part in parts:
            key = (key + np.asarray(part).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            key = (key ^ (key >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
            key = key ^ (key >> np.uint64(29))
    return key


def distinct(
    columns: Sequence[NDArray[np.int16]], count: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A row for each combination of positions that occurs, and each row's number among those."""
    code, span = np.zeros(count, dtype=np.int64), 1
    for column in columns if count else ():
        if span > 2**48:
            code, span = np.unique(code, return_inverse=True)[1], count
        size = int(column.max()) + 1
        code, span = code * size + column, span * size
    if span > 4 * count + 1000:
        _, first, inverse = np.unique(code, return_index=True, return_inverse=True)
        return first, inverse
    seen = np.full(span, -1)
    seen[code] = np.arange(count)
    return seen[seen >= 0], (np.cumsum(seen >= 0) - 1)[code]


def each(
    space: Space, function: Callable[[Any], Any], columns: Columns, count: int
) -> tuple[list[Any], NDArray[np.intp]]:
    """`function` of each distinct combination of values, and each row's number among those."""
    first, inverse = distinct(list(columns.values()), count)
    lists = [(name, space.values[name], column[first].tolist()) for name, column in columns.items()]
    scope, results = dict(space.shape), []
    for row in range(len(first)):
        for name, values, positions in lists:
            scope[name] = values[positions[row]]
        results.append(function(scope))
    return results, inverse


@dataclass(eq=False)
class Range:
    """The values that an expression may take in each row. Any but a number spans everything."""

    low: Numbers
    high: Numbers
    """The very array `low` if every row has one value, and is safe."""
    whole: bool
    """Whether it is an integer."""
    safe: Numbers = np.True_
    """Whether it is sure to raise nothing."""
    open_key: Numbers = _NO_KEY
    """Where it is not settled, rows with equal keys are the same function of what is not set."""
    product: tuple[Numbers, Numbers] | None = None
    """For a product of integers, that of its settled factors and a key for the others."""

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    @cached_property
    def settled(self) -> Numbers:
        return (self.low == self.high) & self.safe

    @cached_property
    def key(self) -> Numbers:
        """An integer is its own key, so that a sum's key does not depend on the terms' order."""
        own = np.asarray(self.low).astype(np.int64)
        if not self.whole:
            own = np.where(own == self.low, own, np.asarray(self.low).view(np.int64))
        return np.where(self.settled, own.astype(np.uint64), self.open_key)

    @cached_property
    def factors(self) -> tuple[Numbers, Numbers]:
        known, rest = self.product or (1.0, self.open_key)
        return np.where(self.settled, self.low, known), np.where(self.settled, _NO_KEY, rest)

    @cached_property
    def true(self) -> Numbers:
        return (self.low > 0) | (self.high < 0)

    @cached_property
    def false(self) -> Numbers:
        return (self.low == 0) & (self.high == 0)


_ZERO, _ONE = (Range(value, value, whole=True) for value in np.arange(2.0))
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.true_divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
}
_COMPARE: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _arithmetic(op: type, a: Range, b: Range) -> Range:
    function, whole = _ARITHMETIC[op], a.whole and b.whole and op is not ast.Div
    if a.is_point and b.is_point and np.all(abs(value := function(a.low, b.low)) < _EXACT):
        return Range(value, value, whole)
    safe, product = a.safe & b.safe, None
    key = hashed(_OPERATION, list(_ARITHMETIC).index(op), a.key, b.key)
    finite = np.isfinite(a.low + a.high + b.low + b.high)
    if op is ast.Add:
        low, high, key = a.low + b.low, a.high + b.high, np.add(a.key, b.key) if whole else key
    elif op is ast.Sub:
        low, high, key = a.low - b.high, a.high - b.low, np.subtract(a.key, b.key) if whole else key
    elif op is ast.Mod:
        low = np.where(b.low > 0, 1.0 * _no_multiple(a, b), -np.inf)
        high = np.where(b.low > 0, b.high - whole, np.inf)
        low, high = (
            np.where(a.settled & b.settled, function(a.low, b.low), x) for x in (low, high)
        )
        safe = safe & b.true
    else:
        corners = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        low, high = reduce(np.fmin, corners), reduce(np.fmax, corners)
        if op is not ast.Mult:
            low, high = (np.where(b.true & finite, bound, np.nan) for bound in (low, high))
            safe = safe & b.true
        elif whole:
            known = a.factors[0] * b.factors[0]
            fits = abs(known) < _EXACT
            rest = np.where(fits, hashed(_FACTORS, a.factors[1], b.factors[1]), key)
            product = np.where(fits, known, 1.0), rest
            key = hashed(_PRODUCT, product[0].astype(np.int64), rest)
    # A bound that a float may have rounded gives way, as does NaN.
    low = np.where(low > -_EXACT, np.minimum(low, _EXACT), -np.inf)
    high = np.where(high < _EXACT, np.maximum(high, -_EXACT), np.inf)
    return Range(low, high, whole, safe & (finite | whole), key, product)


def _no_multiple(a: Range, b: Range) -> Numbers:
    """Whether `a` is settled, and one of the settled factors of `b` does not divide it."""
    if not (a.whole and b.whole and b.product):
        return np.False_
    return a.settled & (np.mod(a.low, abs(b.factors[0])) > 0)


def _compare(op: type, a: Range, b: Range) -> Range:
    test = _COMPARE[op]
    if a.is_point and b.is_point:
        value = 1.0 * test(a.low, b.low)
        return Range(value, value, True)
    if op in (ast.Eq, ast.NotEq):
        true = (a.low == b.high) & (a.high == b.low)
        false = (a.high < b.low) | (b.high < a.low) | _no_multiple(a, b) | _no_multiple(b, a)
        true, false = (true & ~false, false) if op is ast.Eq else (false, true & ~false)
    else:
        one, other = test(a.low, b.high), test(a.high, b.low)
        true, false = one & other, ~(one | other)
    key = hashed(_COMPARISON, list(_COMPARE).index(op), a.key, b.key)
    return Range(1.0 * true, 1.0 - false, True, a.safe & b.safe, key)


def _choose(test: Range, then: Range, otherwise: Range) -> Range:
    whole = then.whole and otherwise.whole
    if test.is_point and then.is_point and otherwise.is_point:
        value = np.where(test.true, then.low, otherwise.low)
        return Range(value, value, whole)

    def pick(first: Numbers, second: Numbers, both: Numbers) -> Numbers:
        return np.where(test.true, first, np.where(test.false, second, both))

    key = hashed(_CHOICE, test.key, then.key, otherwise.key)
    return Range(
        pick(then.low, otherwise.low, np.minimum(then.low, otherwise.low)),
        pick(then.high, otherwise.high, np.maximum(then.high, otherwise.high)),
        whole,
        test.safe & pick(then.safe, otherwise.safe, then.safe & otherwise.safe),
        np.where(test.safe, pick(then.key, otherwise.key, key), key),
    )


def _and(a: Range, b: Range) -> Range:
    if a.is_point:
        return _choose(a, b, a)
    zero = np.isfinite(a.low) | a.safe  # None and the empty text are false too.
    low, high = np.where(zero, 0, -np.inf), np.where(zero, 0, np.inf)
    return _choose(a, b, Range(low, high, a.whole))


def _or(a: Range, b: Range) -> Range:
    if a.is_point or not a.whole:
        return _choose(a, a, b)
    low = np.where(a.low == 0, np.minimum(1, a.high), a.low)
    return _choose(a, Range(low, a.high, True, a.safe, a.key), b)


def _negative(a: Range) -> Range:
    return _arithmetic(ast.Sub, _ZERO, a)


def _extreme(which: Any, a: Range, b: Range) -> Range:
    low, whole = which(a.low, b.low), a.whole and b.whole
    if a.is_point and b.is_point:
        return Range(low, low, whole)
    key = hashed(_EXTREME, which is np.minimum, a.key, b.key)
    return Range(low, which(a.high, b.high), whole, a.safe & b.safe, key)


def _operation(node: ast.expr) -> tuple[Callable[..., Range], list[ast.expr]] | None:
    """How an expression's range follows from those of its parts, where that is known."""
    match node:
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return partial(_arithmetic, type(op)), [left, right]
        case ast.BinOp(left, ast.Pow() | ast.LShift() | ast.RShift() as op, ast.Constant(int(by))):
            if 0 < by <= (_MAX_POWER if isinstance(op, ast.Pow) else _MAX_SHIFT):
                return partial(_scaled, type(op), by), [left]
        case ast.UnaryOp(ast.Not(), operand):
            return lambda a: _choose(a, _ZERO, _ONE), [operand]
        case ast.UnaryOp(ast.USub(), operand):
            return _negative, [operand]
        case ast.BoolOp(joint, parts):
            join = _or if isinstance(joint, ast.Or) else _and
            return lambda *some: reduce(lambda b, a: join(a, b), some[::-1]), parts
        case ast.IfExp(test, body, orelse):
            return _choose, [test, body, orelse]
        case ast.Compare(left, ops, rights) if all(type(op) in _COMPARE for op in ops):
            kinds = [type(op) for op in ops]
            return lambda *some: reduce(_and, map(_compare, kinds, some, some[1:])), [left, *rights]
        case ast.Compare(left, [ast.In()], [ast.List(items) | ast.Tuple(items) | ast.Set(items)]):
            if 0 < len(items) <= _MAX_MEMBERS and all(isinstance(i, ast.Constant) for i in items):
                return _among, [left, *items]
        case ast.Call(ast.Name("min" | "max" as name), parts) if len(parts) > 1:
            extreme = partial(_extreme, np.minimum if name == "min" else np.maximum)
            return lambda *some: reduce(extreme, some), parts
        case ast.Call(ast.Name("abs"), [_] as parts):
            return lambda a: reduce(partial(_extreme, np.maximum), (a, _negative(a), _ZERO)), parts
        case ast.Call(ast.Name("cdiv"), [_, _] as parts):
            return lambda a, b: _negative(_arithmetic(ast.FloorDiv, _negative(a), b)), parts
    return None


def _scaled(op: type, by: int, a: Range) -> Range:
    """A power or a shift by a constant. A float's power is not rounded as its product is."""
    key = hashed(_SCALING, op is ast.Pow, op is ast.LShift, by, a.key)
    if not a.whole:
        return Range(np.float64(-np.inf), np.float64(np.inf), False, np.False_, key)
    step = np.float64(2**by)
    operands = [a] * by if op is ast.Pow else [a, Range(step, step, True)]
    found = reduce(partial(_arithmetic, ast.FloorDiv if op is ast.RShift else ast.Mult), operands)
    if found.is_point:
        return found
    return Range(found.low, found.high, True, found.safe & np.isfinite(a.high - a.low), key)


def _among(a: Range, *members: Range) -> Range:
    return reduce(_or, (_compare(ast.Eq, a, member) for member in members))


def _salt(node: ast.expr) -> int:
    return int(digest(ast.dump(node))[:15], 16)


def _of_values(values: Sequence[Any]) -> Range:
    """With an entry for each of these Python values."""
    numbers = [v if isinstance(v, int | float) and abs(v) < _EXACT else math.nan for v in values]
    found = np.array(numbers, dtype=np.float64)
    safe, whole = ~np.isnan(found), not any(isinstance(value, float) for value in values)
    if safe.all():
        return Range(found, found, whole)
    return Range(np.where(safe, found, -np.inf), np.where(safe, found, np.inf), whole, safe)


def _at(values: Range, places: NDArray[Any], key: Callable[[], Numbers]) -> Range:
    low = values.low[places]
    if values.is_point:
        return Range(low, low, values.whole)
    return Range(low, values.high[places], values.whole, values.safe[places], key())


@dataclass(frozen=True)
class Partial:
    """Rows in which only some parameters are set."""

    columns: Columns
    count: int
    blocks: tuple[str, int] | None = None
    """A parameter whose column only numbers a block of its values, and the blocks' length."""


_Node = Callable[[Partial], Range]


class Bounds:
    """Judges partial rows of one space, and counts its work."""

    def __init__(self, space: Space, allowed: float) -> None:
        self.space, self.left = space, allowed
        """The work that is left. With none, a new expression is no longer looked into."""
        self._nodes: dict[str, _Node | None] = {}
        self._rules: dict[Constraint, _Node] = {}

    def judge(self, rule: Constraint, rows: Partial) -> tuple[Numbers, Numbers, Numbers]:
        """Which rows are sure to pass, which to fail, and a key for what each leaves to be met."""
        with np.errstate(all="ignore"):
            if rule not in self._rules:
                self._rules[rule] = self._node(rule, rule.tree) or self._opaque(rule, rule.tree)
            found = self._rules[rule](rows)
            passes = found.true & found.safe
            parts = passes, found.false, np.where(passes, np.uint64(1), found.key)
        self.left -= rule.size * (rows.count + CALL_COST)
        passes, fails, key = (np.broadcast_to(part, rows.count) for part in parts)
        return passes, fails, key

    def _node(self, rule: Constraint, node: ast.expr) -> _Node | None:
        """None for what is never a number."""
        if (text := ast.dump(node)) not in self._nodes:
            names = self._parameters(node)
            if len(names) > 1:
                self._nodes[text] = self._compound(rule, node)
            elif self.left > 0:
                self._nodes[text] = self._table(rule, node, names)
            else:
                self._nodes[text] = self._opaque(rule, node)
        return self._nodes[text]

    def _compound(self, rule: Constraint, node: ast.expr) -> _Node | None:
        if isinstance(node, ast.Tuple | ast.List | ast.Set):
            return None
        if not (operation := _operation(node)):
            return self._opaque(rule, node)
        function, parts = operation
        operands = [one for part in parts if (one := self._node(rule, part))]
        if len(operands) < len(parts):
            return self._opaque(rule, node)
        return lambda rows: function(*[operand(rows) for operand in operands])

    def _table(self, rule: Constraint, node: ast.expr, names: list[str]) -> _Node | None:
        """An expression of one parameter is worked out by Python for each of its values."""
        columns = {name: np.arange(len(self.space.values[name]), dtype=np.int16) for name in names}
        count = max(map(len, columns.values()), default=1)
        table, _ = self._evaluated(rule, node, columns, count)
        if not np.any(table.safe):
            return None
        salt, safe = _salt(node), np.broadcast_to(table.safe, count)
        unset = Range(table.low.min(), table.high.max(), table.whole, safe.all(), hashed(salt))
        if unset.settled:
            unset.high = unset.low

        def look_up(rows: Partial) -> Range:
            if not names or (places := rows.columns.get(names[0])) is None:
                return unset
            if not rows.blocks or rows.blocks[0] != names[0]:
                return _at(table, places, lambda: hashed(salt, places))
            starts = np.arange(0, count, rows.blocks[1])
            low = np.minimum.reduceat(table.low, starts)[places]
            high = np.maximum.reduceat(table.high, starts)[places]
            return Range(low, high, table.whole, unset.safe, unset.open_key)

        return look_up

    def _opaque(self, rule: Constraint, node: ast.expr) -> _Node:
        """Nothing is known of it until all of its parameters are set."""
        names, salt = self._parameters(node), _salt(node)
        is_test = isinstance(node, ast.Compare)
        low, high = np.array([0, 1] if is_test else [-np.inf, np.inf], dtype=np.float64)

        def evaluate(rows: Partial) -> Range:
            vague = rows.blocks and rows.blocks[0]
            columns = {n: rows.columns[n] for n in names if n in rows.columns and n != vague}
            key = hashed(salt, *columns.values())
            if len(columns) < len(names) or self.left <= 0:
                return Range(low, high, is_test, np.False_, key)
            return _at(*self._evaluated(rule, node, columns, rows.count), lambda: key)

        return evaluate

    def _evaluated(
        self, rule: Constraint, node: ast.expr, columns: Columns, count: int
    ) -> tuple[Range, NDArray[np.intp]]:
        term = rule.term(node)

        def value(scope: Any) -> Any:
            try:
                return term(scope)
            except (ArithmeticError, TypeError, ValueError, IndexError):
                return (
                    None  # If a config ever comes to it, the constraint itself says what follows.
                )

        values, inverse = each(self.space, value, columns, count)
        self.left -= len(values) * PYTHON_COST * (4 + size_of(node))
        return _of_values(values), inverse

    def _parameters(self, node: ast.expr) -> list[str]:
        return [name for name in names_of(node) if name in self.space.values]

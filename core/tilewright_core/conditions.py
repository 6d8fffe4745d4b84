"""Conditional parameters: when one is active, and the one value that it has when it is not."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from tilewright_core import constraint
from tilewright_core.errors import InputError
from tilewright_core.values import Config, Shape, Value


@dataclass(frozen=True)
class Condition:
    parameter: str
    when: str
    """In the language of constraints, as it was declared."""
    otherwise: Value
    """The parameter's value wherever it is inactive."""


def tests(conditions: Sequence[Condition]) -> Mapping[str, str]:
    """For each conditional parameter, an expression that holds just where it is active.

    A test of an inactive parameter fails, so no expression depends on an inactive one's value.
    """
    return _tests(tuple((one.parameter, one.when) for one in conditions))


def as_constraints(conditions: Sequence[Condition]) -> tuple[str, ...]:
    """They leave one config of all those that differ only in inactive parameters."""
    whole = tests(conditions)
    # In this order, a division by zero in the condition makes the parameter inactive.
    return tuple(
        _checked(one.parameter, f"{one.parameter} == {one.otherwise!r} or ({whole[one.parameter]})")
        for one in conditions
    )


def inactive(conditions: Sequence[Condition], shape: Shape, config: Config) -> list[Condition]:
    """The conditions that `config` does not meet. It may be off the grid, or lack names."""
    scope, whole = {**shape, **config}, tests(conditions)
    found = []
    for one in conditions:
        test = constraint.parse(whole[one.parameter])
        # Another version's config may have a value that today's condition cannot read.
        with suppress(InputError):
            if one.parameter in config and test.names <= scope.keys() and not test.holds(scope):
                found.append(one)
    return found


@lru_cache(maxsize=256)
def _tests(declared: tuple[tuple[str, str], ...]) -> dict[str, str]:
    parsed = {name: constraint.parse(when) for name, when in declared}
    parents = {name: sorted(one.names & parsed.keys()) for name, one in parsed.items()}
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        circle = " depends on ".join(map(repr, reversed(error.args[1])))
        raise InputError(f"The conditions in active= form a circle: {circle:.400}.") from None
    whole: dict[str, str] = {}

    def guarded(node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):
            return ast.BoolOp(node.op, [guarded(part) for part in node.values])
        if isinstance(node, ast.BoolOp):
            return _all([guarded(part) for part in node.values])
        named = [name for name in constraint.names_of(node) if name in whole]
        return _all([*(constraint.parse(whole[name]).tree for name in named), node])

    for name in order:
        whole[name] = _checked(name, ast.unparse(guarded(parsed[name].tree)))
    return whole


def _all(parts: Sequence[ast.expr]) -> ast.expr:
    """Each part stands once, or conditions with a common ancestor would double at every link."""
    flat = {ast.dump(one): one for part in parts for one in constraint.conjuncts(part)}
    return ast.BoolOp(ast.And(), list(flat.values())) if len(flat) > 1 else parts[-1]


def _checked(name: str, text: str) -> str:
    if len(text) > constraint.MAX_LENGTH:
        raise InputError(
            f"The condition of {name!r}, with those of the parameters that it names, is longer "
            f"than {constraint.MAX_LENGTH} characters."
        )
    return text

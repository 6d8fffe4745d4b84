"""Works out what each of a kernel's results is held to, from its type and its inputs'."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from tilewright_core.kernel import Kernel
from tilewright_worker.child.checking import arrays, cases, nudging, pieces, trees
from tilewright_worker.child.checking.arguments import leaves_of
from tilewright_worker.child.checking.cases import InputCase, Oracle
from tilewright_worker.child.checking.compare import ResultRule
from tilewright_worker.child.checking.rounding import COARSEST_EPSILON


def declared(kernel: Kernel, case: InputCase) -> list[ResultRule]:
    """As far as the declaration and the types say."""
    read = _arrays(cases.read_by(kernel, case.inputs))
    kinds = {kind for array in read if (kind := arrays.float_type(array))}
    written = cases.written_by(kernel, case.inputs)
    buffers = (
        [leaf for _, leaf in trees.matched(written, case.tree[: len(written)])] if written else []
    )
    tolerances = trees.tolerances(kernel.tolerance, case.tree, case.bare)
    # One number for several results is meant for the floats among them.
    shared = isinstance(kernel.tolerance, Real) and len(case.results) > 1
    rules = []
    for i, (result, tolerance) in enumerate(zip(case.results, tolerances, strict=True)):
        stores = {arrays.float_type(buffers[i])} if i < len(buffers) else kinds
        rules.append(
            ResultRule(
                arrays.float_type(result),
                tolerance,
                steps=0 if shared else tolerance or 0,
                stores=frozenset(filter(None, stores)),
                input_epsilon=max((kind.epsilon for kind in kinds), default=0.0),
                terms=_longest_sum(read, pieces.count(case.expected[i])),
                by_default=not kernel.reference,
            )
        )
    return rules


def probed(
    kernel: Kernel, oracle: Oracle, rules: Sequence[ResultRule], draws: Sequence[InputCase]
) -> list[ResultRule]:
    """Adds which inputs each result depends on and how strongly, by changing their last bits."""
    if not any(rule.reference and rule.tolerance is None for rule in rules):
        return list(rules)
    read = _arrays(cases.read_by(kernel, draws[0].inputs))
    epsilons = {kind.epsilon for array in read if (kind := arrays.float_type(array))}
    rules = [replace(rule, input_epsilon=0.0) for rule in rules]
    # The coarsest comes last, and has the last word on each result that it moves.
    for epsilon in sorted(epsilons):
        moved = [
            nudging.nudged(oracle, draw, epsilon) if epsilon <= COARSEST_EPSILON else None
            for draw in draws
        ]
        for i, rule in enumerate(rules):
            pairs = [
                (draw.expected[i], after[i])
                for draw, after in zip(draws, moved, strict=True)
                if after and pieces.count(after[i]) and after[i].shape == draw.expected[i].shape
            ]
            # A config may round a few sums so coarsely that they stay put by chance.
            if not pairs or (rule.by_default and _may_stay_put(pairs, epsilon)):
                rules[i] = replace(rule, input_epsilon=epsilon)
            elif not all(a.dtype == b.dtype and arrays.same(a, b) for a, b in pairs):
                rules[i] = replace(rule, input_epsilon=epsilon, nudged=pairs)
    return rules


def _may_stay_put(pairs: Sequence[tuple[Any, Any]], epsilon: float) -> bool:
    """Whether a small result is unmoved, and has no more digits than a type with this epsilon."""
    return all(
        pieces.count(a) < 32
        and a.dtype.kind == "f"
        and np.array_equal(a, b)
        and not (np.frexp(a)[0].astype(float) * 2 / epsilon % 1).any()
        for a, b in pairs
    )


def _arrays(values: Sequence[Any]) -> list[Any]:
    found = filter(arrays.is_array, leaves_of(values))
    return [field for array in found for field in arrays.fields(array)]


def _longest_sum(read: Sequence[Any], outputs: int) -> int:
    """An input's longest axis, or its elements for each one of the result."""
    return max(
        (max(1, *array.shape, int(np.prod(array.shape)) // max(outputs, 1)) for array in read),
        default=1,
    )

"""An autotuner's list of configs as a space that holds exactly those.

The parameters stay apart, and are not one index into the list, so that the search can learn from
their values and an answer still means something when the list changes.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tilewright_core.constraint import MAX_LENGTH
from tilewright_core.errors import InputError
from tilewright_core.spelling import stored, stored_config
from tilewright_core.values import Value, canonical
from tilewright_worker.frontends.triton import options

Row = dict[str, Any]


def rows(configs: Sequence[Any], function: Callable[..., Any]) -> list[Row]:
    """Each `triton.Config` as one dict, all with the same keys."""
    given = [config.all_kwargs() for config in configs]
    names = list(dict.fromkeys(name for one in given for name in one))
    if all(one.get("num_ctas") == 1 for one in given):
        names.remove("num_ctas")
    if "ir_override" in names:
        raise InputError("A triton.Config with ir_override cannot be tuned here.")
    parameters = inspect.signature(function).parameters.values()
    defaults = dict.fromkeys(options.ALL) | options.UNSET
    defaults |= {p.name: p.default for p in parameters if p.default is not p.empty}
    found: list[Row] = []
    hooks: dict[str, object] = {}
    for config, one in zip(configs, given, strict=True):
        values = defaults | one
        if missing := [name for name in names if name not in values]:
            raise InputError(f"Some of the autotuner's configs set {missing[0]}, and some do not.")
        found.append({name: values[name] for name in names})
        row = {name: stored(values[name], f"{name} in the autotuner's configs") for name in names}
        if hooks.setdefault(canonical(row), config.pre_hook) != config.pre_hook:
            raise InputError("Two of the autotuner's configs differ only in their pre_hook.")
    return found


def parameters(listed: Sequence[Row]) -> dict[str, list[Any]]:
    distinct = {name: {stored(row[name]): row[name] for row in listed[::-1]} for name in listed[0]}
    return {
        name: [values[v] for v in sorted(values, key=lambda v: (isinstance(v, str), v))]
        for name, values in distinct.items()
    }


def constraints(listed: Sequence[Row]) -> list[str]:
    """Cuts the product of the parameters down to the list. A whole product needs none."""
    packed: list[str] = []
    for clause in _clauses(list(map(stored_config, listed))):
        if packed and len(joined := f"{packed[-1]} and {clause}") <= MAX_LENGTH:
            packed[-1] = joined
        else:
            packed.append(clause)
    return packed


def _clauses(listed: Sequence[Row]) -> Iterator[str]:
    """For each setting of the earlier parameters, the values that the next may take."""
    varied = {name: values for name, values in parameters(listed).items() if len(values) > 1}
    for position, (name, values) in enumerate(varied.items()):
        earlier = list(varied)[:position]
        following: defaultdict[str, set[Value]] = defaultdict(set)
        for row in listed:
            following[" or ".join(f"{key} != {row[key]!r}" for key in earlier)].add(row[name])
        for otherwise, allowed in following.items():
            if len(allowed) < len(values):
                yield f"({otherwise} or {name} in {[v for v in values if v in allowed]!r})"

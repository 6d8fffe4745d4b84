"""Results that are nested in tuples, lists, dicts, structured arrays or JAX's pytrees."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tilewright_core.errors import InputError
from tilewright_core.kernel import Tolerance
from tilewright_core.trial import Status
from tilewright_worker.child.checking import arrays
from tilewright_worker.child.checking.arguments import is_pytree
from tilewright_worker.sandbox.faults import Fault

Named = list[tuple[str, Any]]


def named(results: Sequence[Any]) -> Named:
    return [(f"Result {i}" if len(results) > 1 else "The result", r) for i, r in enumerate(results)]


def leaves(results: Sequence[Any]) -> list[Any]:
    return [leaf for _, leaf in matched(results, results)]


def matched(got: Sequence[Any], want: Sequence[Any]) -> Named:
    """The part of `got` that stands in the place of each leaf of `want`."""
    pairs = zip(named(got), want, strict=True)
    return [leaf for (name, one), other in pairs for leaf in _walk(name, one, other)]


def tolerances(declared: Tolerance, results: Sequence[Any], bare: bool) -> list[float | None]:
    """The tolerance that is declared for each leaf of the results."""
    if bare and _is_nested(results[0]):
        return list(_spread("", declared, _sorted_parts(results[0])))
    return list(_spread("", declared, _parts(results)))


def _spread(path: str, declared: Tolerance, parts: dict[str, Any]) -> Iterator[float | None]:
    entries: dict[str, Tolerance] = dict.fromkeys(parts, declared)
    if isinstance(declared, Mapping | list | tuple):
        entries = {}
        for key, entry in (
            declared.items() if isinstance(declared, Mapping) else enumerate(declared)
        ):
            name = f".{key}" if f".{key}" in parts else f"[{key!r}]"
            if name not in parts:
                raise InputError(
                    f"tolerance= has an entry {path}{name}, but the reference's results have "
                    f"{', '.join(path + part for part in parts) or f'no parts in {path}'}."
                )
            entries[name] = entry
    for name, part in parts.items():
        entry = entries.get(name)
        if _is_nested(part) or isinstance(entry, Mapping | Sequence):
            yield from _spread(path + name, entry, _sorted_parts(part) if _is_nested(part) else {})
        elif part is not None:
            yield entry


def _walk(name: str, got: Any, want: Any) -> Iterator[tuple[str, Any]]:
    if want is None and got is None:
        return
    if not _is_nested(want):
        yield name, got
        return
    ours, theirs = _parts(got), _sorted_parts(want)
    if ours.keys() != theirs.keys():
        raise Fault(
            Status.WRONG_RESULT,
            f"{name} has {', '.join(ours) or 'no parts'} where the reference has "
            f"{', '.join(theirs) or 'none'}.",
        )
    for key in theirs:
        yield from _walk(name + key, ours[key], theirs[key])


def _is_nested(value: Any) -> bool:
    """A list of plain numbers is not: it stands for one array."""
    if isinstance(value, list | tuple):
        return any(arrays.is_array(item) or _is_nested(item) for item in value)
    if arrays.field_names(value):
        return True
    return isinstance(value, Mapping) or (value is not None and is_pytree(value))


def _sorted_parts(value: Any) -> dict[str, Any]:
    """Sorted, so that the leaves come in one order whatever the order of a dict's keys."""
    parts = _parts(value)
    return {key: parts[key] for key in sorted(parts)}


def _parts(value: Any) -> dict[str, Any]:
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    elif names := arrays.field_names(value):
        value = {name: value[name] for name in names}
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if not is_pytree(value):
        return {}
    util = sys.modules["jax"].tree_util
    return {util.keystr(path): leaf for path, leaf in util.tree_leaves_with_path(value)}

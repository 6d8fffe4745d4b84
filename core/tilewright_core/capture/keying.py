"""Puts the launches that share a key together, with the space that suits them all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from tilewright_core.capture.kernels import Key, KeySpace
from tilewright_core.capture.launch import Launch, Tensor, leaves
from tilewright_core.capture.records import LaunchRecord, SpaceRecord
from tilewright_core.capture.widening import as_space
from tilewright_core.values import Value, canonical, digest

_SHOWN = 16
_Row = tuple[Value, ...]


def key_of(
    records: Sequence[LaunchRecord],
    space: SpaceRecord,
    choice: dict[str, Value] | None,
    shared: bool,
) -> Key | None:
    """None if no config suits all. `shared` says that the program reads the autotuner's choice."""
    calls = sum(record.launch.calls for record in records)
    records = [record for record in records if not record.launch.unknown] or records
    records = sorted(records, key=lambda record: (-record.launch.calls, record.launch.id))
    working = set(range(len(space.rows)))
    for reads, whens in {_domain(record.launch) for record in records}:
        at = [space.names.index(name) for name in reads]
        working = {n for n in working if tuple(space.rows[n][i] for i in at) in whens}
    kept = working.difference(*(record.pruned for record in records))
    picked = [n for n in sorted(working) if choice and _config(space, n) == choice]
    own = range(space.listed or 1)
    # Triton prunes for a key's first launch only, and runs its pick for the others too.
    first = picked or [n for n in own if n in kept] or [n for n in own if n in working]
    if not first:
        return None
    kept.add(default := first[0])
    held, launches = dict(space.held), [record.launch for record in records]
    if shared:
        tile = [i for i, name in enumerate(space.names) if name in launches[0].names]
        held |= {space.names[i]: "the program uses the autotuner's choice" for i in tile}
        allowed = {tuple(space.rows[n][i] for i in tile) for n in picked or kept & set(own)}
        kept = {n for n in kept if tuple(space.rows[n][i] for i in tile) in allowed}
    parameters, constraints = _space(
        space.names, repr(rows := tuple(space.rows[n] for n in sorted(kept))), rows
    )
    rivals = tuple(_config(space, n) for n in range(space.listed) if n in kept)
    config = _config(space, default)
    choices = KeySpace(parameters, tuple(constraints), config, rivals, bool(picked), held)
    launches = [replace(launch, original=launch.under(config)) for launch in launches]
    shape = _shape(records[0].lookup, launches, space.names)
    return Key(records[0].lookup, shape, choices, tuple(launches), calls)


def _domain(launch: Launch) -> tuple[tuple[str, ...], frozenset[_Row]]:
    return launch.reads, frozenset(effect.when for effect in launch.effects)


def _config(space: SpaceRecord, number: int) -> dict[str, Value]:
    return dict(zip(space.names, space.rows[number], strict=True))


@lru_cache(maxsize=256)
def _space(
    names: tuple[str, ...], spelt: str, rows: tuple[_Row, ...]
) -> tuple[dict[str, tuple[Value, ...]], list[str]]:
    """`spelt` keeps the cache from taking True for 1."""
    return as_space([dict(zip(names, row, strict=True)) for row in rows])


def _shape(
    lookup: dict[str, Value], launches: list[Launch], parameters: tuple[str, ...]
) -> dict[str, Value]:
    """What a person knows the key by, and what a search can learn from. The digest has the rest."""
    numbers = [
        (name, value)
        for name, value in lookup.items()
        if isinstance(value, int) and name not in parameters and "stride" not in name.lower()
    ]
    shape: dict[str, Value] = dict(sorted(numbers, key=lambda n: type(n[1]) is bool)[:_SHOWN])
    call = min(launches, key=lambda launch: launch.id).original
    dtypes = [one.dtype for one in leaves(call.arguments.values()) if isinstance(one, Tensor)]
    if dtypes and "dtype" not in parameters:
        shape["dtype"] = next((dtype for dtype in dtypes if "float" in dtype), dtypes[0])
    grid = str(lookup.get("launch_grid", "")).strip("(,)").replace(", ", "x")
    if grid[:1].isdigit() and "grid" not in parameters:
        shape["grid"] = grid
    ids = sorted(launch.id for launch in launches)
    return shape | {"launches": digest([canonical(lookup), ids])}

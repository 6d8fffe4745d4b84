"""Which configs a heuristic may offer, and for which shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilewright_core.sweep import Sweep
from tilewright_core.values import Value, canonical
from tilewright_model.heuristic import declared
from tilewright_model.heuristic.conditions import Condition, Domain, holds

MAX_CONFIGS = 2000
_MAX_VALUES = 30_000
"""In all the configs together, which bounds their share of the module's size."""

Needs = dict[Condition, set[int]]
"""For each condition, the configs that are ruled out for a shape that does not meet it."""


@dataclass(frozen=True)
class Validity:
    configs: tuple[dict[str, Value], ...]
    """Each has worked for some shape. Those that came nearest to winning are first."""
    rules: tuple[declared.SpaceRule, ...]
    listed: Needs
    """Where the kernel's space has the config's values."""
    working: Needs
    """Where a config that has failed for some shapes can be expected to work."""
    tried: Needs
    """Imported results have no space, so this is the only sign of where a config applies."""
    values: dict[tuple[str, Value], list[Condition]]
    """For a parameter's name and one of its values, where the kernel's space lists it."""
    known: list[Condition]
    """Where anything at all is known of the space."""


def learn(sweeps: Sequence[Sweep]) -> Validity:
    domain = Domain([sweep.answer.shape for sweep in sweeps])
    configs: dict[tuple[Any, ...], dict[str, Value]] = {}
    ran: dict[tuple[Any, ...], list[dict[str, Value]]] = {}
    failed: dict[tuple[Any, ...], list[dict[str, Value]]] = {}
    score: dict[tuple[Any, ...], float] = {}
    for sweep in sweeps:
        for place, one in enumerate(sweep.results):
            key = tuple(one.config.items())
            (ran if one.time_ns else failed).setdefault(key, []).append(sweep.answer.shape)
            if one.time_ns:
                configs[key] = one.config
                score[key] = score.get(key, 0.0) + 1 / (1 + place)
    width = max(1, *map(len, configs))
    keys = sorted(configs, key=lambda key: (-score[key], canonical(configs[key])))
    keys = keys[: min(MAX_CONFIGS, _MAX_VALUES // (width + len(domain.keys)))]

    spaces = [sweep.space for sweep in sweeps if sweep.space]
    listed: Needs = {}
    working: Needs = {}
    tried: Needs = {}
    values: dict[tuple[str, Value], list[Condition]] = {}
    known: list[Condition] = []

    def demand(needs: Needs, conditions: Sequence[Condition], members: Sequence[int]) -> None:
        for condition in conditions if members else ():
            needs.setdefault(condition, set()).update(members)

    for i, key in enumerate(keys):
        if key in failed:
            divisors = [v for _, v in key if type(v) is int and v > 1]
            likely = [("a multiple of", size, v) for size in domain.sizes for v in divisors]
            met: list[Condition] = [c for c in likely if all(holds(c, s) for s in ran[key])]
            demand(working, domain.separate(ran[key], failed[key], met), [i])
        if not spaces:
            demand(tried, domain.box(ran[key]), [i])
        elif not any(space.row(configs[key]) is not None for space in spaces):
            # It was imported, or is of an older version of the kernel.
            demand(listed, [("among", (), ())], [i])
    if spaces and not all(sweep.fixed_space for sweep in sweeps if sweep.space):
        declaring = Domain([space.shape for space in spaces])
        for name, value, conditions in declared.listings(spaces, declaring):
            members = [i for i, key in enumerate(keys) if configs[key].get(name) == value]
            demand(listed, conditions, members)
            values[name, value] = conditions
        # Nothing says what the space is for a label that was never tuned, such as another dtype.
        known = [
            ("one of", key, tuple(sorted(declaring.values[key], key=repr)))
            for key in declaring.labels
        ]
        demand(listed, known, range(len(keys)))
    rules = declared.rules(spaces, Domain([space.shape for space in spaces])) if spaces else []
    kept = tuple(configs[key] for key in keys)
    return Validity(kept, tuple(rules), listed, working, tried, values, known)

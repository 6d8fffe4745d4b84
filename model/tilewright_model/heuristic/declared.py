"""Carries the spaces of the stored shapes over to other shapes, without running the kernel's code.

A space may be a function of the shape, of which the store has only some values. Whatever those
leave in doubt is settled by ruling configs out.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright_core.space import Space
from tilewright_core.values import Value
from tilewright_model.heuristic.conditions import TILINGS, Condition, Domain, among, holds


@dataclass(frozen=True)
class SpaceRule:
    """A constraint, for the shapes that meet `only` and do not meet `unless`."""

    text: str
    only: Condition | None = None
    unless: Condition | None = None


def rules(spaces: Sequence[Space], domain: Domain) -> list[SpaceRule]:
    """Constraints are taken apart for each set of labels, since a dtype often changes them all."""
    groups: dict[Condition, list[Space]] = {}
    for space in spaces:
        groups.setdefault(among([space.shape], domain.labels), []).append(space)
    # A condition that differs among shapes is left out: to break it changes nothing that runs.
    everywhere = [t for t in spaces[0].rules if all(t in s.rules for s in spaces)]
    found = [SpaceRule(text) for text in everywhere]
    for only, group in groups.items():
        own = [[text for text in space.constraints if text not in everywhere] for space in group]
        if len({len(texts) for texts in own}) == 1:
            general = [_general(texts, group, domain) for texts in zip(*own, strict=True)]
            found += [SpaceRule(text, only) for text in general if text]
            own = [[t for t, done in zip(texts, general, strict=True) if not done] for texts in own]
        for text in dict.fromkeys(text for texts in own for text in texts):
            free = [space.shape for space in group if text not in space.constraints]
            found.append(SpaceRule(text, only, among(free, domain.keys) if free else None))
    return found


def _general(texts: Sequence[str], spaces: Sequence[Space], domain: Domain) -> str | None:
    """`tile <= m`, from the `tile <= 8` and `tile <= 24` that a formatted string gave."""
    if len(set(texts)) == 1:
        return texts[0]
    trees = [ast.parse(text.strip(), mode="eval") for text in texts]
    constants = [[n for n in ast.walk(tree) if isinstance(n, ast.Constant)] for tree in trees]
    if len({len(nodes) for nodes in constants}) > 1:
        return None
    names: dict[ast.AST, str] = {}
    for nodes in zip(*constants, strict=True):
        values = [node.value for node in nodes]
        if len(set(values)) > 1:
            keys = [k for k in domain.sizes if values == [space.shape[k] for space in spaces]]
            if not keys or not keys[0].isidentifier():
                return None
            names |= dict.fromkeys(nodes, keys[0])

    class Rename(ast.NodeTransformer):
        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            return ast.Name(names[node]) if node in names else node

    general = {ast.unparse(Rename().visit(tree)) for tree in trees}
    return general.pop() if len(general) == 1 else None


def listings(
    spaces: Sequence[Space], domain: Domain
) -> Iterator[tuple[str, Value, list[Condition]]]:
    """For each value of each parameter, the conditions under which a shape's space lists it."""
    lists = [{p.name: p.values for p in space.parameters} for space in spaces]
    if all(listed == lists[0] for listed in lists):
        return
    for name in dict.fromkeys(name for listed in lists for name in listed):
        own = [listed.get(name, ()) for listed in lists]
        pairs: list[tuple[Any, Any]] = [
            (space.shape, v) for space, values in zip(spaces, own, strict=True) for v in values
        ]
        tilings = []
        if all(type(value) is int and value > 0 for _, value in pairs):
            # A list that never changed may still be cut short for sizes below the stored ones.
            relations = TILINGS if len(set(own)) > 1 else TILINGS[:2]
            tilings = [
                (relation, key)
                for relation in relations
                for key in domain.sizes
                if all(holds((relation, key, value), shape) for shape, value in pairs)
            ]
            tilings = [
                t for t in tilings if t[0] != TILINGS[1] or (TILINGS[0], t[1]) not in tilings
            ]
        for value in dict.fromkeys(value for _, value in pairs):
            needs: list[Condition] = [(relation, key, value) for relation, key in tilings]
            inside = [s.shape for s, values in zip(spaces, own, strict=True) if value in values]
            outside = [s.shape for s, vs in zip(spaces, own, strict=True) if value not in vs]
            if outside := [s for s in outside if all(holds(need, s) for need in needs)]:
                needs += domain.separate(inside, outside, [])
            yield name, value, needs

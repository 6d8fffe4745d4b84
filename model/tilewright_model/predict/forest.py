"""Chooses a config for a shape without trying any."""

from collections.abc import Sequence

import numpy as np

from tilewright_core import sampling
from tilewright_core.history import Source, distance
from tilewright_core.space import Row, Space
from tilewright_core.values import Config, Value
from tilewright_model.search import candidates
from tilewright_model.transfer import across_shapes


def choose(space: Space, default: Config, sources: Sequence[Source]) -> dict[str, Value] | None:
    """A config that meets the constraints and has failed nowhere, or None if there is none.

    Nothing will check the choice, so it is a config that has worked for some shape and failed for
    none, or the default. Only when no such config is valid here is it a new one.
    """
    seen = [one for source in sources for one in source.observations]
    failed = {_row(space, one.config) for one in seen if not one.time_ns}
    proven = dict.fromkeys(_row(space, one) for one in [*(one.config for one in seen), default])
    rows = candidates.stack(space, [row for row in proven if row is not None and row not in failed])
    rows = rows[sampling.valid(space, rows)]
    if not len(rows):
        known_bad = candidates.stack(space, [row for row in failed if row is not None])
        rows = candidates.without(sampling.pool(space).rows, candidates.keys(known_bad))
    if not len(rows):
        return None
    speed = across_shapes.predictor(space, default, sources)
    scores = speed(rows) if speed else np.zeros(len(rows))
    # The forest smooths over neighbouring configs, so a config's own record counts as much again.
    record = _record(space, sources)
    scores += [
        record.get(tuple(row), score) for row, score in zip(rows.tolist(), scores, strict=True)
    ]
    return space.config(rows[int(np.argmax(scores))])


def _row(space: Space, config: Config) -> Row | None:
    """What another shape or version set may be inactive here."""
    return space.row(space.canonical(config) if space.conditions else config)


def _record(space: Space, sources: Sequence[Source]) -> dict[Row | None, float]:
    """Each config's speed as a share of its shape's best, with nearer shapes counting for more."""
    found: dict[Row | None, list[tuple[float, float]]] = {}
    for source in sources:
        ran = [one for one in source.observations if one.time_ns]
        times = {_row(space, one.config): one.time_ns or 0.0 for one in ran}
        best_ns = min((one.time_ns for one in source.observations if one.time_ns), default=0.0)
        weight = 1 / (1 + distance(source.shape, space.shape)) ** 2
        for row, time_ns in times.items() if len(source.observations) > 1 else ():
            found.setdefault(row, []).append((weight * best_ns / time_ns, weight))
    return {row: sum(s for s, _ in seen) / sum(w for _, w in seen) for row, seen in found.items()}

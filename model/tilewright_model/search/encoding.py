"""Turns configs into numbers, from their values and the shape alone: names mean nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewright_core.sampling import Rows
from tilewright_core.space import Space
from tilewright_core.spelling import symbolic
from tilewright_core.values import Value
from tilewright_model.search.settings import SearchSettings, Trend

Floats = NDArray[np.float64]


# Past this many strings, a parameter gets this many random bits rather than a column a string.
_MAX_LABELS = 12
# Products grow with the square of the parameters, so only the widest-ranging ones are paired.
_MAX_PAIRED = 10
# A shape's largest keys are the extents that get tiled.
_MAX_EXTENTS = 4


class Relevance(NamedTuple):
    """Each has an entry for every parameter."""

    chance: Floats
    """That it matters at all."""
    weight: Floats
    """The factor on its features."""


@dataclass(frozen=True, eq=False)
class ValueFeatures:
    """What is known of the values of each parameter that varies."""

    tables: dict[int, Floats]
    """A line of centred features per value."""
    logs: dict[int, Floats]
    """The centred log of each number."""
    awkward: dict[int, NDArray[np.bool_]]
    """The sizes that suit neither the hardware nor the shape."""

    def awkwardness(self, rows: Rows) -> Floats:
        """How many awkward sizes each row has."""
        total = np.zeros(len(rows))
        for i, marks in self.awkward.items():
            total += marks[rows[:, i]]
        return total


@dataclass(frozen=True, eq=False)
class Encoder:
    """Centred features, each scaled so that its expected length scale is 1."""

    tables: dict[int, Floats]
    """For each parameter that varies, a line of features per value."""
    products: dict[int, Floats]
    """For each numeric parameter, what each value adds to the log of each product."""
    extras: tuple[Callable[[Rows], Floats], ...] = ()
    """Each gives further columns."""
    trends: tuple[Trend, ...] = ()
    """Those of the last columns."""

    def __call__(self, rows: Rows) -> Floats:
        parts = [table.take(rows[:, i], axis=0) for i, table in self.tables.items()]
        if self.products:
            terms = (table.take(rows[:, i], axis=0) for i, table in self.products.items())
            parts.append(sum(terms, np.zeros(1)))
        return np.column_stack([*parts, *(extra(rows) for extra in self.extras)])

    def adding(self, column: Callable[[Rows], Floats], tried: Rows, trend: Trend) -> "Encoder":
        """With one more column, centred on the `tried` rows."""
        level = column(tried).mean()
        extras = (*self.extras, lambda rows: column(rows) - level)
        return replace(self, extras=extras, trends=(*self.trends, trend))

    def switches(self) -> NDArray[np.bool_]:
        """Which columns stand for a parameter with two values."""
        marks = [np.full(table.shape[1], len(table) == 2) for table in self.tables.values()]
        products = max((table.shape[1] for table in self.products.values()), default=0)
        return np.concatenate([*marks, np.zeros(products, dtype=bool)])


def encoder(space: Space, settings: SearchSettings, matter: Relevance | None = None) -> Encoder:
    """Of a space with more than one config. With no `matter`, every parameter counts in full."""
    known, ones = features(space, settings), np.ones(len(space.names))
    chance, weight = matter or (ones, ones)
    tables = {i: table * weight[i] for i, table in known.tables.items()}
    products = _products(known.logs, chance, settings)
    variance = sum(table.var(axis=0).sum() for table in [*tables.values(), *products.values()])
    shrink = np.sqrt(settings.feature_variance / max(variance, settings.feature_variance))
    return Encoder(
        {i: table * shrink for i, table in tables.items()},
        {i: table * shrink for i, table in products.items()},
    )


@lru_cache(maxsize=64)
def features(space: Space, settings: SearchSettings) -> ValueFeatures:
    extents = sorted({v for v in space.shape.values() if isinstance(v, int) and v > 1})
    extents = extents[-_MAX_EXTENTS:]
    tables, logs, awkward = {}, {}, {}
    for i, parameter in enumerate(space.parameters):
        values = parameter.values
        if len(values) == 1:
            continue
        if len(values) == 2:
            tables[i] = np.array([[-0.5], [0.5]]) * settings.switch_span
            continue
        numbers = np.array([0.0 if isinstance(value, str) else float(value) for value in values])
        magnitude = _magnitude(numbers)
        is_power = (np.abs(np.frexp(numbers)[0]) == 0.5) | (numbers == 0)
        columns = [
            settings.size_span * _unit(magnitude),
            settings.power_of_two_span * is_power,
            *_labels(values),
            *(settings.size_span * _unit(_magnitude(part)) for part in _parts(values)),
        ]
        if np.ptp(magnitude) > 0:
            logs[i] = magnitude - magnitude.mean()
        if all(isinstance(value, int) for value in values):
            sizes = numbers.clip(1)
            columns += [settings.tile_fill_span * _fill(sizes, extent) for extent in extents]
            suits = _suits(sizes, extents, settings.few_tiles)
            awkward[i] = ~is_power & (sizes > settings.largest_count) & ~suits
        table = np.array(columns, dtype=np.float64).T
        tables[i] = (table - table.mean(axis=0))[:, np.ptp(table, axis=0) > 0]
    return ValueFeatures(tables, logs, awkward)


def _magnitude(numbers: Floats) -> Floats:
    """A log scale on which zero lies one doubling below the smallest size."""
    if not numbers.any():
        return numbers
    logs = np.log2(np.abs(numbers), where=numbers != 0, out=np.zeros_like(numbers))
    return np.asarray(np.sign(numbers) * (logs - logs[numbers != 0].min() + 1))


def _unit(column: Floats) -> Floats:
    return column / (np.ptp(column) or 1.0)


def _labels(values: tuple[Value, ...]) -> list[Floats]:
    """Columns that set each string equally far from every other value."""
    texts = [i for i, value in enumerate(values) if isinstance(value, str)]
    if len(texts) > _MAX_LABELS:
        bits = np.random.default_rng(0).integers(2, size=(_MAX_LABELS, len(values)))
        return list(bits * np.sqrt(2 / _MAX_LABELS))
    return [(np.arange(len(values)) == i) * np.sqrt(0.5) for i in texts]


def _parts(values: tuple[Value, ...]) -> list[Floats]:
    """Where the values are tuples, such as tiles, each position that holds only numbers."""
    tuples = list(map(symbolic, values))
    if not all(isinstance(one, tuple) for one in tuples):
        return []
    return [
        np.array(part, dtype=np.float64)
        for part in zip(*tuples, strict=False)
        if all(isinstance(item, int | float) for item in part)
    ]


def _fill(sizes: Floats, extent: int) -> Floats:
    """The share of the tiles of each size that `extent` fills."""
    fill = extent / (np.ceil(extent / sizes) * sizes)
    # Waste of under a tenth is lost among other effects; from three tenths it counts in full.
    return fill / max(np.ptp(fill), 0.3) if np.ptp(fill) > 0.1 else np.zeros_like(fill)


def _suits(sizes: Floats, extents: list[int], few_tiles: int) -> NDArray[np.bool_]:
    suits = np.zeros(len(sizes), dtype=bool)
    for extent in extents:
        even = [-(-extent // tiles) for tiles in range(1, few_tiles + 1)]
        suits |= (extent % sizes == 0) | np.isin(sizes, even)
    return suits


def _products(
    logs: dict[int, Floats], chance: Floats, settings: SearchSettings
) -> dict[int, Floats]:
    """Threads, registers and buffer sizes are products of parameters, and set the limits."""
    logs = {i: log * chance[i] for i, log in logs.items() if chance[i]}
    if len(logs) < 2:
        return {}
    spans = {i: float(np.ptp(log)) for i, log in logs.items()}
    widest = sorted(spans, key=lambda i: (-chance[i], -spans[i]))[:_MAX_PAIRED]
    groups: list[tuple[tuple[int, ...], float]] = [(tuple(logs), settings.whole_product_span)]
    groups += [
        ((i, j), settings.pair_product_span * chance[i] * chance[j])
        for i, j in combinations(widest, 2)
    ]
    scales = [(group, weight / sum(spans[i] for i in group)) for group, weight in groups]
    return {i: np.outer(log, [s * (i in group) for group, s in scales]) for i, log in logs.items()}

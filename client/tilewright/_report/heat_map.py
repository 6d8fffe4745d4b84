"""A figure of each winner, over m, n and k or whichever sizes the shapes vary in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from tilewright._report import drawing
from tilewright._report.blocks import Plot, factor, figure_text, time_text
from tilewright._report.setup import (
    ParameterColumn,
    Setup,
    columns,
    gflops,
    gigabytes_per_s,
    speed_up,
)

# Shapes that need a larger grid than this are shown two sizes at a time, in bins.
_MAX_ROWS, _MAX_COLUMNS = 24, 40
_BINS = 12
_MAX_WRITTEN_COLUMNS = 20


@dataclass(frozen=True)
class _Quantity:
    name: str
    title: str
    colours: str
    formatter: Callable[[float], str]


_SPEED_UP = _Quantity("speed-up", "Speed-up over the default", "Blues", factor)
_SPEED = _Quantity("gflops", "GFlop/s", "viridis", figure_text)
_BANDWIDTH = _Quantity("bandwidth", "GB/s", "viridis", figure_text)
_TIME = _Quantity("time", "The winner's time", "viridis_r", time_text)


def plots(setup: Setup) -> Iterator[Plot]:
    figures = {
        _SPEED_UP: [speed_up(record.answer) for record in setup.records],
        _SPEED: [gflops(record) for record in setup.records],
        _BANDWIDTH: [gigabytes_per_s(record) for record in setup.records],
        _TIME: [record.answer.median_ns for record in setup.records],
    }
    known = {
        q: np.array(v, dtype=float) for q, v in figures.items() if len(set(filter(None, v))) > 1
    }
    if _SPEED in known or _BANDWIDTH in known:
        known.pop(_TIME, None)
    sizes = _sizes(setup)
    for quantity, values in known.items() if sizes else ():
        kept = np.isfinite(values) & np.all([size.codes >= 0 for size in sizes], axis=0)
        if kept.any():
            present = [ParameterColumn(size.name, size.values, size.codes[kept]) for size in sizes]
            yield _plot(setup, quantity, present, values[kept])


def _sizes(setup: Setup) -> list[ParameterColumn]:
    varied = columns([record.answer.shape for record in setup.records])
    numeric = [key for key in varied if key.is_numeric and type(key.values[0]) is not bool]
    named = [key for name in "mnk" for key in numeric if key.name.lower() == name]
    # Sizes that are always equal, as a cube's are, would only fill a diagonal.
    alike: dict[tuple[object, ...], list[ParameterColumn]] = {}
    for key in named or sorted(numeric, key=lambda key: -len(key.values)):
        alike.setdefault((key.codes.tobytes(), *key.values), []).append(key)
    groups = list(alike.values())[:3]
    return [replace(keys[0], name="=".join(key.name for key in keys)) for keys in groups]


def _plot(
    setup: Setup, quantity: _Quantity, sizes: list[ParameterColumn], values: NDArray[np.float64]
) -> Plot:
    down, across = (sizes[0], sizes[1:]) if sizes[1:] else (None, sizes)
    keys, places = np.unique([size.codes for size in across[::-1]], axis=1, return_inverse=True)
    rows = down.codes if down else np.zeros(len(values), dtype=np.intp)
    exact = not down or (len(down.values) <= _MAX_ROWS and keys.shape[1] <= _MAX_COLUMNS)
    if exact:
        cells = _means(rows, places.ravel(), values)
        figure, [axes] = drawing.panels(1, 1, 1.0 + 0.3 * len(cells))
        images = [_paint(axes, cells, quantity, _range([cells], quantity))]
        _label_grid(axes, down, across, keys)
        if cells.shape[1] <= _MAX_WRITTEN_COLUMNS:
            _write_values(axes, images[0], cells, quantity)
        merged = np.isfinite(cells).sum() < len(values)
    else:
        figure, images = _pairs(sizes, values, quantity)
        merged = True
    bar = figure.colorbar(images[0], ax=figure.axes, pad=0.015, fraction=0.03, aspect=14)
    bar.ax.spines[:].set_visible(False)
    drawing.log_ticks(bar.ax.yaxis, quantity.formatter)
    caption = "A cell with several shapes has their geometric mean. " * bool(merged)
    blank = any(np.ma.is_masked(image.get_array()) for image in images)
    caption += "A blank cell has no answer." * blank
    caption += "" if exact else " Each label is the least size in its row or column."
    return drawing.finish(
        figure, f"heat-map-{quantity.name}", quantity.title, setup.subject, caption
    )


def _pairs(
    sizes: list[ParameterColumn], values: NDArray[np.float64], quantity: _Quantity
) -> tuple[Figure, list[AxesImage]]:
    pairs = list(combinations(map(_binned, sizes), 2))
    figure, panels = drawing.panels(len(pairs), 3, 3.1)
    grids = [_means(down.codes, across.codes, values) for down, across in pairs]
    scale, images = _range(grids, quantity), []
    for axes, cells, (down, across) in zip(panels, grids, pairs, strict=True):
        images.append(_paint(axes, cells, quantity, scale))
        axes.set(xlabel=drawing.short(across.name), ylabel=drawing.short(down.name))
        drawing.name_ticks(axes.xaxis, across.values[: cells.shape[1]], 100 // len(pairs))
        drawing.name_ticks(axes.yaxis, down.values[: len(cells)], 1000)
    return figure, images


def _binned(size: ParameterColumn) -> ParameterColumn:
    """Each bin has about as many of the distinct sizes as the next."""
    starts = np.unique(np.arange(_BINS) * len(size.values) // _BINS)
    codes = np.searchsorted(starts, size.codes, side="right") - 1
    return ParameterColumn(size.name, [size.values[start] for start in starts], codes)


def _means(
    rows: NDArray[np.intp], places: NDArray[np.intp], values: NDArray[np.float64]
) -> NDArray[np.float64]:
    sums, counts = np.zeros((2, rows.max() + 1, places.max() + 1))
    np.add.at(sums, (rows, places), np.log(values))
    np.add.at(counts, (rows, places), 1)
    return np.where(counts > 0, np.exp(sums / counts.clip(1)), np.nan)


def _range(grids: list[NDArray[np.float64]], quantity: _Quantity) -> LogNorm:
    low, high = min(map(np.nanmin, grids)), max(map(np.nanmax, grids))
    if quantity is _SPEED_UP:
        # The palest blue would pass for a blank cell.
        low = min(low, 1.0) / max(high, 1.1) ** 0.12
    return LogNorm(low, max(high, low * 1.1))


def _paint(
    axes: Axes, cells: NDArray[np.float64], quantity: _Quantity, scale: LogNorm
) -> AxesImage:
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return axes.imshow(
        cells, quantity.colours, scale, aspect="auto", origin="lower", interpolation="nearest"
    )


def _label_grid(
    axes: Axes, down: ParameterColumn | None, across: list[ParameterColumn], keys: NDArray[np.intp]
) -> None:
    """Columns are the second size within groups of the third, which are named above them."""
    drawing.name_ticks(axes.xaxis, [across[0].values[code] for code in keys[-1]], 130)
    axes.set(xlabel=drawing.short(across[0].name), yticks=[])
    if down:
        drawing.name_ticks(axes.yaxis, down.values[: down.codes.max() + 1], 1000)
        axes.set_ylabel(drawing.short(down.name))
    if across[1:]:
        codes, starts, widths = np.unique(keys[0], return_index=True, return_counts=True)
        for start in starts[1:]:
            axes.axvline(start - 0.5, color="white", linewidth=4)
        key = drawing.short(across[1].name, 8)
        names = [f"{key}={drawing.short(across[1].values[code])}" for code in codes]
        crowded = max(map(len, names)) + 1 > 130 * widths.min() / widths.sum()
        above = axes.secondary_xaxis("top")
        above.set_xticks(starts + (widths - 1) / 2, names, rotation=90 * bool(crowded))
        above.tick_params(length=0)
        above.spines["top"].set_visible(False)


def _write_values(
    axes: Axes, image: AxesImage, cells: NDArray[np.float64], quantity: _Quantity
) -> None:
    lightness = image.to_rgba(cells)[..., :3] @ (0.3, 0.59, 0.11)
    size = 9 if cells.shape[1] <= 12 else 7.5
    for row, place in np.argwhere(np.isfinite(cells)):
        colour = drawing.INK if lightness[row, place] > 0.55 else "white"
        text = quantity.formatter(cells[row, place])
        axes.text(
            place, row, text, ha="center", va="center", color=colour, size=size, in_layout=False
        )

"""Why a config wins: what each parameter does to the run time."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from tilewright._report import drawing
from tilewright._report.blocks import Block, Note, Plot
from tilewright._report.setup import ParameterColumn, Setup, columns
from tilewright_model import importance

_MAX_SHOWN = 24
_MAX_MEDIANS = 40
_MAX_CATEGORIES = 6
_MANY_WINNERS = 20
# Below this share of the variance, what the trees lean on is mostly noise.
_LEAST_EXPLAINED = 0.1


def blocks(setup: Setup) -> Iterator[Block]:
    parameters = setup.parameters
    if not parameters or len(setup.times_ns) == len(set(setup.groups)):
        return
    found = _importance(setup)
    if found and found.explained >= _LEAST_EXPLAINED:
        order = np.argsort(-found.shares, kind="stable")[:_MAX_SHOWN]
        parameters = [parameters[place] for place in order]
        if len(parameters) > 1:
            yield _importance_plot(setup, parameters, found.shares[order], found.explained)
    elif found:
        yield Note("No parameter stands out: they explain under a tenth of how the times differ.")
    else:
        yield Note(
            f"Telling which parameters matter takes {importance.MIN_RESULTS} configs whose times "
            "differ."
        )
    parameters = parameters[:_MAX_SHOWN]
    yield _values_plot(setup, parameters)
    if spread := _correlations_plot(setup, parameters):
        yield spread


def _importance(setup: Setup) -> importance.Importance | None:
    sizes = [key.codes for key in columns([record.answer.shape for record in setup.records])]
    shapes = np.array(sizes, dtype=np.intp).reshape(len(sizes), len(setup.records)).T
    configs = np.array([parameter.codes for parameter in setup.parameters]).T
    # Left at its one value, an inactive parameter would share the credit for what switches it off.
    rng = np.random.default_rng(0)
    for column, parameter in zip(configs.T, setup.parameters, strict=True):
        if len(idle := parameter.inactive):
            column[idle] = rng.choice(np.delete(column, idle), len(idle))
    return importance.importance(configs, shapes, setup.groups, np.log(setup.times_ns))


def _importance_plot(
    setup: Setup, parameters: list[ParameterColumn], shares: NDArray[np.float64], explained: float
) -> Plot:
    figure, [axes] = drawing.panels(1, 1, 0.5 + 0.22 * len(parameters))
    bars = axes.barh(range(len(shares)), shares, 0.7, color=drawing.BLUE)
    axes.bar_label(bars, [f"{share:.0%}" for share in shares], padding=4)
    axes.set_yticks(range(len(shares)), [drawing.short(p.name, 32) for p in parameters])
    axes.set(xlim=(0, max(shares[0], 0.01) * 1.08), ylim=(len(shares) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.tick_params(axis="y", length=0)
    caption = (
        "Each parameter's share of the error that shuffling it adds to boosted trees, which "
        f"predict {explained:.0%} of the variance in the log times of configs that they have not "
        "seen. Parameters that vary together share their credit."
    )
    return drawing.finish(figure, "importance", "Which parameters matter", setup.subject, caption)


def _values_plot(setup: Setup, parameters: list[ParameterColumn]) -> Plot:
    several = len(setup.records) > 1
    y = setup.times_ns / setup.least_ns[setup.groups] if several else setup.times_ns
    winners = setup.is_config(record.answer.config for record in setup.records)
    across = 3 if len(parameters) in (3, 5, 6, 9) else min(4, len(parameters))
    figure, panels = drawing.panels(len(parameters), across, 2.3, sharey=True)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(y))
    for axes, parameter in zip(panels, parameters, strict=True):
        shown = np.delete(np.arange(len(y)), parameter.inactive)
        active = ParameterColumn(parameter.name, parameter.values, parameter.codes[shown])
        _draw_values(axes, active, y[shown], jitter[shown], winners[shown], 120 // across)
    (drawing.log_ratios if several else drawing.log_times)(panels[0].yaxis)
    for axes in panels[::across]:
        axes.set_ylabel("time, over the shape's best" if several else "time")
    caption = "Every config that ran is a dot, and winners are orange. A bar is a value's median."
    if winners.sum() >= _MANY_WINNERS:
        panels[0].set_ylim(top=y.max() ** 1.15 * 1.02)
        caption += " Above a value stands its share of the winners."
    if any(len(parameter.inactive) for parameter in parameters):
        caption += " A parameter's panel leaves out the configs in which it is inactive."
    if not setup.is_imported:
        caption += " A search tries promising values most, so the dots are no fair sample."
    if rest := len(setup.parameters) - len(parameters):
        caption += f" {rest} more parameters are not shown."
    return drawing.finish(figure, "parameters", "Run time by parameter", setup.subject, caption)


def _draw_values(
    axes: Axes,
    parameter: ParameterColumn,
    y: NDArray[np.float64],
    jitter: NDArray[np.float64],
    winners: NDArray[np.bool_],
    room: int,
) -> None:
    lacking = bool((parameter.codes < 0).any())
    names, places = ["none"] * lacking + list(parameter.values), parameter.codes + lacking
    drawing.dots(axes, places + jitter, y)
    if len(names) <= _MAX_MEDIANS:
        used = np.unique(places)
        medians = [np.median(y[places == place]) for place in used]
        axes.hlines(medians, used - 0.4, used + 0.4, drawing.INK, linewidth=1.5, zorder=3)
    drawing.dots(axes, (places + jitter)[winners], y[winners], drawing.ORANGE, alpha=1, zorder=4)
    if winners.sum() >= _MANY_WINNERS and 5 * len(names) <= room:
        look: dict[str, Any] = {
            "ha": "center",
            "va": "top",
            "color": drawing.RED,
            "size": 8,
            "in_layout": False,
        }
        for place, share in enumerate(np.bincount(places[winners], None, len(names))):
            text = f"{share / winners.sum():.0%}"
            axes.text(place, 1, text, transform=axes.get_xaxis_transform(), **look)
    drawing.name_ticks(axes.xaxis, names, room)
    axes.set(title=drawing.short(parameter.name, room - 6), xlim=(-0.6, len(names) - 0.4))
    axes.grid(axis="y")


def _correlations_plot(setup: Setup, parameters: list[ParameterColumn]) -> Plot | None:
    ranks = importance.ranks(setup.times_ns, setup.groups)
    found = (
        (name, importance.correlations(values, setup.groups, ranks))
        for parameter in parameters
        for name, values in _as_numbers(parameter)
    )
    spreads = list(islice(((name, some) for name, some in found if len(some)), _MAX_SHOWN))
    if not spreads:
        return None
    figure, [axes] = drawing.panels(1, 1, 0.7 + 0.28 * len(spreads))
    axes.axvline(0, color=drawing.GREY, linewidth=0.8)
    rng = np.random.default_rng(0)
    x = np.concatenate([some for _, some in spreads])
    y = np.repeat(np.arange(len(spreads)), [len(some) for _, some in spreads])
    drawing.dots(axes, x, y + rng.uniform(-0.28, 0.28, len(y)) * (len(setup.records) > 4))
    for place, (_, some) in enumerate(spreads):
        if len(some) > 4:
            low, median, high = np.quantile(some, (0.25, 0.5, 0.75))
            axes.plot([low, high], [place, place], color=drawing.INK, linewidth=1.2)
            axes.plot(median, place, "D", color=drawing.ORANGE, markersize=6)
    axes.set_yticks(range(len(spreads)), [name for name, _ in spreads])
    axes.set(xlim=(-1.03, 1.03), ylim=(len(spreads) - 0.5, -0.5))
    axes.set_xlabel(
        "← more is faster          rank correlation with run time          more is slower →"
    )
    axes.grid(axis="x")
    caption = (
        f"A dot for each shape with {importance.MIN_FOR_CORRELATION} or more configs; "
        "a diamond and "
        "a line mark the median and the middle half. Dots on both sides of zero mean that the "
        "right value depends on the shape. One that is best in mid-range lies near zero."
    )
    return drawing.finish(figure, "correlations", "Correlation by shape", setup.subject, caption)


def _as_numbers(parameter: ParameterColumn) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """Text has no order, so each of its commonest values is held against the others."""
    name, codes = drawing.short(parameter.name, 24), parameter.codes.copy()
    codes[parameter.inactive] = -1
    if parameter.is_numeric:
        yield name, np.where(codes < 0, np.nan, codes)
        return
    common = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:_MAX_CATEGORIES]
    for code in common[-1:] if len(parameter.values) == 2 else common:
        value = drawing.short(parameter.values[code], 24)
        yield f"{name}={value}", np.where(codes < 0, np.nan, codes == code)

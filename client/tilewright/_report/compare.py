"""Two devices, toolchains, sources or modes side by side, on the shapes that both have."""

import itertools
import statistics
from collections.abc import Sequence

import numpy as np

from tilewright._report import drawing
from tilewright._report.blocks import (
    Block,
    Column,
    Headlines,
    Note,
    Plot,
    Section,
    Table,
    clip,
    factor,
    time_text,
)
from tilewright._report.setup import Setup, changes, config_label
from tilewright_core.answer import Answer
from tilewright_core.errors import InputError
from tilewright_core.mode_choice import is_usual, mode_word
from tilewright_core.values import canonical

_MAX_ROWS = 500
_MAX_PAIRS = 2
_OTHER_MODES = "A and B were timed in different modes, so a ratio of their times is no speed-up."


def pairs(setups: Sequence[Setup], wanted: tuple[str, str] | None) -> list[tuple[Setup, Setup]]:
    """The one asked for, or else each kernel's newest setup with the others of its shapes."""
    if wanted:
        a, b = _best_pair(*(_named(setups, text) for text in wanted))
        if a is b:
            raise InputError(f"--compare names the same results twice: {_describe(a)}.")
        if not _common(a, b):
            raise InputError(f"{_describe(a)} has no answered shape in common with {_describe(b)}.")
        return [(a, b)]
    seen: dict[str, list[Setup]] = {}
    found: list[tuple[Setup, Setup]] = []
    for setup in setups:
        newer = seen.setdefault(setup.records[0].answer.kernel, [])
        newer.append(setup)
        b = next(other for other in newer if not _modes_differ(setup, other))
        if b is not setup and len(found) < _MAX_PAIRS and _common(setup, b):
            found.append((setup, b))
    return found


def _best_pair(firsts: Sequence[Setup], seconds: Sequence[Setup]) -> tuple[Setup, Setup]:
    """The newest two that share a kernel and shapes, and if possible a mode."""
    fitting = (
        (a, b)
        for a, b in itertools.product(firsts, seconds)
        if a is not b and a.records[0].answer.kernel == b.records[0].answer.kernel and _common(a, b)
    )
    return min(fitting, key=lambda pair: _modes_differ(*pair), default=(firsts[0], seconds[0]))


def _modes_differ(a: Setup, b: Setup) -> bool:
    """Two kinds of device have no mode in common, so each one's default is taken for a match."""
    x, y = a.records[0].answer, b.records[0].answer
    if a.is_imported or b.is_imported or x.timing == y.timing:
        return False
    return x.device == y.device or not (is_usual(x.timing) and is_usual(y.timing))


def section(a: Setup, b: Setup) -> Section:
    common = _common(a, b)
    answers = [(a.records[i].answer, b.records[j].answer) for i, j in common]
    ratios = [x.median_ns / y.median_ns for x, y in answers if x.median_ns and y.median_ns]
    items = [(f"{len(common):,}", "shape in common" if len(common) == 1 else "shapes in common")]
    if ratios:
        items.append(
            (factor(statistics.geometric_mean(ratios)), "B's speed over A's, geometric mean")
        )
    items.append((f"{sum(x.config == y.config for x, y in answers):,}", "with the same winner"))
    name_a, name_b = _names(a, b)
    subject = f"{a.records[0].answer.kernel}, A: {name_a}, B: {name_b}"
    plots = [plot] if (plot := _plot(a, b, common)) else []
    caveat = [Note(_OTHER_MODES)] * _modes_differ(a, b)
    blocks: tuple[Block, ...] = (*caveat, Headlines(tuple(items)), _table(a, b, common), *plots)
    return Section("Side by side", subject, f"A is {_describe(a)}. B is {_describe(b)}.", blocks)


def _named(setups: Sequence[Setup], given: str) -> list[Setup]:
    """Those that fit: by their device's or mode's whole name, or by part of their description."""
    text = given.casefold()
    exact = [setup for setup in setups if text in _whole_names(setup.records[0].answer)]
    if found := exact or [setup for setup in setups if text in _describe(setup).casefold()]:
        return found
    listed = "".join(f"\n  {_describe(setup)}" for setup in setups[:20])
    raise InputError(f"Nothing matches --compare {given!r}. Give a part of one of these:{listed}")


def _whole_names(answer: Answer) -> tuple[str, ...]:
    return answer.device.casefold(), answer.timing, mode_word(answer.timing)


def _describe(setup: Setup) -> str:
    return f"{setup.subject} ({setup.detail})"


def _names(a: Setup, b: Setup) -> tuple[str, str]:
    x, y = a.records[0].answer, b.records[0].answer
    if x.kernel != y.kernel:
        return a.subject, b.subject
    if x.device != y.device:
        return x.device, y.device
    return a.variant or "tuned here", b.variant or "tuned here"


def _common(a: Setup, b: Setup) -> list[tuple[int, int]]:
    ours, theirs = (
        {canonical(r.answer.shape): place for place, r in enumerate(s.records) if r.answer.config}
        for s in (a, b)
    )
    return [(place, theirs[shape]) for shape, place in ours.items() if shape in theirs]


def _table(a: Setup, b: Setup, common: list[tuple[int, int]]) -> Table:
    rows: list[tuple[str, ...]] = []
    for i, j in common[:_MAX_ROWS]:
        x, y = a.records[i].answer, b.records[j].answer
        ours, theirs = x.config or {}, y.config or {}
        moved_ns, own_ns = b.time_of(j, ours), b.time_of(j, theirs)
        rows.append(
            (
                clip(a.labels[i], 200),
                *(time_text(one.median_ns) for one in (x, y)),
                factor(x.median_ns / y.median_ns) if x.median_ns and y.median_ns else "",
                factor(moved_ns / own_ns) if moved_ns and own_ns else "",
                clip(changes(ours, b.records[j]) or f"the same: {config_label(ours)}", 400),
            )
        )
    numbers = ("time on A", "time on B", "B's speed", "A's winner on B")
    columns = (
        Column("shape"),
        *(Column(header, "number") for header in numbers),
        Column("the winner, from A to B", "code"),
    )
    caption = (
        "A and B were timed apart, so their ratio has no interval and includes any drift. "
        "“A's winner on B” is its time over that of B's own winner, where it ran there."
    )
    return Table("", columns, rows, caption, len(common) - len(rows)).without_empty_columns()


def _plot(a: Setup, b: Setup, common: list[tuple[int, int]]) -> Plot | None:
    times = [(a.records[i].answer.median_ns, b.records[j].answer.median_ns) for i, j in common]
    winners = np.array([pair for pair in times if all(pair)], dtype=float)
    both = np.array(
        [
            (time_ns / a.least_ns[i], b.times[j][text] / b.least_ns[j])
            for i, j in common
            for text, time_ns in a.times[i].items()
            if text in b.times[j]
        ]
    )
    shown = [("The winners' times", winners, drawing.log_times)] * (len(winners) > 1)
    if len(both) > len(common):
        shown.append(("Configs timed on both, over the shape's best", both, drawing.log_ratios))
    if not shown:
        return None
    figure, panels = drawing.panels(len(shown), 2, 3.8)
    name_a, name_b = (drawing.short(name, 44) for name in _names(a, b))
    for axes, (title, points, scale) in zip(panels, shown, strict=True):
        ends = points.min() / 1.1, points.max() * 1.1
        axes.plot(ends, ends, color=drawing.GREY, linewidth=0.8)
        drawing.dots(axes, *points.T)
        scale(axes.xaxis)
        scale(axes.yaxis)
        axes.set(title=title, xlabel=f"A: {name_a}", ylabel=f"B: {name_b}", xlim=ends, ylim=ends)
        axes.grid()
    caption = "What lies below the line does better on B, and what lies above it on A."
    return drawing.finish(
        figure, "side-by-side", "Side by side", a.records[0].answer.kernel, caption
    )

"""How the search went: its progress, its pruning, its predictions and its time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from tilewright._io.figures import audit_lines, duration
from tilewright._report import drawing
from tilewright._report.blocks import Block, Column, Note, Plot, Table, factor
from tilewright._report.setup import Setup
from tilewright_core import audit
from tilewright_core.record import Record, Result
from tilewright_core.trial import Phase, Status
from tilewright_core.wording import count

_MAX_CURVES = 300
_MAX_AUDITED_SHAPES = 200
_CONFIRMING = (Phase.CONFIRM, Phase.BASELINE)
_CHOOSERS = {
    "default": "the default config",
    "given": "the configs given with --try",
    "suggested": "another tool's winners",
    "initial": "the initial design, with no model yet",
    "memory": "a warm start from earlier searches",
    "prior": "the trained model",
    "model": "the model",
    "audit": "an audit of pruned configs",
}


def blocks(setup: Setup) -> Iterator[Block]:
    searches = [_searched(record) for record in setup.records]
    if any(result.paired_ns for results in searches for result in results):
        yield _progress(setup, searches)
        yield from _pruning(setup, searches)
        if predictions := _predictions(setup, searches):
            yield predictions
    if any(searches) and (spent := _time_spent(setup)):
        yield spent


def _searched(record: Record) -> list[Result]:
    found = [r for r in record.results if r.phase == Phase.SEARCH and r.status != Status.LOST]
    return sorted((r for r in found if not r.is_identical_build), key=lambda r: r.measured_s)


def _progress(setup: Setup, searches: list[list[Result]]) -> Plot:
    curves = [
        (label, *_curve(results))
        for label, results in zip(setup.labels, searches, strict=True)
        if any(result.paired_ns for result in results)
    ]
    figure, (by_trials, by_time) = drawing.panels(2, 2, 3.0, sharey=True)
    labels, costs, ratios = zip(*curves, strict=True)
    _draw(by_trials, labels, [np.arange(1, len(cost) + 1) for cost in costs], ratios)
    _draw(by_time, labels, costs, ratios)
    by_trials.set(xlabel="trials", ylabel="best so far, over the final best")
    by_trials.xaxis.set_major_locator(MaxNLocator(integer=True))
    by_time.set_xlabel("the shape's time in trials")
    by_time.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: duration(seconds)))
    drawing.log_ratios(by_trials.yaxis)
    worst = max(1.05, *map(np.nanmax, ratios))
    by_trials.set_ylim(worst**-0.04, worst**1.06)
    # Left to itself, Matplotlib drops a label that begins with an underscore.
    by_time.legend(
        by_time.lines, [f" {line.get_label()}" for line in by_time.lines], loc="upper right"
    )
    caption = (
        "A curve that still falls at its end asks for more trials. These are the search's own "
    )
    caption += "times, whose lowest is a little lucky; the answers come from re-timing."
    return drawing.finish(figure, "progress", "Best so far", setup.subject, caption)


def _curve(results: list[Result]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    best_ns = np.fmin.accumulate(np.array([r.paired_ns for r in results], dtype=float))
    return np.cumsum([r.build_s + r.check_s + r.timing_s for r in results]), best_ns / best_ns[-1]


def _draw(
    axes: Axes, labels: Sequence[str], xs: Sequence[NDArray[Any]], ys: Sequence[NDArray[Any]]
) -> None:
    axes.grid()
    if len(labels) <= len(drawing.SERIES):
        for label, x, y, colour in zip(labels, xs, ys, drawing.SERIES, strict=False):
            axes.step(x, y, where="post", color=colour, label=drawing.short(label, 40))
    else:
        step = -(-len(labels) // _MAX_CURVES)
        pairs = list(zip(xs, ys, strict=True))
        stairs = [np.c_[np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1]] for x, y in pairs[::step]]
        axes.add_collection(LineCollection(stairs, colors=drawing.SKY, alpha=0.35, linewidths=0.7))
        # Before every shape has a time, a mean would be over whichever shapes came first.
        start = max(x[np.isfinite(y)][0] for x, y in pairs)
        grid = np.linspace(start, max(x[-1] for x in xs), 400)
        total = sum(np.log(y[np.searchsorted(x, grid, side="right") - 1]) for x, y in pairs)
        label = f"geometric mean of {len(labels):,} shapes"
        axes.plot(grid, np.exp(total / len(pairs)), color=drawing.BLUE, lw=2, label=label)
    axes.set_xlim(left=0)


def _pruning(setup: Setup, searches: list[list[Result]]) -> Iterator[Block]:
    slowdowns: dict[str, list[float]] = {}
    for results in searches:
        least_ns = min((r.paired_ns for r in results if r.paired_ns), default=1.0)
        for result in results:
            slowdown = (result.paired_ns or np.nan) / least_ns
            slowdowns.setdefault(result.origin or "unknown", []).append(slowdown)
    rows: list[tuple[str, ...]] = []
    for origin in sorted(slowdowns, key=lambda o: [*_CHOOSERS, o].index(o)):
        values = np.array(slowdowns[origin])
        ran = values[np.isfinite(values)]
        rows.append(
            (
                _CHOOSERS.get(origin, origin),
                f"{len(values):,}",
                f"{len(values) - len(ran):,}",
                factor(float(np.median(ran))) if len(ran) else "",
                f"{(ran == 1).sum():,}",
            )
        )
    headers = ("trials", "failed", "median time, over the best", "fastest of its shape")
    columns = (Column("chosen by"), *(Column(header, "number") for header in headers))
    yield Table("What was tried, and what was pruned", columns, rows)
    sentences = _ruled_out(setup) + _audited(searches)
    if sentences:
        yield Note(" ".join(sentences))


def _ruled_out(setup: Setup) -> list[str]:
    known = [(r.space_size, r.answer.trials, r.pruned_share) for r in setup.records if r.space_size]
    if not known:
        return []
    size = sum(size for size, _, _ in known)
    tried = sum(min(size, tried) for size, tried, _ in known)
    pruned = sum(max(size - tried, 0) * share for size, tried, share in known)
    spaces = "The space has" if len(known) == 1 else f"The {len(known):,} spaces have"
    total = f"{size:,.0f}" if size < 1e12 else f"{size:.1e}"
    share = f"{tried / size:.1%}" if tried >= size / 1000 else "under 0.1%"
    sentences = [f"{spaces} {total} valid configs, of which {share} were tried."]
    if pruned:
        sentences.append(
            f"By the end, the model gave {pruned / (size - tried):.0%} of the rest under a 1% "
            "chance of winning."
        )
    return sentences


def _audited(searches: list[list[Result]]) -> list[str]:
    forecasts = []
    for number, results in enumerate(searches[:_MAX_AUDITED_SHAPES]):
        chosen = [r.paired_ns for r in results if r.paired_ns and r.origin != "audit"]
        best_ns = min(chosen, default=None)
        forecasts += [
            audit.Forecast(number, r.origin == "audit", r.predicted_ns, r.paired_ns, best_ns)
            for r in results
            if r.predicted_ns and best_ns
        ]
    summary = audit.summarise(forecasts)
    sample = [f"In the first {_MAX_AUDITED_SHAPES} shapes:"] * (len(searches) > _MAX_AUDITED_SHAPES)
    return [*sample, *audit_lines(summary)] if summary else []


def _predictions(setup: Setup, searches: list[list[Result]]) -> Plot | None:
    points = [
        (r.origin, r.predicted_ns / least_ns, r.paired_ns / least_ns)
        for results, least_ns in zip(searches, setup.least_ns, strict=True)
        for r in results
        if r.predicted_ns and r.paired_ns and least_ns > 0
    ]
    if not points:
        return None
    origins, predicted, measured = map(np.array, zip(*points, strict=True))
    figure, (scatter, errors) = drawing.panels(2, 2, 3.3)
    scatter.axline((1, 1), (1.01, 1.01), color=drawing.GREY, linewidth=0.8)
    for origin, colour in zip(sorted(set(origins))[::-1], drawing.SERIES, strict=False):
        own = origins == origin
        label = _CHOOSERS.get(origin, origin)
        drawing.dots(scatter, predicted[own], measured[own], colour, label=label)
    drawing.log_ratios(scatter.xaxis)
    drawing.log_ratios(scatter.yaxis)
    scatter.set(xlabel="predicted, over the shape's best", ylabel="measured, over the shape's best")
    scatter.grid()
    drawing.legend(scatter)
    ratios = measured / predicted
    drawing.histogram(errors, ratios)
    errors.axvline(1, color=drawing.INK, linewidth=0.8)
    drawing.log_ratios(errors.xaxis)
    errors.set(xlabel="measured over predicted", ylabel="trials")
    miss = np.exp(np.median(np.abs(np.log(ratios)))) - 1
    caption = f"{count(len(points), 'prediction')}, each made before its trial. "
    caption += f"Half were within {miss:.0%} of the time that was then measured."
    return drawing.finish(figure, "predictions", "Predicted and measured", setup.subject, caption)


def _time_spent(setup: Setup) -> Plot | None:
    results = [result for record in setup.records for result in record.results]
    seconds = {
        "compile": sum(result.build_s for result in results),
        "check": sum(result.check_s for result in results),
        "time": sum(r.timing_s for r in results if r.phase not in _CONFIRMING),
        "confirm": sum(r.timing_s for r in results if r.phase in _CONFIRMING),
        "model": sum(record.model_s for record in setup.records),
    }
    if not (total := sum(seconds.values())):
        return None
    figure, [axes] = drawing.panels(1, 1, 1.35)
    bars = axes.barh(list(seconds), list(seconds.values()), 0.7, color=drawing.BLUE)
    texts = [f"{duration(part)} ({part / total:.0%})" for part in seconds.values()]
    axes.bar_label(bars, texts, padding=4)
    axes.set(xticks=[], xlim=(0, max(seconds.values()) * 1.16), ylim=(len(seconds) - 0.5, -0.5))
    axes.spines["bottom"].set_visible(False)
    axes.tick_params(length=0)
    caption = f"{duration(total)} of work in all. Builders, workers and the model run side by "
    caption += "side, so a job can take less than that."
    return drawing.finish(figure, "time", "Where the time went", setup.subject, caption)

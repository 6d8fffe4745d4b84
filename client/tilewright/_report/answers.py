"""The first section: what won for each shape, and by how much."""

import statistics
from collections.abc import Iterator

import numpy as np

from tilewright._io.figures import baseline_lead, baseline_text, baseline_wins, verdict_text
from tilewright._report import drawing, heat_map
from tilewright._report.blocks import (
    Block,
    Column,
    Headlines,
    Note,
    Plot,
    Table,
    clip,
    factor,
    figure_text,
    time_text,
)
from tilewright._report.setup import Setup, changes, config_label, gflops, gigabytes_per_s, speed_up
from tilewright_core.answer import unreferenced
from tilewright_core.record import Record, Result
from tilewright_core.trial import Phase, Status
from tilewright_core.wording import count

_MAX_NAMED = 32
_COLUMNS = (
    Column("shape"),
    Column("winner", "code"),
    Column("from the default", "change"),
    Column("time", "number"),
    Column("speed-up (95%)", "number"),
    Column("baseline", "number"),
    Column("vs baseline", "remark"),
    Column("GFlop/s", "number"),
    Column("GB/s", "number"),
    Column("trials", "number"),
)


def blocks(setup: Setup, room: int, plots: bool) -> Iterator[Block]:
    """`room` is how many characters the table may have."""
    yield _headlines(setup)
    yield _table(setup, room)
    yield from map(Note, unreferenced(record.answer for record in setup.records))
    if failed := _failed_baselines(setup):
        yield failed
    if plots:
        if speed_ups := _speed_ups(setup):
            yield speed_ups
        yield from heat_map.plots(setup)


def _headlines(setup: Setup) -> Headlines:
    shapes = len(setup.records)
    items = [(f"{shapes:,}", "shape" if shapes == 1 else "shapes")]
    if gains := [gain for record in setup.records if (gain := speed_up(record.answer))]:
        mean = ", geometric mean" * (len(gains) > 1)
        items.append((factor(statistics.geometric_mean(gains)), f"speed-up over the default{mean}"))
    if leads := [lead for record in setup.records if (lead := baseline_lead(record.answer))]:
        label = "speed-up over the baseline" + ", geometric mean" * (len(leads) > 1)
        items.append((factor(statistics.geometric_mean(leads)), label))
        if lost := sum(baseline_wins(record.answer) for record in setup.records):
            items.append((f"{lost:,} of {len(leads):,}", "won by the baseline"))
    for unit, rate in (("GFlop/s", gflops), ("GB/s", gigabytes_per_s)):
        if speeds := [speed for record in setup.records if (speed := rate(record))]:
            items.append((figure_text(max(speeds)), unit + " at most" * (len(speeds) > 1)))
    tried = [result for record in setup.records for result in _tried(record)]
    if trials := [result.status for result in tried if not result.is_identical_build]:
        items.append((f"{len(trials):,}", "measurements" if setup.is_imported else "trials"))
        items.append((f"{len(trials) - trials.count(Status.OK):,}", "failed"))
    if same := len(tried) - len(trials):
        items.append((f"{same:,}", f"identical {'build' if same == 1 else 'builds'}, not timed"))
    return Headlines(tuple(items))


def _tried(record: Record) -> list[Result]:
    """As in an answer's `trials`, a config that was searched again counts once."""
    searched = {r.config_json: r for r in record.results if r.phase == Phase.SEARCH}
    return [*searched.values(), *(r for r in record.results if r.phase == Phase.IMPORTED)]


def _table(setup: Setup, room: int) -> Table:
    rows: list[tuple[str, ...]] = []
    for record, label in zip(setup.records, setup.labels, strict=True):
        answer, speeds = record.answer, (gflops(record), gigabytes_per_s(record))
        verdict = verdict_text(answer).replace("x (", "\N{MULTIPLICATION SIGN} (")
        row = (
            clip(label, 600),
            clip(config_label(answer.config), 2000),
            clip(changes(record.default, record), 400) if record.default and answer.config else "",
            time_text(answer.median_ns),
            "" if answer.source == "imported" and answer.config else verdict,
            time_text(answer.baseline_ns),
            baseline_text(answer).replace("x", "\N{MULTIPLICATION SIGN}"),
            *(figure_text(speed) if speed else "" for speed in speeds),
            f"{answer.trials:,}" if answer.trials else "",
        )
        room -= sum(map(len, row)) + 100
        if room < 0 and rows:
            break
        rows.append(row)
    caption = (
        "Each winner is the fastest imported config. None was re-timed, so a close win may be luck."
        if setup.is_imported
        else "Speed-ups are over the default config, from re-timing both in turn after the search."
    )
    if any(record.answer.baseline_ns for record in setup.records):
        caption += " The baseline was timed in the same turns."
    if setup.implied:
        keys = ", ".join(f"{key}={value}" for key, value in setup.implied.items())
        caption += f" Every shape also has {clip(keys, 2000)}."
    return Table(
        "", _COLUMNS, rows, caption, len(setup.records) - len(rows)
    ).without_empty_columns()


def _failed_baselines(setup: Setup) -> Note | None:
    failed = []
    for record, label in zip(setup.records, setup.labels, strict=True):
        last = next((r for r in reversed(record.results) if r.phase == Phase.BASELINE), None)
        if last and last.status != Status.OK:
            failed.append(f"{clip(label, 200)} ({last.status}: {clip(last.message, 1500)})")
    if not failed:
        return None
    others = f", and for {count(len(failed) - 1, 'other shape')}" * (len(failed) > 1)
    return Note(f"The baseline failed for {failed[0]}{others}.")


def _speed_ups(setup: Setup) -> Plot | None:
    found = [
        (label, gain, *((gain, gain) if a.is_default else (a.speedup_low, a.speedup_high)))
        for label, a in zip(setup.labels, (r.answer for r in setup.records), strict=True)
        if (gain := speed_up(a))
    ]
    if len(found) < 2 or all(gain == 1 for _, gain, _, _ in found):
        return None
    if len(found) <= _MAX_NAMED:
        figure, [axes] = drawing.panels(1, 1, 0.75 + 0.21 * len(found))
        labels, gains, lows, highs = zip(*found, strict=True)
        places = np.arange(len(found))
        colours = [drawing.GREY if gain == 1 else drawing.BLUE for gain in gains]
        axes.axvline(1, color=drawing.INK, linewidth=0.8)
        axes.hlines(places, lows, highs, colours, linewidth=2)
        axes.scatter(gains, places, 30, colours, zorder=3)
        axes.set_yticks(places, [drawing.short(label, 48) for label in labels])
        axes.set(ylim=(len(found) - 0.4, -0.6), xlabel="speed-up over the default")
        drawing.log_ratios(axes.xaxis)
    else:
        figure, [axes] = drawing.panels(1, 1, 2.8)
        _, gains, lows, highs = zip(*sorted(found, key=lambda row: -row[1]), strict=True)
        places = np.arange(1, len(found) + 1)
        axes.axhline(1, color=drawing.INK, linewidth=0.8)
        axes.fill_between(places, lows, highs, color=drawing.SKY, alpha=0.4, step="mid", lw=0)
        axes.step(places, gains, where="mid", color=drawing.BLUE)
        axes.set(xlabel="shapes, by their speed-up", ylabel="speed-up over the default")
        drawing.log_ratios(axes.yaxis)
    axes.grid()
    caption = "With 95% intervals. Where no config beat the default beyond doubt, it is kept."
    return drawing.finish(figure, "speed-up", "Speed-up", setup.subject, caption)

"""Results go to standard output; progress, notes and errors go to standard error."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import typer
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tilewright._cli.streams import explained
from tilewright._io.figures import (
    ONLY_THE_DEFAULT,
    baseline_text,
    baseline_wins,
    config_text,
    nanoseconds,
    shared_keys,
    verdict_text,
    without_hashes,
)
from tilewright_core import printable
from tilewright_core.answer import Answer, Found
from tilewright_core.errors import TilewrightError
from tilewright_core.imported import TIMING
from tilewright_core.logs import log_to_stderr
from tilewright_core.mode_choice import is_usual, mode_word, several_modes
from tilewright_core.values import format_values

A = TypeVar("A", bound=Answer)

errors = Console(stderr=True, highlight=False)


def literal(text: str, style: str = "") -> Text:
    """Text from users and kernels: no markup or escape acts, and further lines are marked."""
    return Text(printable.lines(text), style)


def _cell(text: str) -> Text:
    return Text(printable.one_line(text))


def say(text: str, style: str = "") -> None:
    sys.stdout.flush()  # In a log of both streams, a note stays under the table that it is about.
    errors.print(literal(text, style), soft_wrap=True)


@contextmanager
def logging_as(log_format: str) -> Iterator[None]:
    """For a command that runs until stopped. In the JSON form, its last error is logged too."""
    log_to_stderr(log_format)
    try:
        yield
    except (TilewrightError, OSError) as cause:
        if log_format == "text":
            raise
        error = explained(cause) if isinstance(cause, OSError) else cause
        logging.getLogger("tilewright").error("%s", error)
        raise typer.Exit(error.exit_status) from None


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def wrote(files: Sequence[object], about: str = "") -> dict[str, list[str]]:
    """Says which files a command wrote, and returns the same for its JSON."""
    names = list(map(str, files))
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    say(f"Wrote {', '.join(names[:3])}{more}{about and f' ({about})'}.")
    return {"files": names}


def table(headers: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> Table:
    """A header that starts with `>` has its column set to the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        last = header is headers[-1]
        side = "right" if header.startswith(">") else "left"
        grid.add_column(header.lstrip(">"), justify=side, overflow="fold", no_wrap=not last)  # type: ignore[arg-type]
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else _cell(cell) for cell in row))
    return grid


def show(*parts: Table | Text) -> None:
    # In a pipe nothing wraps, so that each row stays one line.
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(*parts, sep="\n")
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _verdict(answer: Answer) -> Text:
    text = _cell(verdict_text(answer))
    if answer.config is None:
        text.stylize("red")
    elif not answer.confirmed:
        text.stylize("yellow" if answer.source == "measured" else "cyan")
    else:
        text.highlight_regex(r"^[\d.]+x", "bold green")
    return text


def _title(answer: Answer, shared: str, with_mode: bool) -> Text:
    mode = f", {mode_word(answer.timing)} timing" * with_mode
    title = [
        literal(f"{answer.kernel} {shared}".rstrip(), "bold")
        + literal(f" on {answer.device}{mode}"),
        literal(f"version {answer.kernel_version[:8]}, {answer.toolchain}", "dim"),
        *[literal(ONLY_THE_DEFAULT, "yellow")] * (answer.checked_against == "default"),
    ]
    return Text("\n").join(title)


def print_answers(
    answers: Sequence[A], last: str = ">trials", cell: Callable[[A], str | Text] | None = None
) -> None:
    """A table for each set-up. `last` and `cell` put another column in the place of the trials."""
    groups: dict[tuple[str, ...], list[A]] = {}
    for a in answers:
        groups.setdefault((a.kernel, a.kernel_version, a.device, a.toolchain, a.timing), []).append(
            a
        )
    mixed = bool(several_modes(answers))
    for group in groups.values():
        first, shapes = group[0], without_hashes([answer.shape for answer in group])
        shared = shared_keys(shapes)
        beside = [">baseline", "vs baseline"] * any(answer.baseline_ns for answer in group)
        rows: list[list[str | Text]] = [
            [
                format_values({k: v for k, v in shape.items() if k not in shared}) or "-",
                nanoseconds(answer.median_ns),
                _verdict(answer),
                *(_baseline(answer) if beside else ()),
                cell(answer) if cell else str(answer.trials),
                config_text(answer.config or {}),
            ]
            for answer, shape in zip(group, shapes, strict=True)
        ]
        with_mode = not is_usual(first.timing) or (mixed and first.timing != TIMING)
        show(_title(first, format_values(shared), with_mode))
        show_rows(["shape", ">time", "speed-up (95%)", *beside, last, "config"], rows)


def _baseline(answer: Answer) -> tuple[str, Text]:
    style = "yellow" if baseline_wins(answer) else ""
    return nanoseconds(answer.baseline_ns), literal(baseline_text(answer) or "-", style)


def show_rows(headers: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> None:
    """On a narrow terminal the last column goes under each row, and then the first above it."""
    console, wide = Console(highlight=False), table(headers, rows)
    if not is_too_wide(wide):
        show(wide)
        return
    for start in (0, 1):
        narrow = table(headers[start:-1], [row[start:-1] for row in rows])
        if fits(narrow, console):
            break
    with console.capture() as captured:
        console.print(narrow)
    lines = captured.get().splitlines()
    print(*lines[:2], sep="\n")
    for line, row in zip(lines[2:], rows, strict=False):
        if start:
            console.print(literal(str(row[0])), soft_wrap=True)
        print(line)
        if last := str(row[-1]):
            console.print(Padding(literal(last, "dim"), (0, 0, 0, 2), expand=False))


def is_too_wide(grid: Table) -> bool:
    return sys.stdout.isatty() and not fits(grid, Console())


def fits(grid: Table, console: Console) -> bool:
    return (
        console.measure(grid, options=console.options.update_width(10_000)).maximum <= console.width
    )


def conclude(found: Found, as_json: bool, summary: Sequence[str] = ()) -> None:
    """Prints the answers and the notes on them. Exits with 1 if some shape has no answer."""
    if as_json:
        print_json([answer.to_dict() for answer in found.answers])
    else:
        print_answers(found.answers)
    for note in found.notes:
        say(note, "yellow")
    for line in summary:
        say(line, "bold")
    if not found.complete:
        raise typer.Exit(1)

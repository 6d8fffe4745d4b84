"""Chooses what a report shows, and fills in its template."""

import base64
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib import metadata, resources

import jinja2

from tilewright._report import answers, compare, drawing, failures, search, spread, why
from tilewright._report.blocks import Block, Plot, Section
from tilewright._report.setup import Setup
from tilewright_core.wording import count

# These keep a page under 10 MB, and its making to seconds, whatever the store holds.
MAX_DETAILED = 3
_MAX_SETUPS = 100
_ANSWER_CHARACTERS = 2_500_000
_SHOWN_ROWS = 16


def sections(
    setups: Sequence[Setup],
    compared: tuple[str, str] | None,
    notes: list[str],
    first: str = "newest",
) -> list[Section]:
    """Adds to `notes` what is left out. `first` says how the set-ups are ordered."""
    pairs = compare.pairs(setups, compared)
    if compared:
        setups = pairs[0]
    detailed = setups[:MAX_DETAILED]
    if len(setups) > MAX_DETAILED:
        notes.append(
            f"There are {len(setups):,} combinations of kernel source, device, toolchain and "
            f"timing mode. The {first} {MAX_DETAILED} have plots"
            + f", and the {first} {_MAX_SETUPS} have answers" * (len(setups) > _MAX_SETUPS)
            + "; name a kernel, --device, --timing or --job for others."
        )
    setups = setups[:_MAX_SETUPS]
    room = _ANSWER_CHARACTERS // len(setups)
    with drawing.house_style():
        found = [_section("Answers", s, answers.blocks(s, room, s in detailed)) for s in setups]
        beside = [compare.section(a, b) for a, b in pairs]
        found = beside + found if compared else found + beside
        for setup in detailed:
            found += _details(setup)
    return [section for section in found if section.blocks]


def _details(setup: Setup) -> Iterator[Section]:
    failed, times = failures.table(setup), spread.plot(setup)
    if not setup.is_imported:
        yield _section("How the search went", setup, iter([*search.blocks(setup), failed]))
    yield _section("Why", setup, why.blocks(setup))
    yield _section("The data set", setup, iter([times, failed if setup.is_imported else None]))


def _section(title: str, setup: Setup, blocks: Iterator[Block | None]) -> Section:
    return Section(title, setup.subject, setup.detail, tuple(filter(None, blocks)))


def html(title: str, found: Sequence[Section], measurements: int, notes: Sequence[str]) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    template = resources.files("tilewright._report").joinpath("page.html").read_text("utf-8")
    groups: dict[str, list[tuple[int, Section]]] = {}
    for number, section in enumerate(found, 1):
        groups.setdefault(section.subject, []).append((number, section))
    made = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC by Tilewright {metadata.version('tilewright')}"
    return environment.from_string(template).render(
        title=title,
        byline=f"{count(measurements, 'measurement')}; made {made}",
        notes=notes,
        sections=found,
        contents=groups,
        shown_rows=_SHOWN_ROWS,
    )


def _printable(value: object) -> object:
    """Compilers colour their messages, and a page has no use for a terminal's escapes."""
    if type(value) is not str or value.isprintable():
        return value
    return re.sub(r"\x1b\[[0-9;]*[mK]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", value)


def pictures(found: Sequence[Section]) -> dict[str, bytes]:
    """By file name. A plot that comes several times is also named for what it is of."""
    plots = [(s.subject, block) for s in found for block in s.blocks if isinstance(block, Plot)]
    files: dict[str, bytes] = {}
    for subject, plot in plots:
        alike = [_words(other) for other, one in plots if one.name == plot.name]
        own = [word for word in _words(subject) if not all(word in words for words in alike)]
        stem = "-".join([plot.name, *own])[:80]
        name, number = f"{stem}.png", 1
        while name in files:
            name = f"{stem}-{(number := number + 1)}.png"
        files[name] = plot.png
    return files


def _words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", text.lower())

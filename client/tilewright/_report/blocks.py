"""What a page is made of. All text in these is plain, and the template escapes it."""

from dataclasses import dataclass

from tilewright._io.figures import nanoseconds


@dataclass(frozen=True)
class Plot:
    name: str
    """For its file: lower-case letters and hyphens."""
    title: str
    caption: str
    png: bytes


@dataclass(frozen=True)
class Column:
    header: str
    style: str = ""
    """`number`, `remark` (one that may wrap), `code`, `change` or `message`."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[Column, ...]
    rows: list[tuple[str, ...]]
    caption: str = ""
    left_out: int = 0
    """How many more rows there are than a page has room for."""

    def without_empty_columns(self) -> "Table":
        kept = [i for i in range(len(self.columns)) if any(row[i] for row in self.rows)]
        rows = [tuple(row[i] for i in kept) for row in self.rows]
        columns = tuple(self.columns[i] for i in kept)
        return Table(self.title, columns, rows, self.caption, self.left_out)


@dataclass(frozen=True)
class Headlines:
    items: tuple[tuple[str, str], ...]
    """Each figure, and what it is."""


@dataclass(frozen=True)
class Note:
    text: str


Block = Plot | Table | Headlines | Note


@dataclass(frozen=True)
class Section:
    title: str
    subject: str
    """The kernel and the device."""
    detail: str
    blocks: tuple[Block, ...]


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def factor(ratio: float) -> str:
    return (
        f"{ratio:.2f}\N{MULTIPLICATION SIGN}"
        if ratio < 100
        else f"{ratio:,.0f}\N{MULTIPLICATION SIGN}"
    )


def time_text(time_ns: float | None) -> str:
    return nanoseconds(time_ns).replace("us", "µs") if time_ns else ""


def figure_text(value: float) -> str:
    """Three digits, and no exponent for the sizes that speeds have."""
    return f"{value:,.0f}" if 999.5 <= value < 1e12 else f"{value:.3g}"

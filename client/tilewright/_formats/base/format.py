"""The record that describes a format, built in or installed."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass

from tilewright._formats.base.reading import Reading
from tilewright._formats.base.writing import Export, Rendered
from tilewright._io.files import File
from tilewright_core.imported import Row

TABLE_OPTIONS = ("shape_columns", "config_columns", "time_column", "unit")


@dataclass(frozen=True)
class Format:
    """A file format that `tilewright import` reads, `tilewright export` writes, or both."""

    name: str
    """As `--format` takes it, and as its entry point is called."""
    _: KW_ONLY
    recognise: Callable[[File, Reading], bool] | None = None
    """Whether a file is in this format. Without it, an import needs `--format`."""
    read: Callable[[File, Reading], Iterable[Row]] | None = None
    write: Callable[[Export], Rendered] | None = None
    """Returns one file's text or bytes, or a dict of those by file name."""
    options: tuple[str, ...] = ()
    """Which it takes of the options that are for some formats only. The others are refused."""
    binary: bool = False
    """Whether `recognise` is also asked about files that are not text."""
